//! Times the precheck of 100 lines of the example as the daemon sees it: the way to the inspector and back included.

#[allow(dead_code, unused_imports)]
#[path = "../tests/anvil/support/mod.rs"]
mod support;

use std::{fs, process::ExitCode};

use support::{Daemon, grpc, in_checkout};

const ROUNDS: usize = 2000;
const TARGET_MS: f64 = 0.3;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let daemon = Daemon::start();
    let mut client = daemon.client().await;
    let example = fs::read_to_string(in_checkout("examples/sales/report.py")).unwrap();
    let code = example.lines().cycle().take(100).collect::<Vec<_>>().join("\n");
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let result = client.check(grpc::request(&code, &[])).await.unwrap().into_inner();
        assert_eq!(result.outcome(), grpc::Outcome::Ok);
        times.push(result.duration_ms);
    }
    times.sort_by(f64::total_cmp);
    let median = times[ROUNDS / 2];
    println!("precheck of 100 lines ({} bytes), median of {ROUNDS}: {median:.3} ms", code.len());
    if median < TARGET_MS { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
