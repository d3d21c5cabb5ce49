//! The Python process of a session. It runs a step, whether for the caller or again in a replay.

use std::sync::Arc;

use anvil_jail::StepError;
use anvil_policy::{Limits, strip_bom};
use anvil_protocol::{OpenSession, RunRequest, Step, session_response::Event};
use tokio::sync::mpsc::Sender;

use super::{
    step_loop::{self, CallerMessages},
    tool_calls::ToolCalls,
};
use crate::{
    error::RunError,
    execution::{CodeEnd, EventLoop, Executor, LimitMonitor, OutputCapture},
    workers::{CodeMessage, CodeOptions, Stdin, WorkerMode},
};

pub struct Interpreter {
    pub request: OpenSession,
    pub executor: Executor,
    /// Memory and disk count for the whole session.
    pub monitor: LimitMonitor,
    pub tool_calls: ToolCalls,
}

/// A step that has been checked.
pub struct NumberedStep {
    pub step: Step,
    /// Gives the step's file name in tracebacks.
    pub number: u64,
    pub limits: Limits,
}

impl Interpreter {
    pub fn start(mut request: OpenSession, mut executor: Executor) -> Result<Self, RunError> {
        let tool_calls = ToolCalls::new(request.tool_timeout_seconds)?;
        // A replay must draw the same numbers, so every session has a seed.
        request.seed.get_or_insert_with(|| {
            let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
            high ^ low
        });
        let monitor = configure(&request, &mut executor)?;
        Ok(Self { request, executor, monitor, tool_calls })
    }

    /// Starts again in a new jail, as the session began.
    pub async fn restart(&mut self) -> Result<(), RunError> {
        self.executor.replace_jail().await?;
        self.monitor = configure(&self.request, &mut self.executor)?;
        Ok(())
    }

    pub async fn run(
        &mut self,
        NumberedStep { step, number, limits }: &NumberedStep,
        events: &Sender<Event>,
        has_live_output: bool,
        messages: CallerMessages<'_>,
    ) -> CodeEnd {
        let Self { executor, monitor, tool_calls, .. } = self;
        executor.limits = *limits;
        monitor.start_next_step(*limits);
        tool_calls.start_next_step();
        executor.proxy.iter().for_each(|proxy| proxy.forget_use());
        executor.send_code(&CodeMessage {
            source: strip_bom(&step.code),
            path: executor.worker.jail.layout.script_path(&format!("step_{number}.py")),
            tools: &step.tools,
            variables: Some(&step.variables),
            command: step.command.as_ref(),
        });
        if let Some(command) = &step.command {
            executor.send_stdin(&command.stdin);
        }
        let stdout = OutputCapture::new(limits.output_bytes);
        let event_loop = EventLoop::new(executor, monitor, stdout, has_live_output.then_some(events));
        let is_command = step.command.is_some();
        CodeEnd { is_command, ..step_loop::run_step(event_loop, is_command, tool_calls, events, messages).await }
    }

    /// Whether `anvil cancel` or the daemon's memory budget has ended the session.
    pub fn is_stopped(&self) -> bool {
        self.executor.slot.as_ref().is_some_and(|slot| slot.stop_cause().is_some())
    }
}

fn configure(request: &OpenSession, executor: &mut Executor) -> Result<LimitMonitor, StepError> {
    executor.worker.control.allow_values();
    executor.slot.iter().for_each(|slot| slot.share_work_dir(Arc::downgrade(&executor.worker.jail.work_dir)));
    let options = CodeOptions {
        env: Some(&request.env),
        time_zone: &request.time_zone,
        seed: request.seed,
        stdin: Stdin::unless_empty(&request.stdin),
        inline_figures: true,
        show_value: request.for_model.is_some(),
    };
    let mode = WorkerMode::Session { rich_values: &request.rich_values };
    executor.configure_worker(mode, RunRequest::DEFAULT_SCRIPT_NAME, &[], options)
}
