//! Relays a session's calls to host tools. There is one call at a time, and each is answered exactly once.
//! The daemon never parses the arguments or the result.

use std::collections::BTreeSet;

use anvil_jail::Control;
use anvil_policy::MB;
use anvil_protocol::{ToolCall, ToolResult};
use prost::Message;

/// A step whose tools return more than this cannot be replayed.
const MAX_RECORDED_BYTES: u64 = 256 * MB;

/// One step's calls, each as the tool's name and the caller's reply.
#[derive(Default)]
pub struct RecordedCalls {
    pub replies: Vec<(String, ToolResult)>,
    pub bytes: u64,
}

#[derive(Default)]
pub struct ToolCalls {
    /// The tools that the caller has defined.
    pub names: BTreeSet<String>,
    /// The call in progress, until it has been sent to the caller.
    pub unsent: Option<ToolCall>,
    /// `None` once the step has had too much to record.
    pub recorded: Option<RecordedCalls>,
    /// The worker's id for the call in progress, and the tool's name.
    in_progress: Option<(u64, String)>,
    /// The id that the caller sees. The daemon numbers the calls itself, because the worker could repeat an id.
    caller_id: u64,
}

impl ToolCalls {
    /// A killed step may have left a call unanswered.
    pub fn start_next_step(&mut self) {
        (self.unsent, self.in_progress, self.recorded) = (None, None, Some(RecordedCalls::default()));
    }

    pub fn is_waiting(&self) -> bool {
        self.in_progress.is_some()
    }

    pub fn begin(&mut self, call: ToolCall, control: &mut Control) {
        self.caller_id += 1;
        self.in_progress = Some((call.id, call.name.clone()));
        if self.names.contains(&call.name) {
            self.unsent = Some(ToolCall { id: self.caller_id, ..call });
        } else {
            self.fail("the caller has no tool of that name", control);
        }
    }

    /// A result for any call but the one in progress is dropped.
    pub fn finish(&mut self, result: ToolResult, control: &mut Control) {
        let Some((id, name)) = self.in_progress.take_if(|_| result.id == self.caller_id) else { return };
        self.unsent = None;
        let result = ToolResult { id, ..result };
        control.queue(&result);
        if let Some(recorded) = self.recorded.as_mut().filter(|_| self.names.contains(&name)) {
            recorded.bytes += (size_of::<(String, ToolResult)>() + name.len() + result.encoded_len()) as u64;
            recorded.replies.push((name, result));
        }
        self.recorded.take_if(|recorded| recorded.bytes > MAX_RECORDED_BYTES);
    }

    /// Answers the call in progress, if there is one, with a `RuntimeError`.
    pub fn fail(&mut self, message: &str, control: &mut Control) {
        let error = ToolResult {
            id: self.caller_id,
            value_json: String::new(),
            error_types: vec!["RuntimeError".to_owned()],
            error_message: message.to_owned(),
        };
        self.finish(error, control);
    }
}
