//! The daemon's inspectors: a pool for the precheck, and a server that forks them for comparisons.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anvil_jail::{JailUser, StepError};
use anvil_policy::{Capability, Refusal, Roots, Rule, Rules};
use anvil_precheck::{PrecheckPolicy, PrecheckReport, PrecheckRequest};
use anvil_protocol::DiffOptions;
use tokio::time::timeout;

use crate::{
    Differ,
    child::CHECKER,
    differ_server::DifferServer,
    process::{InspectorProcess, KILLED},
};

const PRECHECK_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_IDLE_PER_UID: usize = 4;
/// An inspector that has parsed a larger source is not reused. Ending it frees the memory that the parse took.
const MAX_SOURCE_BYTES_FOR_REUSE: usize = 128 * 1024;

/// Runs the daemon's prechecks and comparisons. An inspector serves one check at a time, and only ever one uid.
pub struct Inspectors {
    user: JailUser,
    differ_server: Arc<DifferServer>,
    idle_by_uid: Mutex<HashMap<u32, Vec<PooledInspector>>>,
}

struct PooledInspector {
    process: InspectorProcess,
    /// The policy that the process was last sent. It keeps that policy, so an equal one is not sent again.
    policy: Option<PolicyKey>,
}

/// Identifies a precheck policy without comparing its contents.
struct PolicyKey {
    /// Compared by address. Each load of a profile allocates its own `Roots`.
    roots: Arc<Roots>,
    may_eval: bool,
    has_network: bool,
}

impl PartialEq for PolicyKey {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.roots, &other.roots)
            && self.may_eval == other.may_eval
            && self.has_network == other.has_network
    }
}

impl Inspectors {
    pub fn new(user: JailUser) -> Self {
        Self { user, differ_server: Arc::default(), idle_by_uid: Mutex::default() }
    }

    /// Checks source for the caller `uid`. Source that crashes the parser or takes too long is refused as uncheckable.
    pub async fn precheck(
        &self,
        uid: u32,
        request: &PrecheckRequest,
        rules: &Rules,
        roots: &Arc<Roots>,
    ) -> Result<PrecheckReport, StepError> {
        loop {
            let idle = self.idle_by_uid().get_mut(&uid).and_then(Vec::pop);
            let is_new = idle.is_none();
            let mut inspector = match idle {
                Some(inspector) => inspector,
                None => PooledInspector { process: InspectorProcess::start(CHECKER, self.user).await?, policy: None },
            };
            inspector.queue_check(request, rules, roots);
            match timeout(PRECHECK_TIMEOUT, inspector.process.control.receive()).await {
                Ok(Ok(report)) => {
                    if request.source.len() <= MAX_SOURCE_BYTES_FOR_REUSE {
                        self.return_to_pool(uid, inspector);
                    }
                    return Ok(report);
                }
                // A pooled inspector may have been killed while it was idle, so try again with another.
                Ok(Err(_)) if inspector.process.was_killed().await => {
                    if is_new {
                        return Err(StepError::new("check the code", KILLED));
                    }
                }
                _ => {
                    let findings = vec![Refusal::new(Rule::Uncheckable, "the code")];
                    return Ok(PrecheckReport { findings, ..PrecheckReport::default() });
                }
            }
        }
    }

    /// Like [`Differ::new`], but all such differs share one server.
    pub fn differ<'a>(&'a self, options: &'a DiffOptions, max_listed_bytes: usize) -> Differ<'a> {
        Differ::new(self.user, options, max_listed_bytes).with_server(self.differ_server.clone())
    }

    fn return_to_pool(&self, uid: u32, inspector: PooledInspector) {
        let mut idle_by_uid = self.idle_by_uid();
        let idle = idle_by_uid.entry(uid).or_default();
        if idle.len() < MAX_IDLE_PER_UID {
            idle.push(inspector);
        }
    }

    fn idle_by_uid(&self) -> MutexGuard<'_, HashMap<u32, Vec<PooledInspector>>> {
        self.idle_by_uid.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PooledInspector {
    /// Queues the request, with the policy if the process does not have it yet.
    fn queue_check(&mut self, request: &PrecheckRequest, rules: &Rules, roots: &Arc<Roots>) {
        let may_eval = rules.grants(Capability::Eval);
        let key = Some(PolicyKey { roots: roots.clone(), may_eval, has_network: rules.grants(Capability::Network) });
        let new_policy = (self.policy != key).then(|| PrecheckPolicy {
            roots: Roots::clone(roots),
            imports: rules.imports.clone(),
            may_eval,
            may_start_processes: rules.allows_processes,
        });
        self.policy = key;
        self.process.control.queue(&(request, new_policy));
    }
}
