//! The daemon's part in calls to host tools: one at a time, each passed on unread and answered exactly once.

use std::collections::BTreeSet;

use anvil_jail::Control;
use anvil_protocol::{ToolCall, ToolResult};

#[derive(Default)]
pub struct Calls {
    pub names: BTreeSet<String>,
    /// Not yet passed to the caller.
    pub unsent: Option<ToolCall>,
    /// The caller's id for it and the worker's. The worker's cannot be trusted to be unique.
    awaited: Option<(u64, u64)>,
    count: u64,
}

impl Calls {
    pub fn is_waiting(&self) -> bool {
        self.awaited.is_some()
    }

    pub fn begin(&mut self, call: ToolCall, control: &mut Control) {
        self.count += 1;
        self.awaited = Some((self.count, call.id));
        if self.names.contains(&call.name) {
            self.unsent = Some(ToolCall { id: self.count, ..call });
        } else {
            self.fail("the caller has no tool of that name", control);
        }
    }

    /// An answer to any other call than the one in progress is dropped.
    pub fn finish(&mut self, result: ToolResult, control: &mut Control) {
        if let Some((_, id)) = self.awaited.take_if(|(id, _)| *id == result.id) {
            self.unsent = None;
            control.queue(&ToolResult { id, ..result });
        }
    }

    /// Answers the call in progress, if there is one, in the caller's place.
    pub fn fail(&mut self, why: &str, control: &mut Control) {
        let (error_types, error_message) = (vec!["RuntimeError".to_owned()], why.to_owned());
        self.finish(ToolResult { id: self.count, value_json: String::new(), error_types, error_message }, control);
    }
}
