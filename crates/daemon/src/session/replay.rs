//! Records the steps since a session's last frozen copy, and runs them again. No tool of the caller is called.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use anvil_jail::FileSnapshot;
use anvil_protocol::{Outcome, ToolResult, session_response::Event};
use futures_util::StreamExt;
use prost::Message;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::{
    interpreter::{Interpreter, NumberedStep},
    step_loop::CallerMessage,
    tool_calls::{CallKey, RecordedCalls},
};

/// The host may be busier than when the step first ran.
const TIMEOUT_FACTOR: u32 = 2;

pub struct RecordedStep {
    step: NumberedStep,
    outcome: Outcome,
    calls: RecordedCalls,
    /// The files that the step found, if the caller had sent any since the step before.
    pub files: Option<Arc<FileSnapshot>>,
    pub bytes: u64,
}

impl RecordedStep {
    pub fn new(
        mut step: NumberedStep,
        outcome: Outcome,
        calls: RecordedCalls,
        files: Option<Arc<FileSnapshot>>,
    ) -> Self {
        step.limits.timeout *= TIMEOUT_FACTOR;
        let bytes = (size_of::<Self>() + step.step.encoded_len()) as u64 + calls.bytes;
        Self { step, outcome, calls, files, bytes }
    }

    /// Returns whether the step called the same tools, and ended in the same way. Its output is dropped.
    pub async fn replay(&self, interpreter: &mut Interpreter) -> bool {
        let (events, calls) = mpsc::channel(1);
        let (mut unused, mut has_diverged) = (HashMap::<_, VecDeque<_>>::new(), false);
        self.calls.calls.iter().for_each(|call| unused.entry(call.key).or_default().push_back(call));
        let mut answer = |event| {
            let Event::ToolCall(call) = event else { return None };
            let recorded = unused.get_mut(&CallKey::of(&call))?.pop_front().filter(|it| it.name == call.name)?;
            Some(CallerMessage::ToolResult(ToolResult { id: call.id, ..recorded.reply.clone() }))
        };
        let mut answers = ReceiverStream::new(calls).map(|event| {
            answer(event).unwrap_or_else(|| {
                has_diverged = true;
                CallerMessage::Cancel
            })
        });
        let end = interpreter.run(&self.step, &events, false, &mut answers).await;
        end.keeps_state
            && end.verdict.outcome == self.outcome
            && !has_diverged
            && unused.values().all(VecDeque::is_empty)
    }
}
