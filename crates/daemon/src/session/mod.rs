//! A session: one jail that keeps its state from one step to the next.
//!
//! | Module | Job |
//! |---|---|
//! | `rollback` | Undoes a step, and returns to a mark |
//! | `saved_states`, `unrestorable` | Keeps the states that can be returned to, within their budgets |
//! | `forking`, `replay` | The two ways to get a state back: a frozen copy, and running steps again |
//! | `interpreter`, `step_loop`, `tool_calls` | Runs one step |
//! | `background`, `file_calls` | What goes on between steps |

mod background;
mod file_calls;
#[cfg_attr(not(target_os = "linux"), path = "no_forking.rs")]
mod forking;
mod interpreter;
mod replay;
mod rollback;
mod saved_states;
mod step_loop;
mod tool_calls;
mod unrestorable;

use std::{collections::BTreeMap, fmt::Display, future::pending, mem, time::Duration};

use anvil_policy::{
    BadInput, Limit, Limits, RelativePath, RequestedLimits, check_args, check_code, check_command, check_environment,
    check_stdin, strip_bom,
};
use anvil_precheck::History;
use anvil_protocol::{
    Command, File, OpenSession, Outcome, Rollback, SessionOpened, Step, StepRefused, StepResult, Tool,
    session_response::Event,
};
use futures_util::future::OptionFuture;
use tokio::{sync::mpsc::Sender, time::timeout};
use tokio_util::sync::CancellationToken;

pub use self::{
    file_calls::FileCall,
    step_loop::{CallerMessage, CallerMessages},
};
use self::{
    interpreter::{Interpreter, NumberedStep},
    rollback::describe_loss,
    saved_states::SavedStates,
    unrestorable::Unrestorable,
};
use crate::{
    error::RunError,
    execution::{CodeEnd, Collected, Executor, PastDiskLimit, Trace, capability_decisions, send, send_unsent_output},
    log_record::LogRecord,
    precheck::{self, PrecheckDecision},
    queue::Slot,
};

const MAX_TOOLS: usize = 10_000;
const MAX_NAME_BYTES: usize = 200;

/// Dropping it ends the jail.
pub struct Session {
    saved: SavedStates,
    interpreter: Interpreter,
    /// For a step that sets no timeout of its own.
    limits: Limits,
    /// What the precheck knows of the earlier steps, and what it knew at each mark.
    history: History,
    histories: BTreeMap<u32, History>,
    /// The tools that are bound before each step.
    tools: BTreeMap<String, Tool>,
    step_count: u64,
    has_state: bool,
    /// An input that could not be taken. The next step is refused with this error.
    input_error: Option<BadInput>,
    idle_limit: Duration,
    daemon_stopping: CancellationToken,
}

impl Session {
    pub fn new(
        request: OpenSession,
        executor: Executor,
        idle_limit: Duration,
        daemon_stopping: CancellationToken,
    ) -> Result<Self, RunError> {
        Ok(Self {
            saved: SavedStates::default(),
            limits: executor.limits,
            interpreter: Interpreter::start(request, executor)?,
            history: History::default(),
            histories: BTreeMap::new(),
            tools: BTreeMap::new(),
            step_count: 0,
            has_state: true,
            input_error: None,
            idle_limit,
            daemon_stopping,
        })
    }

    /// The first event of the stream.
    pub fn opened(&self) -> SessionOpened {
        let grant = &self.interpreter.executor.grant;
        let imports = grant.rules.imports.allowed_modules(&grant.pool.factory.host.interpreter.modules);
        let session_id = self.interpreter.executor.slot.as_ref().map(Slot::run_id).unwrap_or_default();
        SessionOpened { capabilities: capability_decisions(&grant.rules), imports, session_id }
    }

    /// False once the jail has ended for good.
    pub fn has_state(&self) -> bool {
        self.has_state
    }

    /// Saves the state that the next step may be rolled back to. This is done while the caller is thinking.
    pub async fn prepare(&mut self) {
        if !self.has_state {
            return;
        }
        self.saved.replace_resumed_copy(&mut self.interpreter).await;
        if self.rollback() != Rollback::Never {
            self.saved.save(&mut self.interpreter).await;
        }
    }

    /// Waits for the caller between steps.
    pub async fn idle<T>(&mut self, next_message: impl Future<Output = T>) -> Result<T, RunError> {
        let Self { interpreter, daemon_stopping, idle_limit, .. } = self;
        let stopped = OptionFuture::from(interpreter.executor.slot.as_ref().map(Slot::stopped));
        let expired = async {
            // Most sessions get their next message first, and are spared the setting of a timer.
            interpreter.monitor.ticks.tick().await;
            let at_rest = async {
                interpreter.wait_until_at_rest().await;
                pending::<()>().await;
            };
            timeout(*idle_limit, at_rest).await
        };
        tokio::select! {
            biased;
            _ = expired => Err(RunError::Expired(*idle_limit)),
            Some(error) = stopped => Err(error),
            message = daemon_stopping.run_until_cancelled(next_message) => message.ok_or(RunError::DaemonStopping),
        }
    }

    /// A bad input refuses the next step, but does not end the session.
    pub async fn add_input(&mut self, piece: &File) -> Result<(), RunError> {
        if self.input_error.is_some() {
            return Ok(());
        }
        self.saved.has_new_inputs = true;
        match self.interpreter.executor.add_input(piece).await {
            Err(RunError::BadInput(error)) => {
                self.interpreter.executor.workspace.discard_last_input();
                self.input_error = Some(error);
                Ok(())
            }
            added => added,
        }
    }

    /// Runs a step, and sends its result or its refusal.
    pub async fn step(
        &mut self,
        step: Step,
        events: &Sender<Event>,
        messages: CallerMessages<'_>,
    ) -> Result<(), RunError> {
        let files_taken = self.interpreter.executor.workspace.end_batch_of_inputs();
        let checked = self.check_step(&step).map_err(RunError::from);
        let limits = match checked.and_then(|limits| self.create_directories(&step.directories).map(|()| limits)) {
            Ok(limits) => limits,
            Err(RunError::BadInput(error)) => return self.refuse(error, files_taken, events).await,
            Err(error) => return Err(error),
        };
        self.step_count += 1;
        self.interpreter.executor.limits = limits;
        let step = NumberedStep { step, number: self.step_count, limits };
        let grant = &self.interpreter.executor.grant;
        let mut log = LogRecord::new(grant.uid, &grant.rules.profile.name);
        let result = self.check_and_run(step, &log.run_id, events, messages).await;
        let (result, value) = result.inspect_err(|error| log.note_error(error))?;
        log.note_result(&result.result);
        self.send_result(result, &value, events).await
    }

    fn rollback(&self) -> Rollback {
        self.interpreter.request.rollback()
    }

    async fn refuse(
        &mut self,
        reason: impl Display,
        files_taken: usize,
        events: &Sender<Event>,
    ) -> Result<(), RunError> {
        let refused = StepRefused { reason: reason.to_string(), files_taken: files_taken as u32, not_found: false };
        send(events, Event::Refused(refused)).await
    }

    /// `value` is the step's last value, as text.
    async fn send_result(
        &mut self,
        mut result: StepResult,
        value: &str,
        events: &Sender<Event>,
    ) -> Result<(), RunError> {
        self.interpreter.executor.add_model_text(&mut result.result, value, self.interpreter.request.for_model);
        self.has_state = !result.state_lost;
        send(events, Event::Result(result)).await?;
        // Lets the reply go out first.
        tokio::task::yield_now().await;
        self.prepare().await;
        Ok(())
    }

    /// Returns the step's limits.
    fn check_step(&mut self, step: &Step) -> Result<Limits, BadInput> {
        self.input_error.take().map_or(Ok(()), Err)?;
        match &step.command {
            None => check_code(&step.code)?,
            Some(_) if !step.code.is_empty() || defined_names(step).next().is_some() => {
                return Err(BadInput::CodeAndCommand);
            }
            Some(Command { argv, directory, env, stdin }) => {
                self.interpreter.executor.grant.rules.check_allows_commands()?;
                check_command(argv)
                    .and(check_environment(env, ""))
                    .and(check_args(std::slice::from_ref(directory)))
                    .and(check_stdin(stdin))?;
            }
        }
        if let Some(name) = defined_names(step).find(|name| name.is_empty() || name.len() > MAX_NAME_BYTES) {
            return Err(BadInput::InvalidName(name.clone()));
        }
        if self.interpreter.tool_calls.names.len() + step.tools.len() > MAX_TOOLS {
            return Err(BadInput::TooManyTools(MAX_TOOLS));
        }
        let mut requested = RequestedLimits::from(self.interpreter.request.limits.unwrap_or_default());
        requested.extend(step.timeout_seconds.map(|seconds| (Limit::TimeoutSeconds, seconds)));
        self.interpreter.executor.grant.rules.profile.limits.resolve(&requested)
    }

    fn create_directories(&mut self, names: &[String]) -> Result<(), RunError> {
        let executor = &mut self.interpreter.executor;
        for name in names {
            if executor.worker.jail.work_dir.check_exists(&RelativePath::new(name)?).is_err() {
                self.saved.has_new_inputs = true;
                executor.workspace.create_directory(name)?;
            }
        }
        Ok(())
    }

    /// Also returns the step's last value, as text.
    async fn check_and_run(
        &mut self,
        step: NumberedStep,
        run_id: &str,
        events: &Sender<Event>,
        messages: CallerMessages<'_>,
    ) -> Result<(StepResult, String), RunError> {
        let mut trace = Trace::start();
        defined_names(&step.step).for_each(|name| self.history.define(name));
        self.take_inputs().await;
        trace.finish("inputs");
        let (executor, source) = (&mut self.interpreter.executor, strip_bom(&step.step.code));
        let is_command = step.step.command.is_some();
        let prechecked = match is_command {
            true => Default::default(),
            false => precheck::before_running(executor, source, &self.history, &mut trace).await?,
        };
        if let PrecheckDecision::Blocked { reason } = prechecked.decision {
            let result = executor.build_result(run_id, CodeEnd::blocked(reason), Collected::default(), &mut trace);
            return Ok((StepResult { result, ..StepResult::default() }, String::new()));
        }
        let mut end = self.run_code(&step, events, messages).await?;
        trace.finish("run");
        let (outcome, value) = (end.verdict.outcome, mem::take(&mut end.shown.value_text));
        let mut reply = StepResult { value_json: mem::take(&mut end.value_json), ..StepResult::default() };

        let is_off = self.rollback() == Rollback::Never || self.interpreter.is_stopped();
        let before = (!is_off).then(|| self.saved.restorable(None));
        let can_undo = matches!(before, Some(Ok(_)));
        let should_undo = !end.keeps_state || (self.rollback() == Rollback::Failed && outcome != Outcome::Ok);
        let executor = &mut self.interpreter.executor;
        let collected = match (can_undo, should_undo) {
            (true, true) => Collected::default(),
            (true, false) => executor.collect_with(events, PastDiskLimit::CollectNothing).await?,
            (false, _) => executor.collect(events).await?,
        };
        trace.finish("collect");
        let is_killed = !end.keeps_state || collected.is_past_disk_limit;
        reply.result = executor.build_result(run_id, end, collected, &mut trace);

        match before {
            Some(Ok(state)) if is_killed || should_undo => {
                reply.rolled_back = self.roll_back(state, step.step, &mut reply.result).await;
                reply.state_lost = !reply.rolled_back;
                trace.finish("rollback");
                reply.result.trace.append(&mut trace.stages);
            }
            _ if is_killed => {
                reply.state_lost = true;
                reply.result.notices.insert(0, describe_loss(before.and_then(Result::err)));
            }
            _ => {
                if let Some(Err(why)) = before.filter(|_| should_undo) {
                    reply.result.notices.insert(0, format!("this step keeps its effects, because {why}"));
                }
                if is_command {
                    // All that lasts of a command is its files, so it is never replayed.
                    self.saved.has_new_inputs = true;
                } else {
                    self.history.advance(prechecked.history, outcome == Outcome::Ok);
                    self.keep(step, outcome);
                }
            }
        }
        Ok((reply, value))
    }

    async fn take_inputs(&mut self) {
        // Once any code has run, its threads may have changed the inputs.
        if self.step_count == 1 {
            self.interpreter.executor.workspace.stamp_large_inputs().await;
        }
        if self.saved.has_new_inputs && self.rollback() != Rollback::Never {
            self.saved.save_files(&mut self.interpreter).await;
        }
    }

    async fn run_code(
        &mut self,
        step: &NumberedStep,
        events: &Sender<Event>,
        messages: CallerMessages<'_>,
    ) -> Result<CodeEnd, RunError> {
        let Step { tools, variables, .. } = &step.step;
        self.interpreter.tool_calls.names.extend(tools.iter().map(|tool| tool.name.clone()));
        self.tools.extend(tools.iter().map(|tool| (tool.name.clone(), tool.clone())));
        self.tools.retain(|name, _| !variables.contains_key(name));
        let has_live_output = self.interpreter.request.live_output;
        let end = self.interpreter.run(step, events, has_live_output, messages).await;
        if has_live_output {
            send_unsent_output(&end, events).await?;
        }
        Ok(end)
    }

    fn keep(&mut self, step: NumberedStep, outcome: Outcome) {
        match self.rollback() {
            Rollback::Never => self.saved.current = Err(Unrestorable::NotRecorded),
            _ => self.saved.record(&mut self.interpreter, step, outcome),
        }
    }
}

/// The tools and variables that a step defines before its code runs.
fn defined_names(step: &Step) -> impl Iterator<Item = &String> {
    step.tools.iter().map(|tool| &tool.name).chain(step.variables.keys())
}
