//! Times the precheck of 100 lines as a run's trace reports it: the way to the inspector and back included.

#[allow(dead_code, unused_imports)]
#[path = "../tests/anvil/support/mod.rs"]
mod support;

use std::{fs, process::ExitCode, time::Duration};

use support::{Daemon, grpc, in_checkout};

const ROUNDS: usize = 200;
const TARGET_MS: f64 = 0.3;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let daemon = Daemon::start();
    let mut client = daemon.client().await;
    let example = fs::read_to_string(in_checkout("examples/sales/report.py")).unwrap();
    let lines = ["raise SystemExit"].into_iter().chain(example.lines().filter(|line| !line.is_empty()).cycle());
    let code = lines.take(100).collect::<Vec<_>>().join("\n");
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let result = client.run(grpc::request(&code, &[])).await.unwrap().into_inner();
        assert_eq!(result.outcome(), grpc::Outcome::Ok);
        times.push(result.trace.iter().find(|stage| stage.stage == "precheck").unwrap().duration_ms);
        tokio::time::sleep(Duration::from_millis(30)).await;
    }
    times.sort_by(f64::total_cmp);
    let median = times[ROUNDS / 2];
    println!("precheck of 100 lines ({} bytes), median of {ROUNDS}: {median:.3} ms", code.len());
    if median < TARGET_MS { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
