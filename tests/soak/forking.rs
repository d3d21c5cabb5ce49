//! Commands and scripts that fork, many of which are killed.

use std::{ops::Range, time::Instant};

use futures_util::{StreamExt, stream};

use crate::{
    resources::MonitoredDaemon,
    run_alone,
    runs::{self, Client},
    short_or_full,
    support::{
        Daemon, Setup,
        grpc::{self, Limits, Outcome, RunRequest},
    },
};

const CLIENTS: usize = 8;
const KINDS: u64 = 8;

#[tokio::test]
async fn forking_and_killed_runs_leave_nothing_behind() {
    let _alone = run_alone().await;
    for level in ["full", "namespaces"] {
        let monitored = MonitoredDaemon::start(level, Setup::default());
        run_concurrently(&monitored.daemon, 0..8 * KINDS).await;
        let before = monitored.snapshot().await;
        let (started, count) = (Instant::now(), short_or_full(400, 10_000));
        run_concurrently(&monitored.daemon, 0..count).await;
        println!("{level}: {count} forking runs from {CLIENTS} clients in {:.0?}", started.elapsed());
        monitored.assert_returns_to(&before).await;
    }
}

async fn run_concurrently(daemon: &Daemon, numbers: Range<u64>) {
    stream::iter(numbers).for_each_concurrent(CLIENTS, async |number| run(daemon.client().await, number).await).await;
}

async fn run(mut client: Client, number: u64) {
    let none = Limits::default();
    let (line, limits, outcome) = match number % KINDS {
        0 => ("echo $0 | cat | cat & wait", none, Outcome::Ok),
        1 => ("(setsid sleep 3600 &); sleep 3600 & echo $0", none, Outcome::Ok),
        2 => ("f() { f & f & wait; }; f", Limits { processes: Some(20), ..none }, Outcome::ProcessLimit),
        3 => ("f() { f & }; f; sleep 3600", Limits { timeout_seconds: Some(0.1), ..none }, Outcome::Timeout),
        4 => ("yes > /dev/null & yes > /dev/null", Limits { cpu_seconds: Some(0.1), ..none }, Outcome::CpuLimit),
        5 => ("tail /dev/zero & tail /dev/zero", Limits { memory_mb: Some(32.0), ..none }, Outcome::MemoryLimit),
        6 => ("sleep 3600 & kill -9 $PPID; wait", none, Outcome::Crashed),
        _ => ("setsid sleep 3600 & echo begun; wait", none, Outcome::Cancelled),
    };
    let request = RunRequest { profile: "workbench".into(), limits: Some(limits), ..grpc::request("", &[]) };
    let request = request.with_command(["sh", "-c", line, &number.to_string()].map(String::from).into());
    if outcome == Outcome::Cancelled {
        // Dropping the stream disconnects.
        return runs::wait_for_output(&mut runs::start_run(&mut client, request).await.unwrap()).await;
    }
    let result = client.run(request).await.unwrap().into_inner();
    assert_eq!(result.outcome(), outcome, "{line}: {result:#?}");
    assert!(outcome != Outcome::Ok || result.stdout == format!("{number}\n"), "{line}: {result:#?}");
}
