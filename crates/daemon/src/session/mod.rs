//! A session: one jail that keeps its state from one step to the next.

mod step_loop;
mod tool_calls;

use std::{pin::pin, time::Duration};

use anvil_policy::{BadInput, Limit, Limits, RequestedLimits, check_code, strip_bom};
use anvil_precheck::History;
use anvil_protocol::{
    OpenSession, Outcome, RunRequest, SessionOpened, Step, StepRefused, StepResult, session_response::Event,
};
use futures_util::future::OptionFuture;
use tokio::{sync::mpsc::Sender, time::timeout};
use tokio_util::sync::CancellationToken;

pub use self::step_loop::{CallerMessage, CallerMessages};
use self::tool_calls::ToolCalls;
use crate::{
    error::RunError,
    execution::{
        CodeEnd, Collected, EventLoop, Executor, LimitMonitor, OutputCapture, Trace, capability_decisions, send,
        send_unsent_output,
    },
    log_record::LogRecord,
    precheck::{self, PrecheckDecision},
    queue::Slot,
    workers::{CodeMessage, WorkerMode},
};

const MAX_TOOLS: usize = 10_000;
const MAX_NAME_BYTES: usize = 200;

/// Dropping it ends the jail.
pub struct Session {
    request: OpenSession,
    executor: Executor,
    /// Set when the first code is sent. Memory and disk count for the whole session.
    monitor: Option<LimitMonitor>,
    /// What the precheck knows of the earlier steps.
    history: History,
    tool_calls: ToolCalls,
    step_count: u64,
    /// An input that could not be taken. The next step is refused with this error.
    input_error: Option<BadInput>,
    idle_limit: Duration,
    daemon_stopping: CancellationToken,
}

impl Session {
    pub fn new(
        request: OpenSession,
        mut executor: Executor,
        idle_limit: Duration,
        daemon_stopping: CancellationToken,
    ) -> Self {
        executor.worker.control.allow_values();
        Self {
            request,
            executor,
            monitor: None,
            history: History::default(),
            tool_calls: ToolCalls::default(),
            step_count: 0,
            input_error: None,
            idle_limit,
            daemon_stopping,
        }
    }

    /// The first event of the stream.
    pub fn opened(&self) -> SessionOpened {
        let grant = &self.executor.grant;
        let imports = grant.rules.imports.allowed_modules(&grant.pool.factory.host.interpreter.modules);
        SessionOpened { capabilities: capability_decisions(&grant.rules), imports }
    }

    /// Waits for the caller between steps. Nothing checks the limits then, so the worker is paused at the next tick.
    pub async fn idle<T>(&mut self, next_message: impl Future<Output = T>) -> Result<T, RunError> {
        let Executor { slot, worker, .. } = &mut self.executor;
        let mut next_message = pin!(async {
            tokio::select! {
                biased;
                Some(error) = OptionFuture::from(slot.as_ref().map(Slot::stopped)) => Err(error),
                message = self.daemon_stopping.run_until_cancelled(next_message) => message.ok_or(RunError::DaemonStopping),
            }
        });
        if let Some(monitor) = &mut self.monitor {
            tokio::select! {
                biased;
                _ = monitor.ticks.tick() => worker.process.set_paused(true),
                message = &mut next_message => return message,
            }
        }
        timeout(self.idle_limit, next_message).await.map_err(|_| RunError::Expired(self.idle_limit))?
    }

    /// A bad input refuses the next step, but does not end the session.
    pub async fn add_input(&mut self, path: Option<&str>, content: &[u8]) -> Result<(), RunError> {
        if self.input_error.is_some() {
            return Ok(());
        }
        match self.executor.add_input(path, content).await {
            Err(RunError::BadInput(error)) => {
                self.executor.workspace.discard_last_input();
                self.input_error = Some(error);
                Ok(())
            }
            added => added,
        }
    }

    /// Runs a step, and sends its result or its refusal. Returns false once the state has been lost.
    pub async fn step(
        &mut self,
        step: Step,
        events: &Sender<Event>,
        messages: CallerMessages<'_>,
    ) -> Result<bool, RunError> {
        let files_taken = self.executor.workspace.end_batch_of_inputs() as u32;
        match self.check_step(&step) {
            Ok(limits) => self.executor.limits = limits,
            Err(error) => {
                send(events, Event::Refused(StepRefused { reason: error.to_string(), files_taken })).await?;
                return Ok(true);
            }
        }
        let grant = &self.executor.grant;
        let mut log = LogRecord::new(grant.uid, &grant.rules.profile.name);
        let result = self.check_and_run(&step, &log.run_id, events, messages).await;
        let result = result.inspect_err(|error| log.note_error(error))?;
        log.note_result(&result.result);
        let has_state = !result.state_lost;
        send(events, Event::Result(result)).await?;
        // Lets the reply go out before the log line is written.
        tokio::task::yield_now().await;
        Ok(has_state)
    }

    /// Returns the step's limits.
    fn check_step(&mut self, step: &Step) -> Result<Limits, BadInput> {
        self.input_error.take().map_or(Ok(()), Err)?;
        check_code(&step.code)?;
        if let Some(name) = defined_names(step).find(|name| name.is_empty() || name.len() > MAX_NAME_BYTES) {
            return Err(BadInput::InvalidName(name.clone()));
        }
        if self.tool_calls.names.len() + step.tools.len() > MAX_TOOLS {
            return Err(BadInput::TooManyTools(MAX_TOOLS));
        }
        let mut requested = RequestedLimits::from(self.request.limits.unwrap_or_default());
        requested.extend(step.timeout_seconds.map(|seconds| (Limit::TimeoutSeconds, seconds)));
        self.executor.grant.rules.profile.limits.resolve(&requested)
    }

    async fn check_and_run(
        &mut self,
        step: &Step,
        run_id: &str,
        events: &Sender<Event>,
        messages: CallerMessages<'_>,
    ) -> Result<StepResult, RunError> {
        let mut trace = Trace::start();
        self.step_count += 1;
        defined_names(step).for_each(|name| self.history.define(name));
        self.tool_calls.names.extend(step.tools.iter().map(|tool| tool.name.clone()));
        // Once any code has run, its threads may have changed the inputs.
        if self.monitor.is_none() {
            self.executor.workspace.stamp_large_inputs().await;
        }
        trace.finish("inputs");
        let prechecked =
            precheck::before_running(&self.executor, strip_bom(&step.code), &self.history, &mut trace).await?;
        let (mut end, collected) = if let PrecheckDecision::Blocked { reason } = prechecked.decision {
            (CodeEnd::blocked(reason), Collected::default())
        } else {
            let end = self.run_code(step, events, messages).await?;
            self.history.advance(prechecked.history, end.verdict.outcome == Outcome::Ok);
            trace.finish("run");
            let collected = self.executor.collect(events).await?;
            trace.finish("collect");
            (end, collected)
        };
        let state_lost = !end.keeps_state || collected.is_past_disk_limit;
        let value_json = std::mem::take(&mut end.value_json);
        Ok(StepResult {
            result: self.executor.build_result(run_id, end, collected, &mut trace),
            value_json,
            state_lost,
            rolled_back: false,
        })
    }

    async fn run_code(
        &mut self,
        step: &Step,
        events: &Sender<Event>,
        messages: CallerMessages<'_>,
    ) -> Result<CodeEnd, RunError> {
        let executor = &mut self.executor;
        let monitor = match &mut self.monitor {
            Some(monitor) => {
                monitor.start_next_step(&executor.worker, executor.limits);
                monitor
            }
            not_started => {
                let mode = WorkerMode::Session { rich_values: &self.request.rich_values };
                not_started.insert(executor.configure_worker(mode, RunRequest::DEFAULT_SCRIPT_NAME, &[])?)
            }
        };
        executor.send_code(&CodeMessage {
            source: strip_bom(&step.code),
            path: executor.worker.jail.layout.script_path(&format!("step_{}.py", self.step_count)),
            tools: &step.tools,
            variables: Some(&step.variables),
        });
        let live_output = self.request.live_output.then_some(events);
        let stdout = OutputCapture::new(executor.limits.output_bytes);
        let event_loop = EventLoop::new(executor, monitor, stdout, live_output);
        let end = step_loop::run_step(event_loop, &mut self.tool_calls, events, messages).await;
        if let Some(events) = live_output {
            send_unsent_output(&end, events).await?;
        }
        Ok(end)
    }
}

/// The tools and variables that a step defines before its code runs.
fn defined_names(step: &Step) -> impl Iterator<Item = &String> {
    step.tools.iter().map(|tool| &tool.name).chain(step.variables.keys())
}
