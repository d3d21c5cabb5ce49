//! Owns the templates, the pools of waiting workers, and each run from admission to result.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anvil_guest::Interpreter;
use anvil_inspector::{FileSource, Inspectors, check_diff_options};
use anvil_jail::{Cgroups, JailUser, StepError, Yard};
use anvil_policy::{BadInput, Caller, Fingerprint, Isolation, Profile, RelativePath, Rules, as_source};
use anvil_protocol::{
    CapabilityDecision, Diff, DiffOptions, LiveRun, RejectedRung, StatusResponse, Stream, ToolCall,
    mirrors::{CheckResult, RunSpec, StepResult},
};
use bytes::Bytes;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    execution::{
        log_record::{self, Record},
        precheck::Checker,
        result_builder::Trace,
    },
    queue::{Claim, Phase, Queue, Quota, Quotas},
    run::{Admission, Run, originals},
    session::Session,
    workers::{factory::WorkerFactory, pool::Pool},
};

/// How long a caller may leave a run waiting, for the next input or to take the next output.
pub const CALLER_PATIENCE: Duration = Duration::from_secs(30);
const CLEANUP_DEADLINE: Duration = Duration::from_secs(5);
const TRIM_PERIOD: Duration = Duration::from_secs(5);

pub struct Settings {
    pub quotas: Quotas,
    pub waiting_workers: usize,
    pub session_idle_limit: Duration,
}

/// What every jail of this daemon is made from.
pub struct Host {
    pub isolation: Isolation,
    pub user: JailUser,
    pub interpreter: Arc<Interpreter>,
    pub cgroups: Option<Arc<Cgroups>>,
    pub inspectors: Inspectors,
    pub yard: Arc<Yard>,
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
    #[error(
        "the profile '{profile}' needs at least the '{least}' isolation, and this daemon has '{isolation}'; see `anvil status`"
    )]
    TooWeak { profile: String, least: Isolation, isolation: Isolation },
    #[error("the queue is full, with {running} of your runs in progress and {queued} waiting; try again shortly")]
    QueueFull { running: u32, queued: u32 },
    #[error("no more sessions can be opened, and {0} are yours; close one, or raise max_sessions")]
    TooManySessions(u32),
    #[error("{0}")]
    Ended(String),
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
    pub host: Arc<Host>,
    /// Why each better isolation is not in use.
    pub rejected: Vec<RejectedRung>,
    stopping: CancellationToken,
    queue: Queue,
    loaded: Mutex<Loaded>,
}

/// What a reload replaces. Runs that have begun keep their own part of it.
struct Loaded {
    waiting_workers: usize,
    session_idle_limit: Duration,
    factories: BTreeMap<String, Arc<WorkerFactory>>,
    /// By caller and profile.
    pools: HashMap<(u32, String), Arc<Pool>>,
}

impl Loaded {
    fn new(host: &Arc<Host>, profiles: &[Arc<Profile>], settings: &Settings) -> Self {
        let factory =
            |profile: &Arc<Profile>| (profile.name.clone(), WorkerFactory::new(host.clone(), profile.clone()).into());
        let Settings { waiting_workers, session_idle_limit, .. } = *settings;
        Self {
            waiting_workers,
            session_idle_limit,
            factories: profiles.iter().map(factory).collect(),
            pools: HashMap::new(),
        }
    }

    fn factory(&mut self, name: &str) -> Result<Arc<WorkerFactory>, BadInput> {
        self.renew_if_stale(name);
        let known = || self.factories.keys().cloned().collect::<Vec<_>>().join(", ");
        self.factories
            .get(name)
            .cloned()
            .ok_or_else(|| BadInput::UnknownProfile { name: name.to_owned(), known: known() })
    }

    /// Replaces a profile's template and waiting workers, if the host's files have changed under them.
    fn renew_if_stale(&mut self, name: &str) {
        let Some(factory) = self.factories.get_mut(name) else { return };
        let Some(changed) = factory.host_files.changed() else { return };
        tracing::info!(profile = name, ?changed, "renewing the warm interpreter");
        *factory = WorkerFactory::new(factory.host.clone(), factory.profile.clone()).into();
        for (_, pool) in self.pools.iter_mut().filter(|((_, profile), _)| profile == name) {
            *pool = Pool::new(factory, self.waiting_workers).into();
        }
    }

    fn pool(&mut self, uid: u32, factory: &Arc<WorkerFactory>) -> Arc<Pool> {
        let pool = self.pools.entry((uid, factory.profile.name.clone()));
        pool.or_insert_with(|| Arc::new(Pool::new(factory, self.waiting_workers))).clone()
    }
}

impl Supervisor {
    pub fn new(host: Host, profiles: &[Arc<Profile>], settings: &Settings) -> Self {
        let (host, queue) = (Arc::new(host), Queue::new(settings.quotas));
        queue.follow_with(TRIM_PERIOD, anvil_jail::heap::give_back);
        let loaded = Loaded::new(&host, profiles, settings).into();
        Self { host, rejected: Vec::new(), stopping: CancellationToken::new(), queue, loaded }
    }

    /// Logs why each better isolation is not in use, and gives the one that is.
    pub fn announce(&self) -> Isolation {
        for RejectedRung { isolation, reason } in &self.rejected {
            tracing::warn!(isolation, reason, "this isolation does not work here");
        }
        self.host.isolation
    }

    pub fn reload(&self, profiles: &[Arc<Profile>], settings: &Settings) {
        *self.loaded() = Loaded::new(&self.host, profiles, settings);
        self.queue.set_quotas(settings.quotas);
    }

    /// Checks a request, waits for its turn and gives it a jail.
    pub async fn admit(&self, caller: &Caller, spec: RunSpec) -> Result<Run, RunError> {
        let (mut trace, checker) = (Trace::start(), self.checker(caller, &spec)?);
        let limits = checker.rules.profile.limits.resolve(&spec.limits)?;
        let claim = |run_id| Claim { uid: caller.uid, run_id, profile: spec.profile.clone() };
        let (slot, record) = if spec.rich_values.is_some() {
            (self.queue.open_session(claim(log_record::new_id()))?, Record::unlogged())
        } else {
            let mut record = Record::new(caller.uid, &spec.profile);
            let slot = self.queue.enter(claim(record.run_id.clone())).await;
            (record.note_failure(slot)?, record)
        };
        trace.finish("queue");
        Run::new(Admission { spec, limits, checker, trace, record, slot: Some(slot) }).await
    }

    pub async fn open_session(
        &self,
        caller: &Caller,
        is_output_live: bool,
        spec: RunSpec,
    ) -> Result<Session, RunError> {
        let run = self.admit(caller, spec).await?;
        Ok(Session::new(run, is_output_live, self.loaded().session_idle_limit, self.stopping.clone()))
    }

    pub async fn check(
        &self,
        caller: &Caller,
        spec: RunSpec,
        inputs: &[RelativePath],
    ) -> Result<CheckResult, RunError> {
        let checker = self.checker(caller, &spec)?;
        let _slot = self.queue.enter(Claim { uid: caller.uid, ..Claim::default() }).await?;
        Ok(checker.report(as_source(&spec.code), inputs).await?)
    }

    /// Each file is its name and its content.
    pub async fn diff(
        &self,
        caller: &Caller,
        files: [(&str, &[u8]); 2],
        options: &DiffOptions,
    ) -> Result<Diff, RunError> {
        check_diff_options(&DiffOptions { against: BTreeMap::new(), ..options.clone() }, [])?;
        files.iter().try_for_each(|(name, _)| RelativePath::new(name).map(drop))?;
        let _slot = self.queue.enter(Claim { uid: caller.uid, ..Claim::default() }).await?;
        let [old, new] = files.map(|(name, content)| {
            let mut fingerprint = Fingerprint::default();
            fingerprint.update(content);
            FileSource::new(name, fingerprint.finish(), move || Ok(content))
        });
        Ok(self.host.inspectors.differ(options, originals::ROOM_BYTES).compare_pair(&old, &new).await)
    }

    pub fn status(&self, caller: &Caller) -> StatusResponse {
        let (Host { isolation, user, interpreter, cgroups, .. }, quotas) = (&*self.host, self.queue.quotas());
        let count = |phase| self.queue.count(phase, caller.sees_only());
        let most =
            |quota: Quota| if caller.sees_only().is_some() { quota.per_user.min(quota.total) } else { quota.total };
        let pass = user.pass_name().map(|pass| {
            format!("jails hold {pass}, since uid {} cannot reach the interpreter without; one outside root's home needs none", user.uid)
        });
        let mut loaded = self.loaded();
        Vec::from_iter(loaded.factories.keys().cloned()).iter().for_each(|name| loaded.renew_if_stale(name));
        let running_version = loaded.factories.values().find_map(|factory| factory.python_version());
        let usable = loaded.factories.values().filter(|factory| factory.profile.callers.admits(caller));
        StatusResponse {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            isolation: isolation.to_string(),
            rejected: self.rejected.clone(),
            jail_uid: user.uid,
            jail_gid: user.gid,
            notices: isolation.notice().into_iter().chain(pass).collect(),
            python: interpreter.executable.display().to_string(),
            python_version: running_version.unwrap_or_else(|| interpreter.version.clone()),
            memory_backstop: cgroups.as_deref().map_or("none", Cgroups::name).to_owned(),
            memory_budget_bytes: quotas.memory_bytes,
            running: count(Phase::Running),
            queued: count(Phase::Queued),
            max_running: most(quotas.running),
            max_queued: most(quotas.queued),
            sessions: count(Phase::Session),
            max_sessions: most(quotas.sessions),
            profiles: usable.map(|factory| factory.status()).collect(),
        }
    }

    pub fn list(&self, caller: &Caller) -> Vec<LiveRun> {
        self.queue.list(caller.sees_only())
    }

    /// False if the caller can see no such run.
    pub fn cancel(&self, caller: &Caller, run_id: &str) -> bool {
        self.queue.cancel(run_id, caller.sees_only(), caller.uid)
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
        self.loaded().pools.clear();
        self.host.cleanup.close();
        // What is left by then ends with the daemon.
        let _ = tokio::time::timeout(CLEANUP_DEADLINE, self.host.cleanup.wait()).await;
    }

    fn checker(&self, caller: &Caller, spec: &RunSpec) -> Result<Checker, RunError> {
        spec.check()?;
        let mut loaded = self.loaded();
        let (factory, isolation) = (loaded.factory(&spec.profile)?, self.host.isolation);
        let (profile, least) = (&factory.profile, factory.profile.min_isolation);
        if !profile.callers.admits(caller) {
            return Err(RunError::NotListed { profile: spec.profile.clone(), uid: caller.uid });
        }
        if isolation > least {
            return Err(RunError::TooWeak { profile: spec.profile.clone(), least, isolation });
        }
        if spec.input_bytes > 0 {
            let disk_bytes = profile.limits.resolve(&spec.limits)?.disk_bytes;
            if spec.input_bytes > disk_bytes {
                return Err(BadInput::InputsTooLarge(disk_bytes).into());
            }
        }
        let rules = Rules::new(profile, isolation, &factory.roots, &spec.capabilities, &spec.skip)?.into();
        Ok(Checker { pool: loaded.pool(caller.uid, &factory), rules, uid: caller.uid })
    }

    pub fn pool(&self, uid: u32, profile: &str) -> Result<Arc<Pool>, BadInput> {
        let mut loaded = self.loaded();
        loaded.factory(profile).map(|factory| loaded.pool(uid, &factory))
    }

    fn loaded(&self) -> MutexGuard<'_, Loaded> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
