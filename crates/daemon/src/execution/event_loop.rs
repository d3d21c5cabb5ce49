//! Waits on everything at once while code runs: its output, its messages, its caller and its limits.

use std::{pin::pin, time::Duration};

use anvil_policy::{Layer, Refusal};
use anvil_protocol::{Outcome, PIECE_BYTES, Stream, ToolCall, ToolResult};
use futures_util::{Stream as FutureStream, StreamExt};
use serde::Deserialize;
use tokio::{
    io::AsyncReadExt,
    sync::mpsc::Sender,
    time::{self, Instant},
};

use super::{
    ending::Ending,
    limit_monitor::{Verdict, Watchdog},
    output::Capture,
};
use crate::{session::tool_calls::Calls, supervisor::Event, workers::Worker};

const PIPE_BYTES: usize = 64 * 1024;
/// How long a step has to stop by itself once it has been interrupted.
const GRACE: Duration = Duration::from_secs(2);

/// What a caller may say while code runs. When it has no more to say, its tools fail.
pub enum Word {
    Cancel,
    ToolResult(ToolResult),
}

pub type Words<'a> = &'a mut (dyn FutureStream<Item = Word> + Send + Unpin);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Refused(Refusal),
    Called { id: u64, name: String },
    Ended(Ending),
}

pub enum End {
    /// With a step's last value.
    Finished(Ending, String),
    /// A step that stopped when it was told to.
    Interrupted(Verdict),
    Died,
    Stopped(Verdict),
}

pub struct Watch<'a> {
    pub worker: &'a mut Worker,
    pub watchdog: &'a mut Watchdog,
    /// Only a session has them, and only there is the state worth an interruption.
    pub calls: Option<&'a mut Calls>,
    pub events: &'a Sender<Event>,
    pub is_output_live: bool,
    pub stdout: Capture,
    pub stderr: Capture,
}

impl Watch<'_> {
    pub async fn until_the_end(&mut self, words: Words<'_>) -> End {
        let mut deadline = pin!(time::sleep_until(self.watchdog.deadline().into()));
        let (mut out, mut err) = (Vec::with_capacity(PIPE_BYTES), Vec::with_capacity(PIPE_BYTES));
        let (mut stdout_is_open, mut stderr_is_open, mut control_is_open, mut caller_speaks) = (true, true, true, true);
        let mut interrupted: Option<Verdict> = None;
        loop {
            let is_calling = self.calls.as_ref().is_some_and(|calls| calls.is_waiting());
            if self.watchdog.stop_clock(is_calling) && interrupted.is_none() {
                deadline.as_mut().reset(self.watchdog.deadline().into());
            }
            let reason_to_stop = tokio::select! {
                read = self.worker.stdout.read_buf(&mut out), if stdout_is_open && self.stdout.can_take_more() => {
                    stdout_is_open = matches!(read, Ok(1..));
                    self.stdout.push(&out);
                    out.clear();
                    let limits = &self.watchdog.limits;
                    self.stdout.sends_more_than(limits.disk_bytes).then(|| Verdict::stdout(limits))
                }
                read = self.worker.stderr.read_buf(&mut err), if stderr_is_open => {
                    stderr_is_open = matches!(read, Ok(1..));
                    self.stderr.push(&err);
                    err.clear();
                    None
                }
                // A caller that reads slowly falls behind. It never holds up the watchdog.
                Ok(place) = self.events.reserve(), if self.has_unsent() => {
                    place.send(self.take_unsent());
                    None
                }
                message = self.worker.control.receive_with_attachment(), if control_is_open && !is_calling => {
                    match (message, &mut self.calls) {
                        (Ok((Message::Refused(refusal), _)), _) => self.worker.observer.journal.note(Layer::Hook, refusal),
                        (Ok((Message::Ended(ending), value)), _) => {
                            return interrupted.map_or(End::Finished(ending, value), End::Interrupted);
                        }
                        (Ok((Message::Called { id, name }, arguments_json)), Some(calls)) => {
                            calls.begin(ToolCall { id, name, arguments_json }, &mut self.worker.control);
                        }
                        // The script closed the channel or wrote to it. Its exit status will still tell.
                        _ => {
                            control_is_open = false;
                            self.worker.control.close();
                        }
                    }
                    None
                }
                word = words.next(), if caller_speaks => match (word, &mut self.calls) {
                    (Some(Word::Cancel), _) => Some(Verdict::cancelled()),
                    (Some(Word::ToolResult(result)), Some(calls)) => {
                        calls.finish(result, &mut self.worker.control);
                        None
                    }
                    (word, _) => {
                        caller_speaks = word.is_some();
                        None
                    }
                },
                _ = self.worker.death.changed() => return interrupted.map_or(End::Died, End::Stopped),
                _ = self.watchdog.ticks.tick() => {
                    // The first signal may have come before the step's code began. It is raised only once.
                    interrupted.iter().for_each(|_| self.worker.process.interrupt());
                    self.watchdog.tick(self.worker)
                }
                () = &mut deadline, if !is_calling => match interrupted {
                    Some(verdict) => return End::Stopped(verdict),
                    None => Some(self.watchdog.timeout()),
                },
            };
            if let Some(verdict) = reason_to_stop {
                if self.calls.is_none()
                    || !matches!(verdict.0, Outcome::Timeout | Outcome::CpuLimit | Outcome::Cancelled)
                {
                    return End::Stopped(verdict);
                }
                if interrupted.is_none() {
                    interrupted = Some(verdict);
                    self.worker.process.interrupt();
                    deadline.as_mut().reset(Instant::now() + GRACE);
                }
            }
            if let Some(calls) = self.calls.as_mut().filter(|_| interrupted.is_some() || !caller_speaks) {
                calls.fail("the caller answers no more calls in this step", &mut self.worker.control);
            }
        }
    }

    fn has_unsent(&self) -> bool {
        self.has_unsent_output() || self.calls.as_ref().is_some_and(|calls| calls.unsent.is_some())
    }

    fn has_unsent_output(&self) -> bool {
        self.is_output_live && (self.stdout.has_unsent() || self.stderr.has_unsent())
    }

    fn take_unsent(&mut self) -> Event {
        match self.calls.as_mut().and_then(|calls| calls.unsent.take()) {
            Some(call) => Event::ToolCall(call),
            None if self.stdout.has_unsent() => Event::Output(Stream::Stdout, self.stdout.take_unsent(PIECE_BYTES)),
            None => Event::Output(Stream::Stderr, self.stderr.take_unsent(PIECE_BYTES)),
        }
    }
}
