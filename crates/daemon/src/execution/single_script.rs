//! Runs the one script of a worker that is not a session's.

use std::pin::pin;

use anvil_jail::StepError;
use tokio::sync::mpsc::Sender;

use super::{
    code_end::CodeEnd,
    event_loop::{EventLoop, LoopExit, WorkerEvent},
    executor::Executor,
    output::OutputCapture,
    responses::ResponseEvent,
};
use crate::{
    verdict::StopCause,
    workers::{CodeMessage, WorkerMode},
};

pub struct Script<'a> {
    pub source: &'a str,
    pub name: &'a str,
    pub args: &'a [String],
    /// Whether the caller gets all of stdout, and not only its head and tail.
    pub whole_stdout: bool,
}

impl Executor {
    /// Runs the script until it ends, passes a limit, or `cancelled` completes. The worker is then stopped or dead.
    pub async fn run_script<E: ResponseEvent>(
        &mut self,
        script: Script<'_>,
        live_output: Option<&Sender<E>>,
        cancelled: impl Future<Output = ()>,
    ) -> Result<CodeEnd, StepError> {
        let mut monitor = self.configure_worker(WorkerMode::Run, script.name, script.args)?;
        let path = self.worker.jail.layout.script_path(script.name);
        self.send_code(&CodeMessage { source: script.source, path, tools: &[], variables: None });
        let new_capture = if script.whole_stdout { OutputCapture::sending_all } else { OutputCapture::new };
        let stdout = new_capture(self.limits.output_bytes);
        // Only seccomp keeps a paused worker from resuming itself.
        let stays_paused = self.grant.rules.isolation.has_seccomp();

        let mut event_loop = EventLoop::new(self, &mut monitor, stdout, live_output);
        let mut cancelled = pin!(cancelled);
        let exit = loop {
            tokio::select! {
                event = event_loop.next_event() => match event {
                    WorkerEvent::Finished { end, value_json } => break LoopExit::Finished { end, value_json },
                    WorkerEvent::Died => break LoopExit::Died,
                    WorkerEvent::Deadline(cause) | WorkerEvent::OverLimit(cause) => break LoopExit::Stopped(cause),
                    // A script has no tools, so it has written to the channel itself.
                    WorkerEvent::ToolCall(_) => event_loop.close_control(),
                },
                () = &mut cancelled => break LoopExit::Stopped(StopCause::cancelled_by_caller()),
            }
        };
        let exceeded = event_loop.check_limits();
        if stays_paused && exceeded.is_none() && matches!(exit, LoopExit::Finished { .. }) {
            // It is killed after the reply, because its exit would take a processor away from the reply.
            event_loop.worker().process.set_paused(true);
        } else {
            event_loop.worker().process.kill();
        }
        Ok(event_loop.finish(exit, exceeded).await)
    }
}
