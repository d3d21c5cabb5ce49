//! Finds the best isolation that works here, by trying each.

use std::{
    fs::{self, Permissions},
    net::{Ipv4Addr, TcpListener},
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::Arc,
};

use anvil_guest::Interpreter;
use anvil_inspector::Inspectors;
use anvil_jail::{Cgroups, JailUser, Step, StepError, Yard};
use anvil_policy::{Isolation, Profile};
use anvil_protocol::{Outcome, RejectedRung, mirrors::RunSpec};
use nix::unistd::Uid;

use crate::{
    run,
    supervisor::{Host, RunError, Settings, Supervisor},
};

const STEP: &str = "probe the jail";
/// Its arguments are a directory that the jails' account could use if it were not jailed, and a port.
const PROBE: &str = r#"
import os, socket, sys
attempts = {
    "write outside": lambda: open(sys.argv[1] + "/written", "w").close(),
    "read outside": lambda: open(sys.argv[1] + "/secret").close(),
    "connect": lambda: socket.create_connection(("127.0.0.1", int(sys.argv[2]))).close(),
    "fork": lambda: os.wait() if os.fork() else os._exit(0),
}
open("/dev/null", "w").close()
for name, attempt in attempts.items():
    try: attempt()
    except OSError: continue
    print(name)
"#;

pub struct Parts {
    pub user: JailUser,
    pub interpreter: Arc<Interpreter>,
    pub cgroups: Option<Arc<Cgroups>>,
}

/// A supervisor on the first of `levels` that passes the probe, or why each failed.
pub async fn climb(
    levels: &[Isolation],
    parts: Parts,
    profiles: &[Arc<Profile>],
    settings: &Settings,
) -> Result<Supervisor, Vec<RejectedRung>> {
    let mut rejected = Vec::new();
    for &isolation in levels {
        match try_isolation(isolation, &parts, profiles, settings).await {
            Ok(mut supervisor) => {
                supervisor.rejected = rejected;
                return Ok(supervisor);
            }
            Err(error) => rejected.push(RejectedRung { isolation: isolation.to_string(), reason: error.to_string() }),
        }
    }
    Err(rejected)
}

async fn try_isolation(
    isolation: Isolation,
    parts: &Parts,
    profiles: &[Arc<Profile>],
    settings: &Settings,
) -> Result<Supervisor, StepError> {
    let (interpreter, cgroups, inspectors) =
        (parts.interpreter.clone(), parts.cgroups.clone(), Inspectors::new(parts.user));
    let user = if isolation.has_namespaces() { parts.user } else { parts.user.reaching(&interpreter.readable) };
    let host =
        Host { isolation, user, interpreter, cgroups, inspectors, yard: Yard::new(user), cleanup: Default::default() };
    let supervisor = Supervisor::new(host, profiles, settings);
    let probed = probe(&supervisor).await;
    if probed.is_err() {
        supervisor.drain().await;
    }
    probed.map(|()| supervisor)
}

/// Starts the interpreter in a jail, and sees the kernel refuse each way out. This also warms the daemon's own pool.
async fn probe(supervisor: &Supervisor) -> Result<(), StepError> {
    let (canaries, listener) = (tempfile::tempdir().step(STEP)?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).ok());
    let open_up = |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode));
    let secret = canaries.path().join("secret");
    fs::write(&secret, "")
        .and_then(|()| open_up(&secret, 0o644))
        .and_then(|()| open_up(canaries.path(), 0o1777))
        .step(STEP)?;
    // With no loopback interface there is nothing to connect to, and nothing listens on port 0.
    let port = listener.as_ref().and_then(|listener| listener.local_addr().ok()).map_or(0, |address| address.port());
    let spec = RunSpec { args: vec![canaries.path().display().to_string(), port.to_string()], ..RunSpec::new(PROBE) };
    let pool = supervisor.pool(Uid::effective().as_raw(), &spec.profile).step(STEP)?;
    let result = run::errand(&pool, spec).await.map_err(|error| match error {
        RunError::Jail(failed_step) => failed_step,
        other => StepError::new(STEP, other),
    })?;
    let escapes = String::from_utf8_lossy(&result.stdout).lines().collect::<Vec<_>>().join(", ");
    if result.outcome != Outcome::Ok {
        Err(StepError::new(STEP, result.reason))
    } else if escapes.is_empty() || supervisor.host.isolation == Isolation::RlimitOnly {
        Ok(())
    } else {
        Err(StepError::new(STEP, format_args!("code in it could {escapes}")))
    }
}
