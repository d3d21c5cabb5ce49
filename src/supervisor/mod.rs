//! Owns the templates, the pools of waiting workers, and each run from admission to result.

mod account;
mod briefing;
mod calls;
mod check;
mod collect;
mod egress;
mod ending;
mod execution;
mod journal;
mod observer;
mod output;
mod pool;
mod queue;
mod record;
mod run;
mod session;
mod stacks;
mod template;
mod watch;
mod watchdog;
mod worker;
mod workspace;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    account::Trace, check::Checker, pool::Pool, queue::Queue, record::Record, run::Admission, template::Nursery,
};
pub use self::{run::Run, session::Session, watch::Word};
use crate::{
    inspector::Inspectors,
    jail::{self, Cgroups, JailUser, Step, StepError},
    policy::{
        BadInput, Caller, CapabilityDecision, CheckResult, DaemonStatus, Outcome, Profile, RelativePath, Rules,
        RunSpec, StepResult, Stream, ToolCall, as_source,
    },
    runtime::Interpreter,
};

/// How long a caller may leave a run waiting, for the next input or to take the next output.
pub const CALLER_PATIENCE: Duration = Duration::from_secs(30);
const CLEANUP_DEADLINE: Duration = Duration::from_secs(5);

pub struct Settings {
    pub max_running: u32,
    pub max_queued: u32,
    pub waiting_workers: usize,
    pub max_sessions: u32,
    pub session_idle_limit: Duration,
}

/// What every jail of this daemon is made from.
pub struct Host {
    pub user: JailUser,
    pub interpreter: Interpreter,
    pub cgroups: Option<Cgroups>,
    pub inspectors: Inspectors,
    /// Tasks that reap processes and remove cgroups.
    pub cleanup: TaskTracker,
}

/// What a run sends its caller ahead of the result, or a session at any time.
pub enum Event {
    Admitted {
        run_id: String,
    },
    Output(Stream, Bytes),
    /// A piece of an artifact. Only the first piece has the path.
    Piece(Option<RelativePath>, Bytes),
    Opened {
        capabilities: Vec<CapabilityDecision>,
        imports: Vec<String>,
    },
    ToolCall(ToolCall),
    Step(Box<StepResult>),
    Refused {
        problem: BadInput,
        files_taken: u32,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    BadInput(#[from] BadInput),
    #[error("the profile '{profile}' does not list uid {uid} among its callers")]
    NotListed { profile: String, uid: u32 },
    #[error("the queue is full, with {running} runs in progress and {queued} waiting; try again shortly")]
    QueueFull { running: u32, queued: u32 },
    #[error("{0} sessions are open, which is the most allowed; close one, or raise max_sessions")]
    TooManySessions(u32),
    #[error("the session expired after {} idle seconds", .0.as_secs())]
    Expired(Duration),
    #[error("the daemon is stopping")]
    Stopping,
    #[error("the caller went away, or kept the run waiting for {} s", CALLER_PATIENCE.as_secs())]
    CallerGone,
    #[error(transparent)]
    Jail(#[from] StepError),
}

pub struct Supervisor {
    host: Arc<Host>,
    waiting_workers: usize,
    session_idle_limit: Duration,
    stopping: CancellationToken,
    queue: Queue,
    nurseries: BTreeMap<String, Arc<Nursery>>,
    /// By caller and profile.
    pools: Mutex<HashMap<(u32, String), Arc<Pool>>>,
}

impl Supervisor {
    pub fn new(host: Host, profiles: Vec<Profile>, settings: &Settings) -> Self {
        let host = Arc::new(host);
        let nursery = |profile: Profile| (profile.name.clone(), Arc::new(Nursery::new(host.clone(), profile)));
        Self {
            nurseries: profiles.into_iter().map(nursery).collect(),
            host,
            waiting_workers: settings.waiting_workers,
            session_idle_limit: settings.session_idle_limit,
            stopping: CancellationToken::new(),
            queue: Queue::new(settings.max_running, settings.max_queued, settings.max_sessions),
            pools: Mutex::default(),
        }
    }

    /// Starts the interpreter in a jail and sees the kernel refuse a write outside it. This also warms `uid`'s pool.
    pub async fn probe(&self, uid: u32) -> Result<(), StepError> {
        const STEP: &str = "probe the jail";
        let spec = RunSpec::new("import os\ntry: os.mkdir('/probe')\nexcept OSError: pass\nelse: exit('wrote to /')");
        let result = run::errand(&self.pool(uid, self.nursery(&spec.profile).step(STEP)?), spec).await;
        let result = result.map_err(|error| match error {
            RunError::Jail(failed_step) => failed_step,
            other => StepError::new(STEP, other),
        })?;
        if result.outcome == Outcome::Ok { Ok(()) } else { Err(StepError::new(STEP, result.reason)) }
    }

    /// Checks a request, waits for its turn and gives it a jail.
    pub async fn admit(&self, caller: &Caller, spec: RunSpec) -> Result<Run, RunError> {
        let (mut trace, checker) = (Trace::start(), self.checker(caller, &spec)?);
        let limits = checker.rules.profile.limits.resolve(&spec.limits)?;
        let is_session = spec.rich_values.is_some();
        let slot = Some(if is_session { self.queue.open_session()? } else { self.queue.enter().await? });
        trace.finish("queue");
        let record = if is_session { Record::unlogged() } else { Record::new(caller.uid, &spec.profile) };
        Run::new(Admission { spec, limits, checker, trace, record, slot }).await
    }

    pub async fn open_session(
        &self,
        caller: &Caller,
        is_output_live: bool,
        spec: RunSpec,
    ) -> Result<Session, RunError> {
        let run = self.admit(caller, spec).await?;
        Ok(Session::new(run, is_output_live, self.session_idle_limit, self.stopping.clone()))
    }

    pub async fn check(
        &self,
        caller: &Caller,
        spec: RunSpec,
        inputs: &[RelativePath],
    ) -> Result<CheckResult, RunError> {
        let checker = self.checker(caller, &spec)?;
        let _slot = self.queue.enter().await?;
        Ok(checker.report(as_source(&spec.code), inputs).await?)
    }

    pub fn status(&self, caller: &Caller) -> DaemonStatus {
        let usable = self.nurseries.values().filter(|nursery| nursery.profile.callers.admits(caller));
        let (running, queued) = self.queue.load();
        DaemonStatus {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            isolation: jail::RUNG.to_owned(),
            python: self.host.interpreter.executable.display().to_string(),
            python_version: self.host.interpreter.version.clone(),
            memory_backstop: self.host.cgroups.as_ref().map_or("none", Cgroups::name).to_owned(),
            running,
            queued,
            max_running: self.queue.max_running,
            max_queued: self.queue.max_queued,
            sessions: self.queue.sessions(),
            max_sessions: self.queue.max_sessions,
            profiles: usable.map(|nursery| nursery.status()).collect(),
        }
    }

    /// Returns once there has been no run and no session for `period`.
    pub async fn idle_for(&self, period: Duration) {
        self.queue.idle_for(period).await;
    }

    /// Admits no more runs, lets those admitted and the steps in progress finish, and takes the waiting workers down.
    pub async fn drain(&self) {
        self.queue.close();
        self.stopping.cancel();
        self.queue.idle_for(Duration::ZERO).await;
        self.pools.lock().unwrap_or_else(PoisonError::into_inner).clear();
        self.host.cleanup.close();
        // What is left by then ends with the daemon.
        let _ = tokio::time::timeout(CLEANUP_DEADLINE, self.host.cleanup.wait()).await;
    }

    fn checker(&self, caller: &Caller, spec: &RunSpec) -> Result<Checker, RunError> {
        spec.check()?;
        let nursery = self.nursery(&spec.profile)?;
        if !nursery.profile.callers.admits(caller) {
            return Err(RunError::NotListed { profile: spec.profile.clone(), uid: caller.uid });
        }
        let rules = Rules::new(&nursery.profile, &nursery.roots, spec)?.into();
        Ok(Checker { pool: self.pool(caller.uid, nursery), rules, uid: caller.uid })
    }

    fn nursery(&self, name: &str) -> Result<&Arc<Nursery>, BadInput> {
        let known = || self.nurseries.keys().cloned().collect::<Vec<_>>().join(", ");
        self.nurseries.get(name).ok_or_else(|| BadInput::UnknownProfile { name: name.to_owned(), known: known() })
    }

    fn pool(&self, uid: u32, nursery: &Arc<Nursery>) -> Arc<Pool> {
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        let pool = pools.entry((uid, nursery.profile.name.clone()));
        pool.or_insert_with(|| Arc::new(Pool::new(nursery, self.waiting_workers))).clone()
    }
}
