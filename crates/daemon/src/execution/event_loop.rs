//! While code runs, reads its output and its messages, and checks its limits.

use std::{pin::Pin, time::Duration};

use anvil_jail::{Exit, ProcessSet, Worker, WorkerExit};
use anvil_policy::{Layer, Refusal};
use anvil_protocol::{Outcome, PIECE_BYTES, Stream, ToolCall};
use futures_util::{FutureExt, future::OptionFuture};
use serde::Deserialize;
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe,
    sync::mpsc::Sender,
    time::{self, Instant, Sleep},
};

use super::{
    code_end::CodeEnd, executor::Executor, limit_monitor::LimitMonitor, output::OutputCapture,
    responses::ResponseEvent, script_end::ScriptEnd,
};
use crate::verdict::{StopCause, Verdict};

const PIPE_BYTES: usize = 64 * 1024;

/// A message on the control channel. Jailed code can forge any of these.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerMessage {
    /// From the audit hook.
    Refused(Refusal),
    /// The attachment holds the arguments.
    Called {
        id: u64,
        name: String,
        from_thread: bool,
        has_threads: bool,
    },
    /// The attachment holds a step's last value.
    Ended(ScriptEnd),
    WantsStdin,
    /// A session has answered a request for a frozen copy, or a copy has been resumed.
    Ready,
}

/// Something that the run or the session must decide on.
pub enum WorkerEvent {
    Finished {
        end: ScriptEnd,
        value_json: String,
    },
    ToolCall(ToolCall),
    WantsStdin,
    Died,
    /// The timeout has passed, or the grace period after `interrupt`.
    Deadline(StopCause),
    OverLimit(StopCause),
}

/// Why the run or the session stopped asking for events.
pub enum LoopExit {
    Finished {
        end: ScriptEnd,
        value_json: String,
    },
    /// A step ended by itself after it was interrupted.
    Interrupted(StopCause),
    /// The code is still running, and is to be killed.
    Stopped(StopCause),
    Died,
}

pub struct EventLoop<'a, E> {
    executor: &'a mut Executor,
    monitor: &'a mut LimitMonitor,
    /// Set if output is sent while the code runs.
    live_output: Option<&'a Sender<E>>,
    stdout: OutputReader,
    stderr: OutputReader,
    deadline: Pin<Box<Sleep>>,
    is_control_open: bool,
    is_reading_messages: bool,
    is_waiting_for_tool: bool,
    is_interrupted: bool,
    /// The processes that earlier steps have left running. An interrupt spares them.
    earlier_processes: ProcessSet,
}

impl<'a, E: ResponseEvent> EventLoop<'a, E> {
    pub fn new(
        executor: &'a mut Executor,
        monitor: &'a mut LimitMonitor,
        stdout: OutputCapture,
        live_output: Option<&'a Sender<E>>,
    ) -> Self {
        Self {
            stdout: OutputReader::new(stdout),
            stderr: OutputReader::new(OutputCapture::new(executor.limits.output_bytes)),
            deadline: Box::pin(time::sleep_until(monitor.deadline().into())),
            earlier_processes: executor.worker.jail.tree.as_ref().map(|tree| tree.others()).unwrap_or_default(),
            executor,
            monitor,
            live_output,
            is_control_open: true,
            is_reading_messages: true,
            is_waiting_for_tool: false,
            is_interrupted: false,
        }
    }

    pub fn worker(&mut self) -> &mut Worker {
        &mut self.executor.worker
    }

    pub fn send_stdin(&mut self, bytes: &[u8]) {
        self.executor.send_stdin(bytes);
    }

    /// Handles output, denials and sampling until there is an event. This is cancel-safe.
    pub async fn next_event(&mut self) -> WorkerEvent {
        loop {
            let has_unsent = self.stdout.capture.has_unsent() || self.stderr.capture.has_unsent();
            let room_to_send = OptionFuture::from(self.live_output.filter(|_| has_unsent).map(Sender::reserve));
            let Executor { worker, slot, limits, .. } = &mut *self.executor;
            let event = tokio::select! {
                () = self.stdout.read(&mut worker.stdout), if self.stdout.wants_more() => {
                    // The caller may be writing all of stdout to its disk.
                    let is_too_much = self.stdout.capture.sends_more_than(limits.disk_bytes);
                    is_too_much.then(|| WorkerEvent::OverLimit(StopCause::past_disk_limit("stdout", limits)))
                }
                () = self.stderr.read(&mut worker.stderr), if self.stderr.wants_more() => None,
                // A caller that reads slowly falls behind. It never delays the checks on limits.
                Some(Ok(permit)) = room_to_send => {
                    permit.send(self.take_unsent_output());
                    None
                }
                message = worker.control.receive_with_attachment(), if self.is_control_open && self.is_reading_messages => {
                    self.handle_message(message.ok())
                }
                _ = worker.exit.changed() => Some(WorkerEvent::Died),
                _ = self.monitor.ticks.tick() => {
                    // The first signal may have come before the step's code began. The worker raises only one.
                    if self.is_interrupted {
                        interrupt(worker, &self.earlier_processes);
                    }
                    self.monitor.tick(worker, slot.as_ref()).map(WorkerEvent::OverLimit)
                }
                () = &mut self.deadline, if !self.is_waiting_for_tool => Some(WorkerEvent::Deadline(self.monitor.timeout())),
            };
            if let Some(event) = event {
                return event;
            }
        }
    }

    pub fn set_reading_messages(&mut self, is_reading: bool) {
        self.is_reading_messages = is_reading;
    }

    /// While a host tool runs, the timeout's clock stands still.
    pub fn set_waiting_for_tool(&mut self, is_waiting: bool) {
        if is_waiting == std::mem::replace(&mut self.is_waiting_for_tool, is_waiting) {
            return;
        }
        self.monitor.set_clock_stopped(is_waiting);
        if !is_waiting && !self.is_interrupted {
            self.deadline.as_mut().reset(self.monitor.deadline().into());
        }
    }

    /// Raises `KeyboardInterrupt` in the code, kills the processes that it has started, and moves the deadline to the end of `grace`.
    pub fn interrupt(&mut self, grace: Duration) {
        self.is_interrupted = true;
        interrupt(&self.executor.worker, &self.earlier_processes);
        self.deadline.as_mut().reset(Instant::now() + grace);
    }

    /// Kills the processes that this code has started, and waits until they have ended.
    pub async fn kill_own_processes(&mut self) {
        if let Some(tree) = &self.executor.worker.jail.tree {
            tree.kill(&self.earlier_processes).await;
        }
    }

    /// Like `kill_own_processes`, with those of earlier steps too. Returns how many were running.
    pub async fn kill_all_processes(&mut self) -> usize {
        let count = self.executor.worker.jail.tree.as_ref().map_or(0, |tree| tree.others().len());
        self.earlier_processes = ProcessSet::default();
        self.kill_own_processes().await;
        count
    }

    /// For a script that has closed the channel or written to it. Its exit status will still tell how it ended.
    pub fn close_control(&mut self) {
        self.is_control_open = false;
        self.executor.worker.control.close();
    }

    /// Measures the worker once more. Code may have passed a limit since the last tick.
    pub fn check_limits(&mut self) -> Option<StopCause> {
        let Executor { worker, slot, .. } = &*self.executor;
        self.monitor.check(worker, worker.process.sample(), slot.as_ref())
    }

    /// For a worker that has died, or has been killed or paused for good. `exceeded` is from `check_limits`.
    pub async fn finish(mut self, exit: LoopExit, exceeded: Option<StopCause>) -> CodeEnd {
        let (verdict, exit) = match exit {
            LoopExit::Finished { end, value_json } => {
                return self.finished(end, value_json, exceeded.map(|cause| cause.killed()));
            }
            LoopExit::Interrupted(cause) => (exceeded.unwrap_or(cause).killed(), None),
            LoopExit::Stopped(cause) => {
                // Memory may have grown since the sample that the worker was stopped for.
                let latest = exceeded.filter(|_| cause.outcome == Outcome::MemoryLimit).unwrap_or(cause);
                (latest.killed(), self.wait_for_exit().await.exit)
            }
            LoopExit::Died => {
                let WorkerExit { exit, usage } = self.wait_for_exit().await;
                let Executor { worker, slot, limits, .. } = &*self.executor;
                let exceeded = self.monitor.check(worker, usage, slot.as_ref()).or(exceeded);
                let exceeded = exceeded.or_else(|| self.monitor.check_cgroup(worker));
                (exceeded.map_or_else(|| Verdict::from_exit(exit, limits), |cause| cause.killed()), exit)
            }
        };
        // These are the denials that the worker reported just before it ended.
        while let Some(Ok(WorkerMessage::Refused(refusal))) = self.executor.worker.control.receive().now_or_never() {
            self.executor.log.note_refusal(Layer::Hook, refusal);
        }
        self.into_code_end(verdict, exit)
    }

    /// For code that reported its own end. `over_limit` replaces the verdict that follows from that report.
    pub fn finished(self, mut end: ScriptEnd, value_json: String, over_limit: Option<Verdict>) -> CodeEnd {
        let Executor { log, grant, limits, .. } = &*self.executor;
        let exit = Some(end.exit());
        let shown = std::mem::take(&mut end.shown);
        let verdict = over_limit.unwrap_or_else(|| end.verdict(log, &grant.rules, limits));
        CodeEnd { value_json, shown, ..self.into_code_end(verdict, exit) }
    }

    /// Reads the rest of the output.
    pub fn into_code_end(self, verdict: Verdict, exit: Option<Exit>) -> CodeEnd {
        CodeEnd {
            verdict,
            exit,
            usage: self.monitor.usage(),
            peak_disk_bytes: self.monitor.peak_disk_bytes(),
            stdout: self.stdout.read_rest(&self.executor.worker.stdout).finish(),
            stderr: self.stderr.read_rest(&self.executor.worker.stderr).finish(),
            value_json: String::new(),
            shown: Default::default(),
            keeps_state: false,
            is_command: false,
        }
    }

    fn handle_message(&mut self, message: Option<(WorkerMessage, String)>) -> Option<WorkerEvent> {
        match message {
            Some((WorkerMessage::Ended(end), value_json)) => return Some(WorkerEvent::Finished { end, value_json }),
            Some((WorkerMessage::Called { id, name, from_thread, has_threads }, arguments_json)) => {
                let call = ToolCall { id, name, arguments_json, from_thread, has_threads, ..ToolCall::default() };
                return Some(WorkerEvent::ToolCall(call));
            }
            Some((WorkerMessage::Refused(refusal), _)) => self.executor.log.note_refusal(Layer::Hook, refusal),
            Some((WorkerMessage::WantsStdin, _)) => return Some(WorkerEvent::WantsStdin),
            // The daemon has stopped waiting for this.
            Some((WorkerMessage::Ready, _)) => {}
            None => self.close_control(),
        }
        None
    }

    fn take_unsent_output(&mut self) -> E {
        if self.stdout.capture.has_unsent() {
            E::output(Stream::Stdout, self.stdout.capture.take_unsent(PIECE_BYTES))
        } else {
            E::output(Stream::Stderr, self.stderr.capture.take_unsent(PIECE_BYTES))
        }
    }

    async fn wait_for_exit(&mut self) -> WorkerExit {
        self.executor.worker.wait_for_exit().await.unwrap_or_default()
    }
}

fn interrupt(worker: &Worker, spared: &ProcessSet) {
    // The signal comes first, so that the code does not go on as if its child had merely failed.
    worker.process.interrupt();
    if let Some(tree) = &worker.jail.tree {
        tree.signal_kill(spared);
    }
}

/// Reads one of a worker's pipes into a capture.
struct OutputReader {
    capture: OutputCapture,
    buffer: Vec<u8>,
    is_open: bool,
}

impl OutputReader {
    fn new(capture: OutputCapture) -> Self {
        Self { capture, buffer: Vec::with_capacity(PIPE_BYTES), is_open: true }
    }

    fn wants_more(&self) -> bool {
        self.is_open && self.capture.can_take_more()
    }

    async fn read(&mut self, pipe: &mut pipe::Receiver) {
        self.is_open = matches!(pipe.read_buf(&mut self.buffer).await, Ok(1..));
        self.capture.push(&self.buffer);
        self.buffer.clear();
    }

    /// Reads what the pipe holds now, in one call. A session's threads may keep writing, so this must not loop.
    fn read_rest(mut self, pipe: &pipe::Receiver) -> OutputCapture {
        let mut rest = Vec::with_capacity(rustix::io::ioctl_fionread(pipe).unwrap_or_default() as usize);
        if rest.capacity() > 0 && rustix::io::read(pipe, rustix::buffer::spare_capacity(&mut rest)).is_ok() {
            self.capture.push(&rest);
        }
        self.capture
    }
}
