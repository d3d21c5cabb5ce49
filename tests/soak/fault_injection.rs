//! Kills processes at random moments, and has a worker send garbage on its control channel.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fs,
    time::Duration,
};

use futures_util::future::join_all;
use nix::{
    sys::{
        signal::{Signal, kill},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::Pid,
};
use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};
use tokio::time::{sleep, timeout};

use crate::{
    resources::{MonitoredDaemon, cgroups},
    run_alone, runs, short_or_full,
    support::{DEADLINE, Daemon, Setup, Venv, eventually, grpc, processes, write},
};

const CLIENTS: usize = 4;
const MORE_THAN_POOL_SIZE: u64 = 20;
const LEVELS: [&str; 2] = ["full", "landlock"];

fn seeded_rng() -> TestRng {
    TestRng::deterministic_rng(RngAlgorithm::ChaCha)
}

/// Keeps well-behaved runs going until `fault` completes. Returns how often their callers got each error. The runs
/// take turns to import the `libraries`.
async fn under_load(daemon: &Daemon, libraries: &[&str], fault: impl Future<Output = ()>) -> BTreeMap<String, u32> {
    let (is_over, errors) = (Cell::new(false), RefCell::new(BTreeMap::new()));
    let load = async |mut client| {
        for number in (0..).take_while(|_| !is_over.get()) {
            let run = runs::well_behaved_with(&mut client, number, libraries[number as usize / 4 % libraries.len()]);
            if let Err(error) = timeout(DEADLINE, run).await.expect("a run hangs") {
                *errors.borrow_mut().entry(error).or_default() += 1;
            }
        }
    };
    let clients = join_all((0..CLIENTS).map(|_| daemon.client())).await;
    tokio::join!(join_all(clients.into_iter().map(load)), async {
        fault.await;
        is_over.set(true);
    });
    errors.take()
}

#[tokio::test]
async fn killing_a_helper_process_causes_at_most_a_clear_error() {
    let _alone = run_alone().await;
    // There are more slow libraries than templates, so templates are learned, evicted and retired all the time.
    let (venv, config) = (Venv::new(), "learned_templates = 2\ntemplate_idle_seconds = 1");
    let mut libraries = ["os", "slow_a", "slow_b", "slow_c"];
    for name in &libraries[1..] {
        write(venv.site_packages.join(format!("{name}.py")), "import time; time.sleep(0.02)");
    }
    for level in LEVELS {
        let monitored = MonitoredDaemon::start(level, Setup { python: venv.python(), config, ..Setup::default() });
        let mut rng = seeded_rng();
        let mut client = monitored.daemon.client().await;
        runs::well_behaved(&mut client, 0).await.unwrap();
        let before = monitored.snapshot().await;
        let mut killed = BTreeMap::<_, u32>::new();
        for _ in 0..short_or_full(30, 300) {
            let fault = async {
                for _ in 0..3 {
                    sleep(Duration::from_micros(rng.random_range(0..40_000))).await;
                    let mut kinds = BTreeMap::<_, Vec<_>>::new();
                    for pid in processes::descendants(monitored.pid()) {
                        kinds.entry(process_kind(pid, monitored.pid())).or_default().push(pid);
                    }
                    kinds.retain(|kind, _| !["", "anvil-cleanup"].contains(&kind.as_str()));
                    let choice = rng.random_range(0..kinds.len().max(1));
                    if let Some((kind, pids)) = kinds.into_iter().nth(choice) {
                        // The process may have exited since it was listed.
                        let _ = kill(Pid::from_raw(pids[rng.random_range(0..pids.len())] as i32), Signal::SIGKILL);
                        *killed.entry(kind).or_default() += 1;
                    }
                }
            };
            libraries.rotate_left(1);
            for error in under_load(&monitored.daemon, &libraries, fault).await.keys() {
                let is_clear = ["SIGKILL", "ended", "died"].iter().any(|word| error.contains(word));
                assert!(is_clear && !error.contains("os error"), "{error}");
            }
            runs::well_behaved(&mut client, 0).await.expect("the next run fails");
        }
        println!("{level}: killed {killed:?}");
        assert!(["template", "worker", "anvil-inspector"].iter().all(|kind| killed.contains_key(*kind)));
        assert_eq!(killed.contains_key("anvil-keeper"), level == "full");
        // A worker that was killed while idle is replaced only when a run picks it.
        for number in 0..MORE_THAN_POOL_SIZE {
            runs::well_behaved(&mut client, number).await.unwrap();
        }
        monitored.assert_returns_to(&before).await;
    }
}

/// The role of a process: what an interpreter is for, or the name of one of the daemon's helpers.
fn process_kind(pid: u32, daemon: u32) -> String {
    match processes::name(pid) {
        name if !name.starts_with("python") => name,
        _ if processes::children(daemon).contains(&pid) => "template".into(),
        _ if processes::leads_session(pid) => "worker".into(),
        _ => "template server or learned template".into(),
    }
}

#[tokio::test]
async fn a_daemon_that_is_killed_orphans_nothing() {
    let _alone = run_alone().await;
    for level in LEVELS {
        let mut monitored = MonitoredDaemon::start(level, Setup::default());
        let mut rng = seeded_rng();
        for _ in 0..short_or_full(5, 50) {
            let (pid, mut sleeper) = (monitored.pid(), monitored.daemon.start_run("import time; time.sleep(3600)"));
            let fault = async {
                sleep(Duration::from_micros(rng.random_range(0..200_000))).await;
                monitored.daemon.signal(Signal::SIGKILL);
            };
            // As a subreaper, this process adopts the daemon's orphans, and so can wait for them.
            nix::sys::prctl::set_child_subreaper(true).unwrap();
            under_load(&monitored.daemon, &["os"], fault).await;
            monitored.daemon.process.wait().unwrap();
            eventually("the client exits", || sleeper.try_wait().unwrap().is_some());
            crate::support::CommandOutput::from(sleeper.wait_with_output().unwrap()).assert_exit(5, "daemon");
            eventually("the daemon's processes have exited", has_reaped_all);
            nix::sys::prctl::set_child_subreaper(false).unwrap();
            assert_eq!(fs::read_dir(&monitored.temp_dir).unwrap().count(), 0);

            monitored.daemon.restart();
            assert_eq!(cgroups(pid).len(), 0);
            runs::well_behaved(&mut monitored.daemon.client().await, 0).await.expect("the next run fails");
        }
    }
}

fn has_reaped_all() -> bool {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::StillAlive) => return false,
            Ok(_) => {}
            Err(error) => return error == nix::Error::ECHILD,
        }
    }
}

const SEND_GARBAGE: &str = r#"
import json, os, random, stat, sys, time
def is_socket(number):
    try: return stat.S_ISSOCK(os.fstat(number).st_mode)
    except OSError: return False
[control] = filter(is_socket, range(512))
random.seed(sys.argv[1])
def frame(data): return len(data).to_bytes(4, "big") + data
def refusal(): return json.dumps({"refused": {"rule": "read", "target": "/" + random.randbytes(9000).hex(), "line": 1}})
garbage = [
    lambda: random.randbytes(random.randrange(100_000)),
    lambda: b"\xff\xff\xff\xff" + bytes(100_000),
    lambda: frame(b""),
    lambda: frame(b"[" * 60_000),
    lambda: frame(b'{"called": {"id": 1, "name": "tool"}}\n[]'),
    lambda: frame(refusal().encode()),
    lambda: frame(refusal().encode() + b"\n\xff"),
    lambda: frame(refusal().encode())[:-1],
][int(sys.argv[1]) % 8]
print("sending")
end = time.monotonic() + 0.2
while time.monotonic() < end:
    os.write(control, garbage())
os._exit(3)
"#;

#[tokio::test]
async fn nothing_on_a_control_channel_makes_the_daemon_panic_or_grow() {
    let _alone = run_alone().await;
    let monitored = MonitoredDaemon::start("full", Setup::default());
    let mut client = monitored.daemon.client().await;
    runs::well_behaved(&mut client, 0).await.unwrap();
    let before = monitored.snapshot().await;
    let peak_mb = || processes::megabytes(monitored.pid(), "VmHWM");
    let first_peak_mb = peak_mb();
    for seed in 0..short_or_full(16, 200) {
        let request = grpc::RunRequest { args: vec![seed.to_string()], ..grpc::request(SEND_GARBAGE, &[]) };
        let result = client.run(request).await.unwrap().into_inner();
        assert_eq!((result.outcome(), &result.stdout[..]), (grpc::Outcome::Error, &b"sending\n"[..]), "{seed}");
        runs::well_behaved(&mut client, seed).await.unwrap();
    }
    assert!(peak_mb() < first_peak_mb + 8.0, "from {first_peak_mb} MB to {}", peak_mb());
    monitored.assert_returns_to(&before).await;
}
