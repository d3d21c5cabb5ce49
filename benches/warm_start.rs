//! Times jobs through gRPC, each in a fresh jail, turn about with `python script.py`.

#[allow(dead_code, unused_imports)]
#[path = "../tests/anvil/support/mod.rs"]
mod support;

use std::{
    fs,
    process::{Command, ExitCode},
    time::{Duration, Instant},
};

use support::{Daemon, grpc, in_checkout, succeed, tools, write};

const ROUNDS: usize = 25;
/// Requests are spaced, as an agent's are, so the pool has refilled before each.
const PAUSE: Duration = Duration::from_millis(100);
const PANDAS: &str = "import pandas as pd
orders = pd.read_csv('orders.csv')
orders['revenue'] = orders['units'] * orders['unit_price']
summary = orders.groupby('region')['revenue'].agg(['sum', 'mean', 'count']).round(2)
summary.to_csv('summary.csv')
print(summary)
";

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let daemon = Daemon::warm();
    let read = |name| fs::read(in_checkout("examples/sales").join(name)).unwrap();
    let (orders, targets, report) =
        (read("orders.csv"), read("targets.xlsx"), String::from_utf8(read("report.py")).unwrap());
    let files = [("orders.csv", &orders[..]), ("targets.xlsx", &targets[..])];
    println!("{:<32}{:>12}{:>12}{:>10}", format!("median of {ROUNDS}"), "python", "anvil", "ratio");
    compare(&daemon, "print(1)", "print(1)", &[]).await;
    let ratio = compare(&daemon, "pandas, 500 rows", PANDAS, &files[..1]).await;
    compare(&daemon, "the example, with its chart", &report, &files).await;
    if ratio < 20.0 {
        eprintln!("the pandas job is meant to be at least 20 times faster");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

async fn compare(daemon: &Daemon, name: &str, code: &str, files: &[(&str, &[u8])]) -> f64 {
    let mut client = daemon.client().await;
    for (name, content) in files.iter().chain(&[("script.py", code.as_bytes())]) {
        write(daemon.path(name), content);
    }
    let (mut bare, mut jailed) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let started = Instant::now();
        let expected = succeed(Command::new(tools::python()).arg("script.py").current_dir(&daemon.home));
        bare.push(started.elapsed());

        let started = Instant::now();
        let result = client.run(grpc::request(code, files)).await.unwrap().into_inner();
        jailed.push(started.elapsed());
        assert_eq!((result.outcome(), result.stdout), (grpc::Outcome::Ok, expected.into()));
        tokio::time::sleep(PAUSE).await;
    }
    let (bare, jailed) = (median_ms(bare), median_ms(jailed));
    println!("{name:<32}{bare:>9.1} ms{jailed:>9.1} ms{:>9.1}x", bare / jailed);
    bare / jailed
}

fn median_ms(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1000.0
}
