//! Runs the model's code, and remembers which runs and sessions belong to this server.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use anvil_client::{Client, ClientError, Destination, Inputs, Job, Proposal, Session, StepReport, Store, StoredRun};
use anvil_protocol::RunRequest;
use rmcp::model::CallToolResult;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::{
    arguments::RunArguments,
    error::ToolError,
    report::{FinishedCall, tool_result},
};

struct OpenedSession {
    session: Session,
    /// The capabilities that were requested when it was opened.
    capabilities: Vec<String>,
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

    /// A request under the user's policy, which also asks for the model's `capabilities`.
    pub fn request(&self, code: &str, capabilities: &[String]) -> RunRequest {
        let capabilities = [&self.policy.capabilities, capabilities].concat();
        RunRequest { code: code.to_owned(), capabilities, ..self.policy.clone() }
    }

    pub async fn run(
        &self,
        call: &RunArguments,
        inputs: Inputs,
        cancel: &CancellationToken,
    ) -> Result<CallToolResult, ToolError> {
        let mut finished = match call.session.as_deref().filter(|name| !name.is_empty()) {
            Some(name) => self.run_in_session(name, call, &inputs, cancel).await?,
            None => self.run_once(call, &inputs, cancel).await?,
        };
        let comparison = finished.report.take_comparison();
        let result = &finished.report.result;
        self.own_run_ids.lock().await.insert(result.run_id.clone());
        let run = self.stored_run(&result.run_id).await.ok();
        let proposal = match &run {
            Some(run) => run.propose(comparison, &[]).await?,
            None => Proposal::from_comparison(comparison),
        };
        Ok(tool_result(&finished, &inputs, run.as_ref(), &proposal))
    }

    async fn run_once(
        &self,
        call: &RunArguments,
        inputs: &Inputs,
        cancel: &CancellationToken,
    ) -> Result<FinishedCall, ToolError> {
        let mut request = self.request(&call.code, &call.capabilities);
        if call.timeout_seconds.is_some() {
            request.limits.get_or_insert_default().timeout_seconds = call.timeout_seconds;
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
        let OpenedSession { session, capabilities } = match &mut *slot {
            Some(opened) => opened,
            None => slot.insert(self.open_session(&call.capabilities).await?),
        };
        if let Some(late) = call.capabilities.iter().find(|capability| !capabilities.contains(capability)) {
            return Err(
                format!("a session's capabilities are set by its first call; request '{late}' in a new one").into()
            );
        }
        Store::check_space()?;
        let unfinished_before = session.unfinished_count();
        let StepReport { report, value_json, state_lost } =
            match session.step(&call.code, inputs, call.timeout_seconds, cancel.cancelled()).await {
                Ok(step) => step,
                Err(error @ ClientError::StepRefused(_)) => return Err(error.into()),
                Err(error) => {
                    *slot = None;
                    return Err(format!("{error}; the session has ended, and its variables and files are gone").into());
                }
            };
        let needs_storing = report.has_changed_files() || session.unfinished_count() != unfinished_before;
        let mut finished = FinishedCall { value_json, is_session_lost: state_lost, ..FinishedCall::new(report) };
        let stored = if needs_storing { session.store(&mut finished.report).await } else { Ok(()) };
        if state_lost {
            *slot = None;
        }
        stored?;
        Ok(finished)
    }

    async fn open_session(&self, capabilities: &[String]) -> Result<OpenedSession, ClientError> {
        let request = self.request("", capabilities);
        let capabilities = request.capabilities.clone();
        Ok(OpenedSession { session: self.connect().await?.open_session(request).await?, capabilities })
    }

    pub async fn close(&self, name: &str) -> Result<(), ToolError> {
        self.sessions.lock().await.remove(name).map(drop).ok_or_else(|| format!("no session is named '{name}'").into())
    }

    /// Opens a stored run, provided that this server made it.
    pub async fn stored_run(&self, run_id: &str) -> Result<StoredRun, ToolError> {
        if !self.own_run_ids.lock().await.contains(run_id) {
            return Err(format!("'{run_id:.100}' is not a run_id that run_python gave").into());
        }
        Ok(Store::open()?.find(run_id)?)
    }
}
