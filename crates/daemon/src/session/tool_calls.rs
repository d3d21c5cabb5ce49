//! Relays a session's calls to host tools. There is one call at a time, and each is answered exactly once.
//! The daemon never parses the arguments or the result.

use std::collections::BTreeSet;

use anvil_jail::Control;
use anvil_protocol::{ToolCall, ToolResult};

#[derive(Default)]
pub struct ToolCalls {
    /// The tools that the caller has defined.
    pub names: BTreeSet<String>,
    /// The call in progress, until it has been sent to the caller.
    pub unsent: Option<ToolCall>,
    /// The worker's id for the call in progress.
    worker_id: Option<u64>,
    /// The id that the caller sees. The daemon numbers the calls itself, because the worker could repeat an id.
    caller_id: u64,
}

impl ToolCalls {
    pub fn is_waiting(&self) -> bool {
        self.worker_id.is_some()
    }

    pub fn begin(&mut self, call: ToolCall, control: &mut Control) {
        self.caller_id += 1;
        self.worker_id = Some(call.id);
        if self.names.contains(&call.name) {
            self.unsent = Some(ToolCall { id: self.caller_id, ..call });
        } else {
            self.fail("the caller has no tool of that name", control);
        }
    }

    /// A result for any call but the one in progress is dropped.
    pub fn finish(&mut self, result: ToolResult, control: &mut Control) {
        if let Some(id) = self.worker_id.take_if(|_| result.id == self.caller_id) {
            self.unsent = None;
            control.queue(&ToolResult { id, ..result });
        }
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
