//! A jail that keeps its state from one step to the next.

pub mod tool_calls;

use std::{pin::pin, time::Duration};

use anvil_policy::{BadInput, Limit, Limits};
use anvil_protocol::{CapabilityDecision, mirrors::StepSpec};
use futures_util::future::OptionFuture;
use tokio::{sync::mpsc::Sender, time::timeout};
use tokio_util::sync::CancellationToken;

use self::tool_calls::Calls;
use crate::{
    execution::{event_loop::Words, log_record::Record, result_builder::Trace},
    queue::Ticket,
    run::{Run, Turn, send},
    supervisor::{Event, RunError},
    workers::run_config::Code,
};

const MAX_TOOLS: usize = 10_000;

/// Dropping it ends the jail.
pub struct Session {
    run: Run,
    calls: Calls,
    is_output_live: bool,
    idle_limit: Duration,
    stopping: CancellationToken,
    steps: u64,
    /// Why an input for the next step could not be taken.
    bad_input: Option<BadInput>,
}

impl Session {
    pub(crate) fn new(mut run: Run, is_output_live: bool, idle_limit: Duration, stopping: CancellationToken) -> Self {
        run.worker.control.allow_values();
        Self { run, calls: Calls::default(), is_output_live, idle_limit, stopping, steps: 0, bad_input: None }
    }

    pub fn capabilities(&self) -> Vec<CapabilityDecision> {
        crate::execution::result_builder::capability_decisions(&self.run.checker.rules)
    }

    pub fn imports(&self) -> Vec<String> {
        let checker = &self.run.checker;
        checker.rules.imports.allowed_among(&checker.pool.factory.host.interpreter.modules)
    }

    /// Waits for the caller between steps. Nothing watches the jail then, so at the watchdog's next tick it is frozen.
    pub async fn idle<T>(&mut self, next: impl Future<Output = T>) -> Result<T, RunError> {
        let (ticket, stopping) = (self.run.ticket(), self.stopping.clone());
        let mut next = pin!(async {
            tokio::select! {
                biased;
                Some(ended) = OptionFuture::from(ticket.as_ref().map(Ticket::stopped)) => Err(ended),
                arrived = stopping.run_until_cancelled(next) => arrived.ok_or(RunError::Stopping),
            }
        });
        if let Some(watchdog) = &mut self.run.watchdog {
            tokio::select! {
                biased;
                _ = watchdog.ticks.tick() => self.run.worker.set_paused(true),
                arrived = &mut next => return arrived,
            }
        }
        timeout(self.idle_limit, next).await.map_err(|_| RunError::Expired(self.idle_limit))?
    }

    /// Bad input is held against the next step, and costs the session nothing.
    pub async fn add_input(&mut self, path: Option<&str>, content: &[u8]) -> Result<(), RunError> {
        if self.bad_input.is_none() {
            match self.run.add_input(path, content).await {
                Err(RunError::BadInput(problem)) => {
                    self.run.workspace.discard_last_input();
                    self.bad_input = Some(problem);
                }
                added => added?,
            }
        }
        Ok(())
    }

    /// Ends with an event for its result or its refusal. False once the state has been lost.
    pub async fn step(&mut self, spec: StepSpec, events: &Sender<Event>, words: Words<'_>) -> Result<bool, RunError> {
        let files_taken = self.run.workspace.close_inputs() as u32;
        let limits = match self.admit(&spec) {
            Ok(limits) => limits,
            Err(problem) => {
                return send(events, Event::Refused { problem, files_taken }).await.map(|()| true);
            }
        };
        self.steps += 1;
        let (run, name) = (&mut self.run, format!("step_{}.py", self.steps));
        (run.trace, run.record) = (Trace::start(), Record::new(run.checker.uid, &run.spec.profile));
        spec.names().for_each(|name| run.history.define(name));
        self.calls.names.extend(spec.tools.iter().map(|tool| tool.name.clone()));
        let code = Code {
            tools: &spec.tools,
            variables: Some(&spec.variables),
            ..Code::new(&spec.code, run.worker.jail.layout.script(&name))
        };
        let turn =
            Turn { code, limits, calls: Some(&mut self.calls), is_output_live: self.is_output_live, events, words };
        let step = run.take_turn(turn).await?;
        let goes_on = !step.state_lost;
        send(events, Event::Step(step.into())).await?;
        // The reply goes out before the record is written.
        tokio::task::yield_now().await;
        run.record = Record::unlogged();
        Ok(goes_on)
    }

    fn admit(&mut self, spec: &StepSpec) -> Result<Limits, BadInput> {
        self.bad_input.take().map_or(Ok(()), Err)?;
        spec.check()?;
        if self.calls.names.len() + spec.tools.len() > MAX_TOOLS {
            return Err(BadInput::TooManyTools(MAX_TOOLS));
        }
        let mut requested = self.run.spec.limits.clone();
        requested.extend(spec.timeout_seconds.map(|seconds| (Limit::TimeoutSeconds, seconds)));
        self.run.checker.rules.profile.limits.resolve(&requested)
    }
}
