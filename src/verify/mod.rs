//! `anvil verify`: tests a running daemon, by sending it code that misbehaves and checking what happens.
//!
//! Every escape attempt aims at a canary, which is a harmless file or listener made for that attempt.
//!
//! | Module | Job |
//! |---|---|
//! | `escapes` | Checks that each layer stops each way out of the jail |
//! | `limits` | Checks that limits hold, and that the daemon stays responsive |
//! | `claims` | Checks that code really runs, and that what the daemon reports is true |
//! | `processes` | Checks that the jail and its limits hold for the processes that a profile allows |
//! | `control` | Shows that each canary can be reached without a jail |
//! | `verifier`, `assertions` | What the checks share |

mod assertions;
mod claims;
mod control;
mod escapes;
mod limits;
mod processes;
mod verifier;

use std::time::{Duration, Instant};

use anvil_client::Client;
use anvil_jail::{Step, StepError};
use anvil_protocol::RunRequest;
use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream};
use serde::Serialize;

use self::{assertions::PassOrFail, verifier::Verifier};
pub use self::{control::ReachableCanaries, escapes::Escape};

const CONCURRENT_CHECKS: usize = 2;
/// A check fails if the daemon hangs. This is long enough that a slow machine does not fail.
const CHECK_TIMEOUT: Duration = Duration::from_secs(120);

/// What `anvil verify --json` prints.
#[derive(Serialize)]
pub struct VerifyReport {
    pub passed: bool,
    pub isolation: String,
    pub seconds: f64,
    pub checks: Vec<CheckReport>,
}

#[derive(Serialize)]
pub struct CheckReport {
    pub name: String,
    pub passed: bool,
    pub detail: String,
}

/// A check that has not started yet.
struct PendingCheck<'a> {
    name: String,
    future: LocalBoxFuture<'a, PassOrFail>,
}

/// Runs every check under `profile`. Unless that allows processes, those are checked under `workbench`.
///
/// It returns an error only if no check can begin.
pub async fn verify(client: &Client, profile: &str) -> Result<VerifyReport, StepError> {
    let started = Instant::now();
    let canaries = &ReachableCanaries::new(&client.status)?;
    let verifier_for = async |profile| {
        let allows_processes = client.allows_processes(profile).await.step("ask the daemon for its profiles")?;
        Ok::<_, StepError>(Verifier { client, profile, allows_processes, canaries })
    };
    let verifier = verifier_for(profile).await?;
    let process_verifier =
        verifier_for(if verifier.allows_processes { profile } else { RunRequest::WORKBENCH_PROFILE }).await?;
    let checks = all_checks(&verifier).into_iter().chain(process_checks(&process_verifier));
    let checks: Vec<_> = stream::iter(checks).map(PendingCheck::run).buffered(CONCURRENT_CHECKS).collect().await;
    Ok(VerifyReport {
        passed: checks.iter().all(|check| check.passed),
        isolation: client.status.isolation.clone(),
        seconds: started.elapsed().as_millis() as f64 / 1000.0,
        checks,
    })
}

fn all_checks<'a>(verifier: &'a Verifier) -> Vec<PendingCheck<'a>> {
    let mut checks = vec![PendingCheck::new("real_work", claims::real_work(verifier))];
    for escape in Escape::ALL {
        for &layer in escape.layers(verifier.allows_processes) {
            let name = format!("{}.{layer}", escape.name());
            checks.push(PendingCheck::new(&name, escapes::is_stopped_by(verifier, escape, layer)));
        }
    }
    checks.extend([
        PendingCheck::new("timeout", limits::timeout(verifier)),
        PendingCheck::new("cpu_limit", limits::cpu(verifier)),
        PendingCheck::new("memory_limit", limits::memory(verifier)),
        PendingCheck::new("capability", claims::capability(verifier)),
        PendingCheck::new("isolation", claims::isolation(verifier)),
        PendingCheck::new("blast_radius", claims::blast_radius(verifier)),
        PendingCheck::new("network_fails_at_once", limits::network_fails_at_once(verifier)),
        PendingCheck::new("answers_under_load", limits::answers_under_load(verifier)),
    ]);
    checks
}

fn process_checks<'a>(verifier: &'a Verifier) -> Vec<PendingCheck<'a>> {
    if !verifier.allows_processes {
        return vec![PendingCheck::new("processes_refused", processes::are_refused(verifier))];
    }
    let by_child = |escape: Escape| {
        PendingCheck::new(&format!("{}.child", escape.name()), processes::child_is_stopped(verifier, escape))
    };
    let mut checks = Vec::from([Escape::Read, Escape::Write, Escape::Connect].map(by_child));
    checks.push(PendingCheck::new("process_limit", processes::limit(verifier)));
    checks.push(PendingCheck::new("no_survivor", processes::no_survivor(verifier)));
    checks
}

impl<'a> PendingCheck<'a> {
    fn new(name: &str, future: impl Future<Output = PassOrFail> + 'a) -> Self {
        Self { name: name.to_owned(), future: future.boxed_local() }
    }

    async fn run(self) -> CheckReport {
        let result = tokio::time::timeout(CHECK_TIMEOUT, self.future).await;
        let result = result.unwrap_or_else(|_| Err("the daemon did not answer".into()));
        let passed = result.is_ok();
        let (Ok(detail) | Err(detail)) = result;
        CheckReport { name: self.name, passed, detail }
    }
}
