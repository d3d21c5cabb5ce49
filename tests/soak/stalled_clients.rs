//! Clients that stop reading the output of their runs.

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{
    resources::MonitoredDaemon,
    run_alone, runs,
    support::{CommandOutput, ResultFields, Setup, eventually, grpc, processes},
};

#[tokio::test]
async fn clients_that_never_read_lose_their_run_slots_and_delay_nobody() {
    const FLOOD: &str = "open('large', 'wb').write(bytes(100_000_000))\nfor _ in range(5000): print('x' * 9999)";
    let _alone = run_alone().await;
    let monitored = MonitoredDaemon::start("full", Setup::default());
    let (daemon, mut client) = (&monitored.daemon, monitored.daemon.client().await);
    runs::well_behaved(&mut client, 0).await.unwrap();
    let before = monitored.snapshot().await;

    // The first client reads its socket but consumes no gRPC message. The second is stopped, and reads nothing at all.
    let mut unread = runs::start_run(&mut daemon.client().await, grpc::request(FLOOD, &[])).await.unwrap();
    runs::wait_for_output(&mut unread).await;
    let frozen = daemon.start_run(&format!("import time; time.sleep(1)\n{FLOOD}"));
    kill(Pid::from_raw(frozen.id() as i32), Signal::SIGSTOP).unwrap();
    for number in 0..100 {
        runs::well_behaved(&mut client, number).await.unwrap();
    }
    eventually("both runs have lost their slots", || daemon.status()["running"] == 0);
    let peak_mb = processes::megabytes(monitored.pid(), "VmHWM");
    assert!(peak_mb < 60.0, "the daemon reached {peak_mb} MB");

    kill(Pid::from_raw(frozen.id() as i32), Signal::SIGCONT).unwrap();
    let output = CommandOutput::from(frozen.wait_with_output().unwrap());
    assert!(output.code != Some(0) && output.stderr.contains("kept the run waiting"), "{}", output.stderr);
    let status = loop {
        if let Err(status) = unread.message().await.map(Option::unwrap) {
            break status;
        }
    };
    assert!(status.message().contains("kept the run waiting"), "{status}");
    drop(unread);
    assert_eq!(daemon.run("print(1)").printed(), "1");
    monitored.assert_returns_to(&before).await;
}
