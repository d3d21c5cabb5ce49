//! Untrusted source and workbooks are parsed in a confined process. This is the side that asks.

mod diffs;
mod helper;
mod spare;

use std::{
    collections::HashMap,
    os::unix::process::ExitStatusExt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anvil_jail::{Control, JailUser, Step, StepError, computation};
use anvil_policy::{Capability, MB, Refusal, Roots, Rule, Rules};
use anvil_precheck::{PrecheckPolicy, PrecheckReport, PrecheckRequest};
use anvil_protocol::mirrors::DiffOptions;
use tokio::{process::Child, time::timeout};

use self::spare::Spare;

pub use diffs::{Differ, Subject, preview};
pub use helper::run_helper;

const DEADLINE: Duration = Duration::from_secs(10);
const EXIT_DEADLINE: Duration = Duration::from_secs(2);
const KILLED: &str = "the inspector was ended by SIGKILL";
const MAX_REPORT_BYTES: usize = 4 * MB as usize;
const MAX_IDLE_PER_CALLER: usize = 4;
/// After more source than this an inspector is replaced, which gives back the memory that it took.
const REUSABLE_AFTER_BYTES: usize = 128 * 1024;

struct Inspector {
    control: Control,
    process: Child,
    /// The roots, which stand for one loading of one profile, and the grants that it was last sent, and still holds.
    policy: Option<(Arc<Roots>, [bool; 2])>,
}

/// Each check has an inspector to itself, and no inspector serves two uids.
pub struct Inspectors {
    user: JailUser,
    spare_differ: Spare,
    idle: Mutex<HashMap<u32, Vec<Inspector>>>,
}

impl Inspectors {
    pub fn new(user: JailUser) -> Self {
        Self { user, spare_differ: Spare::default(), idle: Mutex::default() }
    }

    pub async fn precheck(
        &self,
        uid: u32,
        request: &PrecheckRequest,
        rules: &Rules,
        roots: &Arc<Roots>,
    ) -> Result<PrecheckReport, StepError> {
        let may_eval = rules.grants(Capability::Eval);
        let grants = [may_eval, rules.grants(Capability::Network)];
        let (inspector, report) = loop {
            let waiting = self.idle().get_mut(&uid).and_then(Vec::pop);
            let is_fresh = waiting.is_none();
            let mut inspector = match waiting {
                Some(inspector) => inspector,
                None => {
                    let (control, process) = start(helper::CHECKER, self.user).await?;
                    Inspector { control, process, policy: None }
                }
            };
            let held = inspector.policy.replace((roots.clone(), grants));
            let is_new = !held.is_some_and(|held| Arc::ptr_eq(&held.0, roots) && held.1 == grants);
            let policy =
                is_new.then(|| PrecheckPolicy { roots: Roots::clone(roots), imports: rules.imports.clone(), may_eval });
            inspector.control.queue(&(request, policy));
            match timeout(DEADLINE, inspector.control.receive()).await {
                Ok(Ok(report)) => break (inspector, report),
                Ok(Err(_)) if was_killed(&mut inspector.process).await => {
                    if is_fresh {
                        return Err(StepError::new("check the code", KILLED));
                    }
                }
                _ => {
                    let findings = vec![Refusal::new(Rule::Uncheckable, "the code")];
                    return Ok(PrecheckReport { findings, ..PrecheckReport::default() });
                }
            }
        };
        let mut idle = self.idle();
        let idle = idle.entry(uid).or_default();
        if idle.len() < MAX_IDLE_PER_CALLER && request.source.len() <= REUSABLE_AFTER_BYTES {
            idle.push(inspector);
        }
        Ok(report)
    }

    pub fn differ<'a>(&'a self, options: &'a DiffOptions, room_bytes: usize) -> Differ<'a> {
        Differ::new(self.user, options, room_bytes).with_spare(&self.spare_differ)
    }

    fn idle(&self) -> MutexGuard<'_, HashMap<u32, Vec<Inspector>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn start(name: &str, user: JailUser) -> Result<(Control, Child), StepError> {
    const STEP: &str = "start the inspector";
    let (mut control, theirs) = Control::pair(MAX_REPORT_BYTES).step(STEP)?;
    let process = computation::spawn(name, user, theirs)?;
    control.receive::<Result<(), StepError>>().await.step(STEP)??;
    Ok((control, process))
}

/// For an inspector that gave no answer: whether something outside is to blame, and not what it was reading.
async fn was_killed(process: &mut Child) -> bool {
    matches!(timeout(EXIT_DEADLINE, process.wait()).await, Ok(Ok(status)) if status.signal() == Some(libc::SIGKILL))
}
