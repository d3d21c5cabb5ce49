//! Checks each request against its profile, and gives it a turn and a worker.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anvil_guest::Interpreter;
use anvil_inspector::{FileSource, check_diff_options, check_selection};
use anvil_jail::Cgroups;
use anvil_policy::{
    BadInput, Caller, Capability, Isolation, Limits, Profile, RelativePath, Rules, check_environment, check_stdin,
    strip_bom,
};
use anvil_precheck::PrecheckReport;
use anvil_protocol::{
    CheckResult, Diff, DiffOptions, File, LiveRun, MergeReport, OpenSession, ProfileStatus, RejectedRung, RunRequest,
    StatusResponse, new_run_id,
};
use anvil_sheets::Selection;
use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use crate::{
    error::RunError,
    execution::{Executor, Grant, Trace},
    log_record::LogRecord,
    merging::merge_outputs,
    pools::{CallerPools, Pools, ScriptNeeds},
    precheck,
    queue::{Phase, Queue, Quota, Slot, SlotOwner},
    run::{MAX_LISTED_DIFF_BYTES, Run},
    session::Session,
    settings::Settings,
    workers::{Host, Pool, time_zone_to_set},
};

const CLEANUP_DEADLINE: Duration = Duration::from_secs(5);
const HEAP_TRIM_PERIOD: Duration = Duration::from_secs(5);

pub struct Supervisor {
    /// Why each stronger isolation level is not in use.
    pub rejected: Vec<RejectedRung>,
    /// Whether a jail gets a `/proc` of its own. The probe finds that out.
    pub has_own_proc: bool,
    /// As it was at the start. A reload changes only its interpreter, in the copy that the pools have.
    host: Arc<Host>,
    stopping: CancellationToken,
    queue: Queue,
    reloadable: Mutex<Reloadable>,
}

/// What a reload replaces. Runs and sessions that have begun keep their old pool.
struct Reloadable {
    pools: Pools,
    session_idle_limit: Duration,
}

impl Reloadable {
    fn new(host: &Arc<Host>, profiles: &[Arc<Profile>], settings: Settings) -> Self {
        Self { pools: Pools::new(host, profiles, settings), session_idle_limit: settings.session_idle_limit }
    }
}

impl Supervisor {
    pub fn new(host: Host, profiles: &[Arc<Profile>], settings: Settings) -> Self {
        let host = Arc::new(host);
        let queue = Queue::new(settings.quotas);
        queue.repeat_while_active(HEAP_TRIM_PERIOD, anvil_jail::heap::trim);
        let reloadable = Reloadable::new(&host, profiles, settings).into();
        Self { rejected: Vec::new(), has_own_proc: false, host, stopping: CancellationToken::new(), queue, reloadable }
    }

    pub fn isolation(&self) -> Isolation {
        self.host.isolation
    }

    pub fn reload(&self, interpreter: Arc<Interpreter>, profiles: &[Arc<Profile>], settings: Settings) {
        let host = Arc::new(Host { interpreter, ..Host::clone(&self.host) });
        *self.reloadable() = Reloadable::new(&host, profiles, settings);
        self.queue.set_quotas(settings.quotas);
    }

    /// Checks a request, waits for its turn, and gives it a worker.
    pub async fn start_run(&self, caller: &Caller, request: RunRequest) -> Result<Run, RunError> {
        let mut trace = Trace::start();
        let (grant, pools) = self.grant_for_run(caller, &request)?;
        let limits = resolve_limits(&grant, &request)?;
        let profile = grant.rules.profile.name.clone();
        let mut log = LogRecord::new(caller.uid, &profile);
        let owner = SlotOwner { uid: caller.uid, run_id: log.run_id.clone(), profile };
        let slot = self.queue.wait_for_turn(owner).await.inspect_err(|error| log.note_error(error))?;
        trace.finish("queue");
        let taken = take_worker(grant, &pools, &request, limits, slot).await;
        let (executor, first_check) = taken.inspect_err(|error| log.note_error(error))?;
        trace.finish("jail");
        Ok(Run::new(request, first_check, executor, trace, log))
    }

    pub async fn open_session(&self, caller: &Caller, request: OpenSession) -> Result<Session, RunError> {
        check_environment(&request.env, &request.time_zone)?;
        check_stdin(&request.stdin)?;
        let (grant, _) = self.grant(caller, &request.profile, &request.capabilities, &request.skip)?;
        let limits = grant.rules.profile.limits.resolve(&request.limits.unwrap_or_default().into())?;
        let owner = SlotOwner { uid: caller.uid, run_id: new_run_id(), profile: grant.rules.profile.name.clone() };
        let slot = self.queue.open_session(owner)?;
        let executor = Executor::new(grant, limits, Some(slot)).await?;
        Session::new(request, executor, self.reloadable().session_idle_limit, self.stopping.clone())
    }

    /// Returns `None` if the caller has no such session.
    pub fn exists_in_session(&self, caller: &Caller, session_id: &str, path: &str) -> Result<Option<bool>, RunError> {
        let path = RelativePath::new(path)?;
        let work_dir = self.queue.work_dir_of(session_id, caller.uid);
        Ok(work_dir.map(|work_dir| work_dir.upgrade().is_some_and(|work_dir| work_dir.check_exists(&path).is_ok())))
    }

    /// Prechecks code without running it. Only the names of the request's files are used.
    pub async fn check(&self, caller: &Caller, request: &RunRequest) -> Result<CheckResult, RunError> {
        let inputs = request.files.iter().map(|file| RelativePath::new(&file.path)).collect::<Result<Vec<_>, _>>()?;
        let (grant, _) = self.grant_for_run(caller, request)?;
        let _slot = self.wait_for_turn(caller).await?;
        Ok(precheck::check_only(&grant, strip_bom(&request.code), &inputs).await?)
    }

    /// `files` are the old file and the new one.
    pub async fn diff(&self, caller: &Caller, files: [&File; 2], options: DiffOptions) -> Result<Diff, RunError> {
        let options = DiffOptions { against: BTreeMap::new(), ..options };
        check_diff_options(&options, [])?;
        for file in files {
            RelativePath::new(&file.path)?;
        }
        let _slot = self.wait_for_turn(caller).await?;
        let [old, new] = files.map(|file| FileSource::of_bytes(&file.path, &file.content));
        Ok(self.host.inspectors.differ(&options, MAX_LISTED_DIFF_BYTES).compare_pair(&old, &new).await)
    }

    /// Waits for a place among the runs, for work that needs no jail.
    pub async fn wait_for_turn(&self, caller: &Caller) -> Result<Slot, RunError> {
        self.queue.wait_for_turn(SlotOwner::unlisted(caller.uid)).await
    }

    /// Merges two files, the original and the edited one, for a caller whose turn it is. Returns the diff, and the merged
    /// file if there is one.
    pub async fn merge(
        &self,
        caller: &Caller,
        files: [&File; 2],
        options: DiffOptions,
        selection: Selection,
    ) -> Result<(Diff, Option<Bytes>), RunError> {
        let options = DiffOptions { against: [(files[1].path.clone(), files[0].path.clone())].into(), ..options };
        check_diff_options(&options, [files[0].path.as_str()])?;
        for file in files {
            RelativePath::new(&file.path)?;
        }
        let [old, new] = files.map(|file| [FileSource::of_bytes(&file.path, &file.content)]);
        let differ = self.host.inspectors.differ(&options, MAX_LISTED_DIFF_BYTES);
        // A caller that may not use the default profile gets a merge without a baseline.
        let pool = self.grant(caller, "", &[], &[]).ok().map(|(grant, _)| grant.pool);
        let (mut comparison, mut merged) =
            merge_outputs(differ, pool.as_ref(), [&old, &new], "", selection.clone()).await;
        if comparison.diffs.iter().all(|diff| diff.error.is_empty()) {
            check_selection(&selection, &comparison.diffs)?;
        }
        let unpaired = || Diff { error: "the two are not files of the same kind".to_owned(), ..Diff::default() };
        let mut diff = comparison.diffs.pop().unwrap_or_else(unpaired);
        let reason = "only xlsx, xlsm, CSV and TSV files can be merged";
        diff.merge.get_or_insert_with(|| MergeReport { reason: reason.to_owned(), ..MergeReport::default() });
        Ok((diff, merged.pop().map(|(_, bytes)| bytes)))
    }

    /// An operator sees the counts and quotas of all callers. Any other caller sees its own.
    pub fn status(&self, caller: &Caller, is_brief: bool) -> StatusResponse {
        let Host { isolation, user, interpreter, cgroups, .. } = &*self.host;
        let (quotas, only_uid) = (self.queue.quotas(), caller.only_visible_uid());
        let count = |phase| self.queue.count(phase, only_uid);
        let max = |quota: Quota| if only_uid.is_some() { quota.per_user.min(quota.total) } else { quota.total };
        let capability_notice = user.dac_capability().map(|capability| {
            format!("jails hold {capability}, since uid {} cannot reach the interpreter without; one outside root's home needs none", user.uid)
        });
        let pools = &mut self.reloadable().pools;
        let factories = if is_brief { Vec::new() } else { pools.all_factories() };
        let running_version = factories.iter().find_map(|factories| factories.preloaded.python_version());
        let (mut usable, mut refusals) = (Vec::new(), Vec::new());
        for factories in factories.iter().filter(|factories| factories.preloaded.profile.callers.allows(caller)) {
            match self.check_can_serve(&factories.preloaded.profile) {
                Ok(()) => usable.push(factories),
                Err(refusal) => refusals.push(refusal.to_string()),
            }
        }
        StatusResponse {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            isolation: isolation.to_string(),
            rejected: self.rejected.clone(),
            jail_uid: user.uid,
            jail_gid: user.gid,
            notices: isolation.notice().into_iter().chain(capability_notice).chain(refusals).collect(),
            python: interpreter.executable.display().to_string(),
            python_version: running_version.unwrap_or_else(|| interpreter.version.clone()),
            memory_backstop: cgroups.as_deref().map_or("none", Cgroups::name).to_owned(),
            memory_budget_bytes: quotas.memory_bytes,
            running: count(Phase::Running),
            queued: count(Phase::Queued),
            max_running: max(quotas.running),
            max_queued: max(quotas.queued),
            sessions: count(Phase::Session),
            max_sessions: max(quotas.sessions),
            profiles: Vec::from_iter(usable.into_iter().map(|factories| ProfileStatus {
                allows_processes: factories.preloaded.profile.processes.allow,
                ..pools.status(caller.uid, factories)
            })),
        }
    }

    pub fn list(&self, caller: &Caller) -> Vec<LiveRun> {
        self.queue.list(caller.only_visible_uid())
    }

    /// Returns false if the caller can see no such run.
    pub fn cancel(&self, caller: &Caller, run_id: &str) -> bool {
        self.queue.cancel(run_id, caller.only_visible_uid(), caller.uid)
    }

    /// Returns once there has been no run and no session for `period`.
    pub async fn idle_for(&self, period: Duration) {
        self.queue.idle_for(period).await;
    }

    /// Admits no more runs, waits for the runs and steps in progress, and then ends the waiting workers.
    pub async fn drain(&self) {
        self.queue.close();
        self.stopping.cancel();
        self.queue.idle_for(Duration::ZERO).await;
        self.reloadable().pools.close();
        self.host.cleanup.close();
        // Any process that is left after the deadline ends when the daemon exits.
        let _ = tokio::time::timeout(CLEANUP_DEADLINE, self.host.cleanup.wait()).await;
    }

    pub fn pool(&self, uid: u32, profile: &str) -> Result<Arc<Pool>, BadInput> {
        let pools = &mut self.reloadable().pools;
        pools.factories(profile).map(|factories| pools.of_caller(uid, &factories).usual().clone())
    }

    fn grant_for_run(&self, caller: &Caller, request: &RunRequest) -> Result<(Grant, Arc<CallerPools>), RunError> {
        request.check()?;
        let (grant, pools) = self.grant(caller, &request.profile, &request.capabilities, &request.skip)?;
        if !request.command.is_empty() {
            grant.rules.check_allows_commands()?;
        }
        // A caller that announces the size of its inputs is refused before it uploads them.
        if request.input_bytes > 0 {
            let disk_bytes = resolve_limits(&grant, request)?.disk_bytes;
            if request.input_bytes > disk_bytes {
                return Err(BadInput::InputsTooLarge(disk_bytes).into());
            }
        }
        Ok((grant, pools))
    }

    /// Checks that the caller may use the profile at this daemon's isolation level, and decides the capabilities. The
    /// grant has the caller's usual pool.
    fn grant(
        &self,
        caller: &Caller,
        profile: &str,
        capabilities: &[String],
        skip: &[String],
    ) -> Result<(Grant, Arc<CallerPools>), RunError> {
        let pools = &mut self.reloadable().pools;
        let factories = pools.factories(if profile.is_empty() { RunRequest::DEFAULT_PROFILE } else { profile })?;
        let (profile, actual) = (&factories.preloaded.profile, self.host.isolation);
        if !profile.callers.allows(caller) {
            return Err(RunError::CallerNotListed { profile: profile.name.clone(), uid: caller.uid });
        }
        self.check_can_serve(profile)?;
        let rules = Rules::new(profile, actual, &factories.preloaded.roots, capabilities, skip)?.into();
        let pools = pools.of_caller(caller.uid, &factories);
        Ok((Grant { uid: caller.uid, rules, pool: pools.usual().clone() }, pools))
    }

    /// Checks that this host can enforce all that the profile asks for.
    fn check_can_serve(&self, profile: &Profile) -> Result<(), RunError> {
        let (needed, actual) = (profile.min_isolation, self.host.isolation);
        if actual.is_weaker_than(needed) {
            return Err(RunError::IsolationTooWeak { profile: profile.name.clone(), needed, actual });
        }
        match self.why_no_processes().filter(|_| profile.processes.allow) {
            Some(why) => Err(RunError::CannotHoldProcesses { profile: profile.name.clone(), why }),
            None => Ok(()),
        }
    }

    fn why_no_processes(&self) -> Option<&'static str> {
        if !self.host.isolation.has_namespaces() {
            Some(
                "without a pid namespace, one could escape the limits and outlive its run; `anvil status` lists each \
                 isolation level that the daemon tried and could not use",
            )
        } else if !self.has_own_proc {
            Some("its container masks parts of /proc, so there is no /proc in which to watch the jail's processes")
        } else {
            None
        }
    }

    fn reloadable(&self) -> MutexGuard<'_, Reloadable> {
        self.reloadable.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Takes a worker that suits the script's imports. The precheck finds those, and its report is returned too.
async fn take_worker(
    grant: Grant,
    pools: &CallerPools,
    request: &RunRequest,
    limits: Limits,
    slot: Slot,
) -> Result<(Executor, Option<PrecheckReport>), RunError> {
    let is_script = request.command.is_empty();
    let report = if is_script { precheck::before_inputs(&grant, strip_bom(&request.code)).await? } else { None };
    let mut pool = grant.pool.clone();
    if let Some(PrecheckReport { imports, .. }) = report.as_ref().filter(|report| report.findings.is_empty()) {
        let has_own_environment = !request.env.is_empty()
            || time_zone_to_set(&request.time_zone).is_some()
            || !grant.rules.profile.secrets.is_empty()
            || grant.rules.grants(Capability::Network);
        pool = pools.choose(ScriptNeeds { imports, has_own_environment, has_seed: request.seed.is_some() }).await;
    }
    let (worker, pool) = match pool.take().await {
        // A learned template is not started again if it dies.
        Err(_) if pool.factory.is_learned => (grant.pool.take().await?, grant.pool.clone()),
        taken => (taken?, pool),
    };
    Ok((Executor::with_worker(worker, Grant { pool, ..grant }, limits, Some(slot)).await?, report))
}

fn resolve_limits(grant: &Grant, request: &RunRequest) -> Result<Limits, BadInput> {
    grant.rules.profile.limits.resolve(&request.limits.unwrap_or_default().into())
}
