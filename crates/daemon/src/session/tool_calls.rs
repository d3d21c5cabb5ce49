//! Relays a session's calls to host tools. Each call is answered exactly once: by the caller, or else at its deadline.
//! The daemon never parses the arguments or the result.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use anvil_jail::Control;
use anvil_policy::{BadInput, MB};
use anvil_protocol::{ToolCall, ToolResult};
use prost::Message;
use tokio::time::Instant;

/// A step whose tools return more than this cannot be replayed.
const MAX_RECORDED_BYTES: u64 = 256 * MB;
/// The worker's own Python makes further threads wait.
const MAX_OPEN_CALLS: usize = 64;
const DEFAULT_TIMEOUT_SECONDS: f64 = 600.0;
const MAX_TIMEOUT_SECONDS: f64 = 7.0 * 24.0 * 3600.0;

/// How a replay recognises a call. The main thread makes its calls in the same order each time. Other threads do not,
/// so their calls are told apart by their arguments.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum CallKey {
    MainThread,
    OtherThread { hash: u64 },
}

impl CallKey {
    pub fn of(call: &ToolCall) -> Self {
        if !call.from_thread {
            return Self::MainThread;
        }
        let mut hasher = DefaultHasher::new();
        (&call.name, &call.arguments_json).hash(&mut hasher);
        Self::OtherThread { hash: hasher.finish() }
    }
}

pub struct RecordedCall {
    pub key: CallKey,
    pub name: String,
    pub reply: ToolResult,
}

/// One step's calls, in the order in which they were answered.
#[derive(Default)]
pub struct RecordedCalls {
    pub calls: Vec<RecordedCall>,
    pub bytes: u64,
}

struct OpenCall {
    worker_id: u64,
    key: CallKey,
    name: String,
    deadline: Instant,
}

pub struct ToolCalls {
    /// The tools that the caller has defined.
    pub names: BTreeSet<String>,
    /// The newest call, until it has been sent to the caller.
    pub unsent: Option<ToolCall>,
    /// `None` once the step has had too much to record.
    pub recorded: Option<RecordedCalls>,
    /// By the id that the caller sees. The daemon numbers the calls itself, because the worker could repeat an id.
    open: BTreeMap<u64, OpenCall>,
    last_id: u64,
    timeout: Duration,
}

impl ToolCalls {
    pub fn new(timeout_seconds: Option<f64>) -> Result<Self, BadInput> {
        let seconds = timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        if !(seconds > 0.0 && seconds <= MAX_TIMEOUT_SECONDS) {
            return Err(BadInput::ToolTimeout { seconds, max: MAX_TIMEOUT_SECONDS });
        }
        let timeout = Duration::from_secs_f64(seconds);
        Ok(Self { names: BTreeSet::new(), unsent: None, recorded: None, open: BTreeMap::new(), last_id: 0, timeout })
    }

    /// A killed step may have left calls unanswered.
    pub fn start_next_step(&mut self) {
        (self.unsent, self.open, self.recorded) = (None, BTreeMap::new(), Some(RecordedCalls::default()));
    }

    /// `None` if no call is open.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.open.values().next().map(|call| call.deadline)
    }

    pub fn begin(&mut self, call: ToolCall, control: &mut Control) {
        self.last_id += 1;
        let (id, deadline) = (self.last_id, Instant::now() + self.timeout);
        self.open
            .insert(id, OpenCall { worker_id: call.id, key: CallKey::of(&call), name: call.name.clone(), deadline });
        if !self.names.contains(&call.name) {
            self.fail(id, "RuntimeError", "the caller has no tool of that name", control);
        } else if self.open.len() > MAX_OPEN_CALLS {
            self.fail(id, "RuntimeError", &format!("{MAX_OPEN_CALLS} tool calls are open already"), control);
        } else {
            self.unsent = Some(ToolCall { id, timeout_seconds: self.timeout.as_secs_f64(), ..call });
        }
    }

    /// A result for a call that is not open is dropped.
    pub fn finish(&mut self, result: ToolResult, control: &mut Control) {
        let Some(OpenCall { worker_id, key, name, .. }) = self.open.remove(&result.id) else { return };
        self.unsent.take_if(|call| call.id == result.id);
        let reply = ToolResult { id: worker_id, ..result };
        control.queue(&reply);
        if let Some(recorded) = self.recorded.as_mut().filter(|_| self.names.contains(&name)) {
            recorded.bytes += (size_of::<RecordedCall>() + name.len() + reply.encoded_len()) as u64;
            recorded.calls.push(RecordedCall { key, name, reply });
        }
        self.recorded.take_if(|recorded| recorded.bytes > MAX_RECORDED_BYTES);
    }

    /// Answers the call whose deadline is next with a `TimeoutError`.
    pub fn time_out_oldest(&mut self, control: &mut Control) {
        let Some((&id, OpenCall { name, .. })) = self.open.first_key_value() else { return };
        let message = format!("the tool '{name}' did not return within {} s", self.timeout.as_secs_f64());
        self.fail(id, "TimeoutError", &message, control);
    }

    /// Answers every open call with a `RuntimeError`.
    pub fn fail_all(&mut self, message: &str, control: &mut Control) {
        while let Some((&id, _)) = self.open.first_key_value() {
            self.fail(id, "RuntimeError", message, control);
        }
    }

    fn fail(&mut self, id: u64, exception: &str, message: &str, control: &mut Control) {
        let (error_types, error_message) = (vec![exception.to_owned()], message.to_owned());
        self.finish(ToolResult { id, value_json: String::new(), error_types, error_message }, control);
    }
}
