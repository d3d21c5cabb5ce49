//! Times the precheck on 100 lines of the example script: inside the inspector, and as a whole `Check` call.

#[allow(dead_code, unused_imports)]
#[path = "../tests/anvil/support/mod.rs"]
mod support;

use std::{
    fs,
    process::ExitCode,
    time::{Duration, Instant},
};

use support::{Daemon, Samples, grpc, in_checkout};

const ROUNDS: usize = 2000;
const TARGET_MS: f64 = 0.3;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let daemon = Daemon::start();
    let mut client = daemon.client().await;
    let example = fs::read_to_string(in_checkout("examples/sales/report.py")).unwrap();
    let code = example.lines().cycle().take(100).collect::<Vec<_>>().join("\n");
    let (mut inside, mut whole) = (Samples::default(), Samples::default());
    for _ in 0..ROUNDS {
        let started = Instant::now();
        let result = client.check(grpc::request(&code, &[])).await.unwrap().into_inner();
        whole.extend([started.elapsed()]);
        inside.extend([Duration::from_secs_f64(result.duration_ms / 1000.0)]);
        assert_eq!(result.outcome(), grpc::Outcome::Ok);
    }
    let (inside, whole) = (inside.median(), whole.median());
    println!("100 lines, {} bytes, median of {ROUNDS}: precheck {inside:.3} ms, Check call {whole:.3} ms", code.len());
    if inside < TARGET_MS { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
