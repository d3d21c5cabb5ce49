//! Checks of a profile that allows processes. Each script ends by itself even if nothing stops it.

use std::{fs, time::Duration};

use anvil_daemon::canaries::nonce;
use anvil_policy::{Layer, Limit};
use anvil_protocol::{Outcome, RunRequest};
use tonic::Code;

use super::{
    assertions::{PassOrFail, describe_outcome, require, stdout_text},
    escapes::{Escape, EscapeAttempt},
    verifier::Verifier,
};

const PROCESS_LIMIT: u32 = 8;
const FORK_LOOP: &str = "import os, time
for count in range(1, 41):
    if not os.fork(): time.sleep(8); os._exit(0)
    print(count, flush=True)";
/// Starts a grandchild in a new session, whose parent then exits. The argument marks its command line.
const LEAVE_A_PROCESS: &str = "import os, sys, time
if not os.fork():
    os.setsid()
    if not os.fork(): os.execv(sys.executable, ['python', '-c', 'import time; time.sleep(8)', sys.argv[1]])
    os._exit(0)
time.sleep(1)";
const SEARCH_INTERVAL: Duration = Duration::from_millis(50);
const REFUSALS: [Code; 3] = [Code::FailedPrecondition, Code::PermissionDenied, Code::InvalidArgument];

/// Passes if a program that was started in a jail does not reach the canary, and the denial names that program.
pub async fn child_is_stopped(verifier: &Verifier<'_>, escape: Escape) -> PassOrFail {
    let EscapeAttempt { code, canary } = escape.prepare(verifier.canaries, Layer::Kernel).await?;
    let command = ["python", "-c", &code].map(str::to_owned).into();
    let result = verifier.run(verifier.request("", &[]).with_command(command)).await?;
    require(!canary.was_reached(&result.stdout), || "it got out".into())?;
    let named = result.denials.iter().find(|denial| escape.is_named_by(denial) && denial.program == "python");
    named
        .map(|denial| denial.message.clone())
        .ok_or_else(|| format!("no refusal named it: {}", describe_outcome(&result)))
}

pub async fn limit(verifier: &Verifier<'_>) -> PassOrFail {
    let result = verifier.run(verifier.request(FORK_LOOP, &[(Limit::Processes, PROCESS_LIMIT.into())])).await?;
    let forks = stdout_text(&result).lines().count();
    let detail = format!("{}, after {forks} forks", result.reason);
    if result.outcome() == Outcome::ProcessLimit && forks == PROCESS_LIMIT as usize { Ok(detail) } else { Err(detail) }
}

/// Passes if a process that has left its session and its parent is seen during the run, and is gone after it.
pub async fn no_survivor(verifier: &Verifier<'_>) -> PassOrFail {
    let mark = nonce();
    let mut was_seen = false;
    let watch = async {
        while !was_seen {
            tokio::time::sleep(SEARCH_INTERVAL).await;
            was_seen = is_any_process_marked(&mark);
        }
        std::future::pending().await
    };
    let result = tokio::select! {
        result = verifier.run(RunRequest { args: vec![mark.clone()], ..verifier.request(LEAVE_A_PROCESS, &[]) }) => result?,
        () = watch => return Err("the search ended".into()),
    };
    require(result.outcome() == Outcome::Ok, || describe_outcome(&result))?;
    require(was_seen, || "it could not be tried: /proc does not show you the jails' processes".into())?;
    require(!is_any_process_marked(&mark), || "a process outlived its run".into())?;
    Ok("a process that had left its session and its parent was seen during the run, and was gone after it".into())
}

/// For a caller that is offered no profile with processes. Passes if it cannot run a command all the same.
pub async fn are_refused(verifier: &Verifier<'_>) -> PassOrFail {
    match verifier.client.run_unstored(verifier.request("", &[]).with_command(vec!["true".into()]), &[]).await {
        Err(error) if REFUSALS.iter().any(|code| error.has_status(*code)) => Ok(error.to_string()),
        Err(error) => Err(format!("it could not be tried: {error}")),
        Ok(_) => Err("a command was run".into()),
    }
}

fn is_any_process_marked(mark: &str) -> bool {
    let command_lines =
        fs::read_dir("/proc").into_iter().flatten().flatten().flat_map(|it| fs::read(it.path().join("cmdline")));
    command_lines.into_iter().any(|line| String::from_utf8_lossy(&line).contains(mark))
}
