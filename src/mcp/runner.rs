//! Runs the model's code, and remembers which runs and sessions belong to this server.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use anvil_client::{Client, ClientError, Destination, Inputs, Job, Proposal, Session, StepReport, Store, StoredRun};
use anvil_policy::Profile;
use anvil_protocol::{Command, Rollback, RunRequest};
use rmcp::model::CallToolResult;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio_util::sync::CancellationToken;

use super::{
    arguments::RunArguments,
    error::ToolError,
    figures::{Figures, Scaler},
    report::{FinishedCall, tool_result},
};

struct OpenedSession {
    session: Session,
    /// The request and the kind of rollback that it was opened with.
    request: RunRequest,
    rollback: Rollback,
}

impl OpenedSession {
    /// A later call may repeat what the first one set, but not change it.
    fn check(&self, call: &RunArguments) -> Result<(), ToolError> {
        let first = &self.request;
        if let Some(late) = call.capabilities.iter().find(|capability| !first.capabilities.contains(capability)) {
            return Err(
                format!("a session's capabilities are set by its first call; request '{late}' in a new one").into()
            );
        }
        let changes = [
            ("stdin", call.stdin.as_ref().is_some_and(|stdin| stdin.as_bytes() != first.stdin)),
            ("env", call.env.iter().any(|(name, value)| first.env.get(name) != Some(value))),
            ("seed", call.seed.is_some_and(|seed| first.seed != Some(seed.into()))),
            ("roll_back_errors", call.roll_back_errors && self.rollback != Rollback::Failed),
        ];
        match changes.iter().find(|(_, is_changed)| *is_changed) {
            Some((name, _)) => Err(format!("a session's {name} is set by its first call; use a new session").into()),
            None => Ok(()),
        }
    }
}

/// Empty until the session is opened, and after it is lost. The lock makes calls to one session take turns.
type SessionSlot = Arc<Mutex<Option<OpenedSession>>>;

pub struct Runner {
    socket: Option<PathBuf>,
    /// The profile, limits and capabilities that the user started the server with.
    policy: RunRequest,
    sessions: Mutex<HashMap<String, SessionSlot>>,
    /// The only runs that the model may see. The store also has the user's other runs, with files outside the roots.
    own_run_ids: Mutex<HashSet<String>>,
}

impl Runner {
    pub fn new(socket: Option<PathBuf>, policy: RunRequest) -> Self {
        Self { socket, policy, sessions: Mutex::default(), own_run_ids: Mutex::default() }
    }

    /// Each call makes its own connection, since the daemon exits when it is idle.
    pub async fn connect(&self) -> Result<Client, ClientError> {
        Client::find_or_start(self.socket.as_deref(), &|_| {}).await
    }

    /// Whether the user's profile allows processes. A daemon is started only if the profile's name does not tell.
    pub async fn allows_processes(&self) -> bool {
        let name = self.policy.profile.as_str();
        if Profile::WITHOUT_PROCESSES.contains(&name) {
            return false;
        }
        let asked = async { self.connect().await?.allows_processes(name).await };
        // If the daemon cannot be asked, the first call shows why.
        asked.await.unwrap_or(name == RunRequest::WORKBENCH_PROFILE)
    }

    /// A request under the user's policy, which also asks for the model's `capabilities`.
    pub fn request(&self, code: &str, capabilities: &[String]) -> RunRequest {
        let capabilities = [&self.policy.capabilities, capabilities].concat();
        RunRequest { code: code.to_owned(), capabilities, ..self.policy.clone() }
    }

    /// Like `request`, with the rest of the call's options.
    fn request_for(&self, call: &RunArguments) -> RunRequest {
        let mut request = self.request(&call.code, &call.capabilities);
        request.env.extend(call.env.clone());
        let (stdin, seed) = (call.stdin.clone().unwrap_or_default().into(), call.seed.map(u64::from).or(request.seed));
        RunRequest { stdin, seed, for_model: Some(Default::default()), inline_figures: true, ..request }
    }

    pub async fn run(
        &self,
        call: &RunArguments,
        inputs: Inputs,
        cancel: &CancellationToken,
    ) -> Result<CallToolResult, ToolError> {
        let finished = match call.session.as_deref().filter(|name| !name.is_empty()) {
            Some(name) => self.run_in_session(name, call, &inputs, cancel).await?,
            None => self.run_once(call, &inputs, cancel).await?,
        };
        self.describe(finished, &inputs).await
    }

    async fn describe(&self, mut finished: FinishedCall, inputs: &Inputs) -> Result<CallToolResult, ToolError> {
        let comparison = finished.report.take_comparison();
        let result = &finished.report.result;
        self.own_run_ids.lock().await.insert(result.run_id.clone());
        let run = self.stored_run(&result.run_id).await.ok();
        let proposal = match &run {
            Some(run) => run.propose(comparison, &[]).await?,
            None => Proposal::from_comparison(comparison),
        };
        let scaler = Scaler {
            socket: self.socket.as_deref(),
            profile: &self.policy.profile,
            output_directory: &result.output_directory,
        };
        let figures = match &run {
            Some(run) => scaler.figures(run, &finished.written).await,
            None => Figures::default(),
        };
        Ok(tool_result(&finished, inputs, run.as_ref(), &proposal, figures))
    }

    async fn run_once(
        &self,
        call: &RunArguments,
        inputs: &Inputs,
        cancel: &CancellationToken,
    ) -> Result<FinishedCall, ToolError> {
        let mut request = self.request_for(call);
        if call.timeout_seconds.is_some() {
            request.limits.get_or_insert_default().timeout_seconds = call.timeout_seconds;
        }
        if let Some(Command { argv, env, stdin, .. }) = call.command.clone() {
            request.env.extend(env);
            request = RunRequest { stdin, ..request.with_command(argv) };
        }
        let job = Job { request, inputs: inputs.clone(), destination: Destination::Store };
        Ok(FinishedCall::new(self.connect().await?.run(&job, async |_, _| {}, cancel.cancelled()).await?))
    }

    /// Runs a step, and stores the session as a run if the step changed what could be applied.
    async fn run_in_session(
        &self,
        name: &str,
        call: &RunArguments,
        inputs: &Inputs,
        cancel: &CancellationToken,
    ) -> Result<FinishedCall, ToolError> {
        let slot = self.sessions.lock().await.entry(name.to_owned()).or_default().clone();
        let mut slot = slot.lock().await;
        let opened = match &mut *slot {
            Some(opened) => opened,
            None => slot.insert(self.open_session(call).await?),
        };
        opened.check(call)?;
        Store::check_space()?;
        let unfinished_before = opened.session.unfinished_count();
        let step = match call.command.clone() {
            Some(command) => opened.session.exec(command, inputs, call.timeout_seconds, cancel.cancelled()).await,
            None => opened.session.step(&call.code, inputs, call.timeout_seconds, cancel.cancelled()).await,
        };
        let has_finished_files = opened.session.unfinished_count() != unfinished_before;
        finish_step(&mut slot, step, has_finished_files).await
    }

    async fn open_session(&self, call: &RunArguments) -> Result<OpenedSession, ClientError> {
        let request = self.request_for(call);
        let rollback = if call.roll_back_errors { Rollback::Failed } else { Rollback::Killed };
        let session = self.connect().await?.open_session(request.clone(), rollback).await?;
        Ok(OpenedSession { session, request, rollback })
    }

    pub async fn checkpoint(&self, name: &str) -> Result<u32, ToolError> {
        let mut slot = self.lock_session(name).await?;
        let marked = slot.as_mut().ok_or_else(|| no_session(name))?.session.checkpoint().await;
        marked.map_err(|error| end_unless_refused(&mut slot, error))
    }

    pub async fn restore(&self, name: &str, mark: u32) -> Result<CallToolResult, ToolError> {
        let mut slot = self.lock_session(name).await?;
        Store::check_space()?;
        let restored = slot.as_mut().ok_or_else(|| no_session(name))?.session.restore(mark).await;
        let finished = finish_step(&mut slot, restored, false).await?;
        // The model has already seen the figures that are back.
        self.describe(FinishedCall { written: Vec::new(), ..finished }, &Inputs::default()).await
    }

    async fn lock_session(&self, name: &str) -> Result<OwnedMutexGuard<Option<OpenedSession>>, ToolError> {
        let slot = self.sessions.lock().await.get(name).cloned().ok_or_else(|| no_session(name))?;
        Ok(slot.lock_owned().await)
    }

    pub async fn close(&self, name: &str) -> Result<(), ToolError> {
        self.sessions.lock().await.remove(name).map(drop).ok_or_else(|| no_session(name))
    }

    /// Opens a stored run, provided that this server made it.
    pub async fn stored_run(&self, run_id: &str) -> Result<StoredRun, ToolError> {
        if !self.own_run_ids.lock().await.contains(run_id) {
            return Err(format!("'{run_id:.100}' is not a run_id that this server gave").into());
        }
        Ok(Store::open()?.find(run_id)?)
    }
}

fn no_session(name: &str) -> ToolError {
    format!("no session is named '{name}'").into()
}

/// Stores the session as a run if the step changed its files, or if `has_other_changes`.
async fn finish_step(
    slot: &mut Option<OpenedSession>,
    step: Result<StepReport, ClientError>,
    has_other_changes: bool,
) -> Result<FinishedCall, ToolError> {
    let StepReport { report, state_lost } = step.map_err(|error| end_unless_refused(slot, error))?;
    let needs_storing = report.has_changed_files() || has_other_changes;
    let mut finished = FinishedCall { is_session_lost: state_lost, ..FinishedCall::new(report) };
    let ended = slot.take_if(|_| state_lost);
    if let Some(opened) = ended.as_ref().or(slot.as_ref()).filter(|_| needs_storing) {
        opened.session.store(&mut finished.report).await?;
    }
    Ok(finished)
}

fn end_unless_refused(slot: &mut Option<OpenedSession>, error: ClientError) -> ToolError {
    if matches!(error, ClientError::StepRefused(_)) {
        return error.into();
    }
    *slot = None;
    format!("{error}; the session has ended, and its variables and files are gone").into()
}
