//! Runs a model's code, and remembers which runs and sessions are this server's.

use std::{
    collections::{HashMap, HashSet},
    mem,
    path::PathBuf,
    sync::Arc,
};

use anvil_client::{Client, ClientError, Destination, Inputs, Job, Proposal, Session, Store, StoredRun};
use anvil_policy::Limit;
use anvil_protocol::{
    DiffOptions,
    mirrors::{RunResult, RunSpec, StepResult},
};
use rmcp::model::CallToolResult;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::{
    Problem, Run,
    report::{Finished, report},
};

/// Empty until it is opened, and after it is lost. It has the capabilities that were requested for it.
type Slot = Arc<Mutex<Option<(Session, Vec<String>)>>>;

pub struct Runner {
    socket: Option<PathBuf>,
    /// The policy that the user started the server with.
    spec: RunSpec,
    sessions: Mutex<HashMap<String, Slot>>,
    /// The store also holds the user's other runs, of files outside the roots.
    own_runs: Mutex<HashSet<String>>,
}

impl Runner {
    pub fn new(socket: Option<PathBuf>, spec: RunSpec) -> Self {
        Self { socket, spec, sessions: Mutex::default(), own_runs: Mutex::default() }
    }

    /// For each call, since the daemon exits when it is idle.
    pub async fn connect(&self) -> Result<Client, ClientError> {
        Client::find_or_start(self.socket.as_deref(), &|_| {}).await
    }

    pub fn spec(&self, code: &str, capabilities: &[String]) -> RunSpec {
        let capabilities = [&self.spec.capabilities, capabilities].concat();
        RunSpec { code: code.to_owned(), capabilities, ..self.spec.clone() }
    }

    pub async fn run(&self, call: &Run, inputs: Inputs, cancel: &CancellationToken) -> Result<CallToolResult, Problem> {
        let mut finished = match call.session.as_deref().filter(|name| !name.is_empty()) {
            Some(name) => self.step(name, call, &inputs, cancel).await?,
            None => {
                let mut spec =
                    RunSpec { diff: Some(DiffOptions::default()), ..self.spec(&call.code, &call.capabilities) };
                spec.limits.extend(call.timeout_seconds.map(|seconds| (Limit::TimeoutSeconds, seconds)));
                let job = Job { spec, inputs: inputs.clone(), destination: Destination::Store };
                finished(self.connect().await?.run(&job, async |_, _| {}, cancel.cancelled()).await?)
            }
        };
        self.own_runs.lock().await.insert(finished.result.run_id.clone());
        let (run, diffs) = (self.stored(&finished.result.run_id).await.ok(), mem::take(&mut finished.result.diffs));
        let proposal = match &run {
            Some(run) => run.propose(diffs, &[]).await?,
            None => Proposal::of_diffs(diffs),
        };
        Ok(report(&finished, &inputs, run.as_ref(), &proposal))
    }

    async fn step(
        &self,
        name: &str,
        call: &Run,
        inputs: &Inputs,
        cancel: &CancellationToken,
    ) -> Result<Finished, Problem> {
        let slot = self.sessions.lock().await.entry(name.to_owned()).or_default().clone();
        let mut slot = slot.lock().await;
        let (session, requested) = match &mut *slot {
            Some(open) => open,
            None => {
                let spec = self.spec("", &call.capabilities);
                slot.insert((self.connect().await?.open_session(spec.clone()).await?, spec.capabilities))
            }
        };
        if let Some(late) = call.capabilities.iter().find(|capability| !requested.contains(capability)) {
            return Err(
                format!("a session's capabilities are set by its first call; request '{late}' in a new one").into()
            );
        }
        Store::check_room()?;
        let unfinished_count = session.unfinished_count();
        let StepResult { result, value_json, state_lost } =
            match session.step(&call.code, inputs, call.timeout_seconds, cancel.cancelled()).await {
                Ok(step) => step,
                Err(error @ ClientError::StepRefused(_)) => return Err(error.into()),
                Err(error) => {
                    *slot = None;
                    return Err(format!("{error}; the session has ended, and its variables and files are gone").into());
                }
            };
        let mut finished = Finished { value_json, is_session_lost: state_lost, ..finished(result) };
        let has_changed_files = !(finished.written.is_empty() && finished.result.deleted.is_empty())
            || session.unfinished_count() != unfinished_count;
        let kept = if has_changed_files { session.keep(&mut finished.result).await } else { Ok(()) };
        slot.take_if(|_| state_lost);
        Ok(kept.map(|()| finished)?)
    }

    pub async fn close(&self, name: &str) -> Result<(), Problem> {
        self.sessions.lock().await.remove(name).map(drop).ok_or_else(|| format!("no session is named '{name}'").into())
    }

    pub async fn stored(&self, run_id: &str) -> Result<StoredRun, Problem> {
        if !self.own_runs.lock().await.contains(run_id) {
            return Err(format!("'{run_id:.100}' is not a run_id that run_python gave").into());
        }
        Ok(Store::open()?.find(run_id)?)
    }
}

fn finished(result: RunResult) -> Finished {
    let written = result.artifacts.iter().map(|artifact| artifact.path.clone()).collect();
    Finished { result, written, value_json: String::new(), is_session_lost: false }
}
