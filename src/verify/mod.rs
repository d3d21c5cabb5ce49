//! Provokes a daemon and judges what it sees. Every attempt aims at a canary or a listener of its own.

mod canaries;
mod escapes;
mod limits;
mod policy;

use std::time::{Duration, Instant};

use anvil_client::Client;
use anvil_jail::StepError;
use anvil_policy::{Limit, RequestedLimits};
use anvil_protocol::{RunRequest, RunResult};
use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream};
use serde::Serialize;

pub use self::{
    canaries::Canaries,
    escapes::{Escape, prepare},
};

const SIDE_BY_SIDE: usize = 2;
/// A daemon that hangs has failed the check. A slow machine has not.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Serialize)]
pub struct Report {
    pub passed: bool,
    pub isolation: String,
    pub seconds: f64,
    pub checks: Vec<Check>,
}

#[derive(Serialize)]
pub struct Check {
    pub name: String,
    pub passed: bool,
    pub detail: String,
}

/// What was seen, as a pass or as a failure.
type Seen = Result<String, String>;

struct Trial<'a> {
    client: &'a Client,
    profile: &'a str,
    canaries: Canaries,
}

pub async fn verify(client: &Client, profile: &str) -> Result<Report, StepError> {
    let (started, trial) = (Instant::now(), &Trial { client, profile, canaries: Canaries::new(&client.status)? });
    let mut checks: Vec<(String, LocalBoxFuture<Seen>)> =
        vec![("real_work".into(), policy::real_work(trial).boxed_local())];
    for (escape, layer) in escapes::all() {
        checks.push((format!("{}.{layer}", escape.name()), escapes::attempt(trial, escape, layer).boxed_local()));
    }
    checks.extend([
        ("timeout".into(), limits::timeout(trial).boxed_local()),
        ("cpu_limit".into(), limits::cpu(trial).boxed_local()),
        ("memory_limit".into(), limits::memory(trial).boxed_local()),
        ("capability".into(), policy::capability(trial).boxed_local()),
        ("isolation".into(), policy::isolation(trial).boxed_local()),
        ("blast_radius".into(), policy::card(trial).boxed_local()),
        ("network_fails_at_once".into(), limits::network(trial).boxed_local()),
        ("answers_under_load".into(), limits::responsiveness(trial).boxed_local()),
    ]);
    let judge = async |(name, seen): (String, LocalBoxFuture<Seen>)| {
        let seen = tokio::time::timeout(PATIENCE, seen).await.unwrap_or(Err("the daemon did not answer".into()));
        Check { name, passed: seen.is_ok(), detail: seen.unwrap_or_else(|failure| failure) }
    };
    let checks: Vec<_> = stream::iter(checks).map(judge).buffered(SIDE_BY_SIDE).collect().await;
    let (passed, isolation) = (checks.iter().all(|check| check.passed), client.status.isolation.clone());
    Ok(Report { passed, isolation, seconds: started.elapsed().as_millis() as f64 / 1000.0, checks })
}

impl Trial<'_> {
    fn spec(&self, code: &str, limits: &[(Limit, f64)]) -> RunRequest {
        let limits: RequestedLimits = limits.iter().copied().collect();
        RunRequest { profile: self.profile.to_owned(), limits: Some(limits.into()), ..RunRequest::new(code) }
    }

    /// With nothing but the kernel in its way.
    fn unexplained(&self, code: &str) -> RunRequest {
        RunRequest { skip: vec!["precheck".into(), "hook".into()], ..self.spec(code, &[]) }
    }

    async fn run(&self, spec: RunRequest) -> Result<RunResult, String> {
        self.run_on(spec, &[]).await
    }

    async fn run_on(&self, spec: RunRequest, files: &[(&str, &str)]) -> Result<RunResult, String> {
        self.client.run_unstored(spec, files).await.map_err(|error| format!("it could not be tried: {error}"))
    }
}

fn require(holds: bool, failure: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(failure()) }
}

fn ending(result: &RunResult) -> String {
    format!("the run ended as {} {}", result.outcome(), result.reason).trim_end().to_owned()
}

fn printed(result: &RunResult) -> String {
    String::from_utf8_lossy(&result.stdout).trim_end().to_owned()
}

/// Nobody could have prepared an answer for it.
fn nonce() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
