//! Finds the strongest isolation that works on this host, by running code in a jail at each level.

use std::{collections::BTreeSet, sync::Arc};

use anvil_guest::Interpreter;
use anvil_inspector::Inspectors;
use anvil_jail::{Cgroups, HostDirs, JailUser, Step, StepError};
use anvil_policy::{Isolation, Profile};
use anvil_protocol::{Outcome, RejectedRung, RunRequest};
use nix::unistd::Uid;

use crate::{
    canaries::Canaries, error::RunError, execution::internal_run, settings::Settings, supervisor::Supervisor,
    workers::Host,
};

const STEP: &str = "probe the jail";
const OWN_PROC: &str = "/proc/self";

/// The parts of a `Host` that are the same at every isolation level.
pub struct HostParts {
    pub user: JailUser,
    pub interpreter: Arc<Interpreter>,
    pub cgroups: Option<Arc<Cgroups>>,
}

struct Findings {
    has_own_proc: bool,
}

/// Returns a supervisor for the first of `levels` that passes the probe, or why each one failed.
pub async fn first_working_isolation(
    levels: &[Isolation],
    parts: HostParts,
    profiles: &[Arc<Profile>],
    settings: Settings,
) -> Result<Supervisor, Vec<RejectedRung>> {
    let mut rejected = Vec::new();
    for &isolation in levels {
        let mut supervisor = Supervisor::new(host(isolation, &parts), profiles, settings);
        match probe(&supervisor).await {
            Ok(Findings { has_own_proc }) => {
                supervisor.rejected = rejected;
                supervisor.has_own_proc = has_own_proc;
                return Ok(supervisor);
            }
            Err(error) => {
                supervisor.drain().await;
                rejected.push(RejectedRung { isolation: isolation.to_string(), reason: error.to_string() });
            }
        }
    }
    Err(rejected)
}

fn host(isolation: Isolation, HostParts { user, interpreter, cgroups }: &HostParts) -> Host {
    let jail_user = if isolation.has_namespaces() { *user } else { user.able_to_reach(&interpreter.readable) };
    Host {
        isolation,
        user: jail_user,
        interpreter: interpreter.clone(),
        cgroups: cgroups.clone(),
        inspectors: Inspectors::new(*user).into(),
        host_dirs: HostDirs::new(jail_user),
        cleanup: Default::default(),
    }
}

/// Passes if the interpreter starts in a jail and the kernel refuses each way out. This also warms the daemon's pool.
async fn probe(supervisor: &Supervisor) -> Result<Findings, StepError> {
    let canaries = Canaries::new(&std::env::temp_dir()).step(STEP)?;
    let mut attempts = vec![
        ("write outside", canaries.vacant_path().attempt()),
        ("read outside", canaries.secret().step(STEP)?.attempt()),
    ];
    // A host with no loopback interface has nothing to connect to.
    let listener = canaries.listener().ok();
    attempts.extend(listener.as_ref().map(|listener| ("connect", listener.attempt())));
    attempts.push(("fork", "os.wait() if os.fork() else os._exit(0)".to_owned()));
    // The script prints the name of each attempt that raises no error. Opening /dev/null must work.
    let mut script = "import os, socket\nopen('/dev/null', 'w').close()\n".to_owned();
    script += &format!("if os.path.exists('{OWN_PROC}'): print('{OWN_PROC}', flush=True)\n");
    for (name, attempt) in &attempts {
        script += &format!("try: {attempt}; print('{name}', flush=True)\nexcept OSError: pass\n");
    }

    let pool = supervisor.pool(Uid::effective().as_raw(), RunRequest::DEFAULT_PROFILE).step(STEP)?;
    let end = internal_run::run(&pool, &script, &[]).await.map_err(|error| match error {
        RunError::Jail(failed_step) => failed_step,
        other => StepError::new(STEP, other),
    })?;
    let stdout = String::from_utf8_lossy(&end.stdout.kept);
    let printed: BTreeSet<_> = stdout.lines().collect();
    let escapes: Vec<_> = attempts.iter().map(|(name, _)| *name).filter(|name| printed.contains(name)).collect();
    if end.verdict.outcome != Outcome::Ok {
        Err(StepError::new(STEP, end.verdict.reason))
    } else if escapes.is_empty() || supervisor.isolation() == Isolation::RlimitOnly {
        Ok(Findings { has_own_proc: printed.contains(OWN_PROC) })
    } else {
        Err(StepError::new(STEP, format_args!("code in it could {}", escapes.join(", "))))
    }
}
