//! Runs the one script or command of a worker that is not a session's.

use std::pin::pin;

use anvil_policy::check_stdin;
use anvil_protocol::{StdinWanted, run_stream_response::Event};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, future::OptionFuture};
use tokio::sync::mpsc::Sender;

use super::{
    code_end::CodeEnd,
    event_loop::{EventLoop, LoopExit, WorkerEvent},
    executor::Executor,
    output::OutputCapture,
};
use crate::{
    error::RunError,
    verdict::StopCause,
    workers::{CodeMessage, CodeOptions, Stdin, WorkerMode},
};

pub struct Script<'a> {
    /// `None` for a command, whose program is `name`.
    pub source: Option<&'a str>,
    pub name: &'a str,
    pub args: &'a [String],
    /// Whether the caller gets all of stdout, and not only its head and tail.
    pub whole_stdout: bool,
    pub options: CodeOptions<'a>,
}

/// What a caller may send while its script runs.
pub enum RunMessage {
    Cancel,
    /// An empty piece is the last.
    Stdin(Bytes),
}

impl Executor {
    /// Runs the script until it ends, passes a limit, or is cancelled. The worker is then stopped or dead.
    pub async fn run_script(
        &mut self,
        script: Script<'_>,
        live_output: Option<&Sender<Event>>,
        messages: impl Stream<Item = RunMessage>,
    ) -> Result<CodeEnd, RunError> {
        let mode = if script.source.is_some() { WorkerMode::Run } else { WorkerMode::Command };
        let mut monitor = self.configure_worker(mode, script.name, script.args, script.options)?;
        let path = self.worker.jail.layout.script_path(script.name);
        self.send_code(&CodeMessage { source: script.source.unwrap_or_default(), path, ..CodeMessage::default() });
        let new_capture = if script.whole_stdout { OutputCapture::sending_all } else { OutputCapture::new };
        let stdout = new_capture(self.limits.output_bytes);
        // Only seccomp keeps a paused worker from resuming itself, and not if it may start processes. The worker of a
        // command has run no untrusted code.
        let rules = &self.grant.rules;
        let stays_paused = rules.isolation.has_seccomp() && (!rules.allows_processes || script.source.is_none());

        let mut event_loop = EventLoop::new(self, &mut monitor, stdout, live_output);
        let mut messages = pin!(messages.fuse());
        let mut may_ask = matches!(script.options.stdin, Some(Stdin::OnRequest));
        // Set from when the script wants its input until the caller has sent all of it.
        let mut stdin: Option<Vec<u8>> = None;
        let exit = loop {
            tokio::select! {
                event = event_loop.next_event() => match event {
                    WorkerEvent::Finished { end, value_json } => break LoopExit::Finished { end, value_json },
                    WorkerEvent::Died => break LoopExit::Died,
                    WorkerEvent::Deadline(cause) | WorkerEvent::OverLimit(cause) => break LoopExit::Stopped(cause),
                    // A script has no tools, so it has written to the channel itself.
                    WorkerEvent::ToolCall(_) => event_loop.close_control(),
                    WorkerEvent::WantsStdin if may_ask => stdin = Some(Vec::new()),
                    WorkerEvent::WantsStdin => event_loop.close_control(),
                },
                Some(Ok(permit)) = OptionFuture::from(live_output.map(Sender::reserve)), if may_ask && stdin.is_some() => {
                    permit.send(Event::StdinWanted(StdinWanted {}));
                    may_ask = false;
                }
                message = messages.next(), if stdin.is_some() || !messages.is_done() => match (message, &mut stdin) {
                    (Some(RunMessage::Cancel), _) => break LoopExit::Stopped(StopCause::cancelled_by_caller()),
                    (Some(RunMessage::Stdin(piece)), Some(stdin)) if !piece.is_empty() => {
                        stdin.extend_from_slice(&piece);
                        check_stdin(stdin)?;
                    }
                    // A caller that has closed its side has no more input either.
                    (_, Some(_)) => {
                        event_loop.send_stdin(&stdin.take().unwrap_or_default());
                        may_ask = false;
                    }
                    (_, None) => {}
                },
            }
        };
        let exceeded = event_loop.check_limits();
        if stays_paused && exceeded.is_none() && matches!(exit, LoopExit::Finished { .. }) {
            // It is killed after the reply, because its exit would take a processor away from the reply.
            event_loop.worker().process.set_paused(true);
        } else {
            event_loop.worker().process.kill();
        }
        let survivors = event_loop.kill_all_processes().await;
        let has_left_survivors = survivors > 0 && script.source.is_none() && matches!(exit, LoopExit::Finished { .. });
        let mut end = event_loop.finish(exit, exceeded).await;
        if has_left_survivors {
            let processes = if survivors == 1 { "1 process".to_owned() } else { format!("{survivors} processes") };
            end.shown.notices.push(format!("killed {processes} that the command had left running"));
        }
        Ok(CodeEnd { is_command: script.source.is_none(), ..end })
    }
}
