//! Untrusted source is parsed in a confined process, never in the daemon. This is the daemon's side.

mod helper;

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use helper::run_helper;
use tokio::{process::Child, time::timeout};

use crate::{
    jail::{Control, JailUser, Step, StepError, computation},
    policy::{Capability, MB, Refusal, Rule, Rules},
    precheck::{Policy, Report, Request},
};

const DEADLINE: Duration = Duration::from_secs(10);
const MAX_REPORT_BYTES: usize = 4 * MB as usize;
const MAX_IDLE_PER_CALLER: usize = 4;
/// After more source than this an inspector is replaced, which gives back the memory that it took.
const REUSABLE_AFTER_BYTES: usize = 128 * 1024;

struct Inspector {
    control: Control,
    _process: Child,
    /// The profile and the grants that it was last sent, and still holds.
    policy: Option<(String, [bool; 2])>,
}

/// Each check has an inspector to itself, and no inspector serves two uids.
pub struct Inspectors {
    user: JailUser,
    idle: Mutex<HashMap<u32, Vec<Inspector>>>,
}

impl Inspectors {
    pub fn new(user: JailUser) -> Self {
        Self { user, idle: Mutex::default() }
    }

    pub async fn precheck(&self, uid: u32, request: &Request, rules: &Rules) -> Result<Report, StepError> {
        let may_eval = rules.grants(Capability::Eval);
        let key = (rules.profile.name.clone(), [may_eval, rules.grants(Capability::Network)]);
        let mut inspector = loop {
            let waiting = self.idle().get_mut(&uid).and_then(Vec::pop);
            let is_fresh = waiting.is_none();
            let mut inspector = match waiting {
                Some(inspector) => inspector,
                None => self.start().await?,
            };
            let is_new = inspector.policy.replace(key.clone()).as_ref() != Some(&key);
            let policy =
                is_new.then(|| Policy { roots: (*rules.roots).clone(), imports: rules.imports.clone(), may_eval });
            match inspector.control.send(&(request, policy)).await {
                // Something killed it while it waited.
                Err(_) if !is_fresh => {}
                sent => break sent.map(|()| inspector).step("send the code to the inspector")?,
            }
        };
        let Ok(Ok(report)) = timeout(DEADLINE, inspector.control.receive()).await else {
            return Ok(Report { findings: vec![Refusal::new(Rule::Uncheckable, "the code")], ..Report::default() });
        };
        let mut idle = self.idle();
        let idle = idle.entry(uid).or_default();
        if idle.len() < MAX_IDLE_PER_CALLER && request.source.len() <= REUSABLE_AFTER_BYTES {
            idle.push(inspector);
        }
        Ok(report)
    }

    async fn start(&self) -> Result<Inspector, StepError> {
        const STEP: &str = "start the inspector";
        let (mut control, theirs) = Control::pair(MAX_REPORT_BYTES).step(STEP)?;
        let process = computation::spawn(helper::NAME, self.user, theirs)?;
        control.receive::<Result<(), StepError>>().await.step(STEP)??;
        Ok(Inspector { control, _process: process, policy: None })
    }

    fn idle(&self) -> MutexGuard<'_, HashMap<u32, Vec<Inspector>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
