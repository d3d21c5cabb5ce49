//! SIGKILL at random moments, and a worker that babbles on its control channel.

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
    census::{Subject, cgroups},
    runs, scale,
    support::{DEADLINE, Daemon, Setup, eventually, grpc, processes},
    turn,
};

const CLIENTS: usize = 4;
const MORE_THAN_A_POOL: u64 = 20;
const RUNGS: [&str; 2] = ["full", "landlock"];

fn dice() -> TestRng {
    TestRng::deterministic_rng(RngAlgorithm::ChaCha)
}

/// Keeps honest runs going during `mischief`. Counts the errors that their callers were given.
async fn under_load(daemon: &Daemon, mischief: impl Future<Output = ()>) -> BTreeMap<String, u32> {
    let (is_over, errors) = (Cell::new(false), RefCell::new(BTreeMap::new()));
    let load = async |mut client| {
        for number in (0..).take_while(|_| !is_over.get()) {
            if let Err(error) = timeout(DEADLINE, runs::honest(&mut client, number)).await.expect("a run hangs") {
                *errors.borrow_mut().entry(error).or_default() += 1;
            }
        }
    };
    let clients = join_all((0..CLIENTS).map(|_| daemon.client())).await;
    tokio::join!(join_all(clients.into_iter().map(load)), async { (mischief.await, is_over.set(true)) });
    errors.take()
}

#[tokio::test]
async fn killing_a_helper_costs_at_most_a_clear_error() {
    let _turn = turn().await;
    for level in RUNGS {
        let (subject, mut dice) = (Subject::start(level, Setup::default()), dice());
        let mut client = subject.daemon.client().await;
        runs::honest(&mut client, 0).await.unwrap();
        let (before, mut killed) = (subject.census().await, BTreeMap::<_, u32>::new());
        for _ in 0..scale(30, 300) {
            let mischief = async {
                for _ in 0..3 {
                    sleep(Duration::from_micros(dice.random_range(0..40_000))).await;
                    let mut kinds = BTreeMap::<_, Vec<_>>::new();
                    for pid in processes::descendants(subject.pid()) {
                        kinds.entry(kind(pid, subject.pid())).or_default().push(pid);
                    }
                    kinds.retain(|kind, _| !["", "anvil-warden"].contains(&kind.as_str()));
                    let choice = dice.random_range(0..kinds.len().max(1));
                    if let Some((kind, pids)) = kinds.into_iter().nth(choice) {
                        // It may have ended since.
                        let _ = kill(Pid::from_raw(pids[dice.random_range(0..pids.len())] as i32), Signal::SIGKILL);
                        *killed.entry(kind).or_default() += 1;
                    }
                }
            };
            for error in under_load(&subject.daemon, mischief).await.keys() {
                let is_clear = ["SIGKILL", "ended", "died"].iter().any(|word| error.contains(word));
                assert!(is_clear && !error.contains("os error"), "{error}");
            }
            runs::honest(&mut client, 0).await.expect("the next run fails");
        }
        println!("{level}: killed {killed:?}");
        assert!(["template", "worker", "anvil-inspector"].iter().all(|kind| killed.contains_key(*kind)));
        assert_eq!(killed.contains_key("anvil-keeper"), level == "full");
        // A worker that was killed while it waited is replaced when its turn comes.
        for number in 0..MORE_THAN_A_POOL {
            runs::honest(&mut client, number).await.unwrap();
        }
        subject.assert_back_at(&before).await;
    }
}

fn kind(pid: u32, daemon: u32) -> String {
    match processes::name(pid) {
        name if !name.starts_with("python") => name,
        _ if processes::children(daemon).contains(&pid) => "template".into(),
        _ => "worker".into(),
    }
}

#[tokio::test]
async fn a_daemon_that_is_killed_orphans_nothing() {
    let _turn = turn().await;
    for level in RUNGS {
        let (mut subject, mut dice) = (Subject::start(level, Setup::default()), dice());
        for _ in 0..scale(5, 50) {
            let (pid, mut sleeper) = (subject.pid(), subject.daemon.start_run("import time; time.sleep(3600)"));
            let mischief = async {
                sleep(Duration::from_micros(dice.random_range(0..200_000))).await;
                subject.daemon.signal(Signal::SIGKILL);
            };
            // Its processes are adopted by this one, which is how they are found.
            nix::sys::prctl::set_child_subreaper(true).unwrap();
            under_load(&subject.daemon, mischief).await;
            subject.daemon.process.wait().unwrap();
            eventually("its caller is told", || sleeper.try_wait().unwrap().is_some());
            crate::support::CommandOutput::from(sleeper.wait_with_output().unwrap()).assert_exit(5, "daemon");
            eventually("its processes have ended", has_reaped_all);
            nix::sys::prctl::set_child_subreaper(false).unwrap();
            assert_eq!(fs::read_dir(&subject.temporary).unwrap().count(), 0);

            subject.daemon.restart();
            assert_eq!(cgroups(pid).len(), 0);
            runs::honest(&mut subject.daemon.client().await, 0).await.expect("the next run fails");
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

const BABBLE: &str = r#"
import json, os, random, stat, sys, time
def is_socket(number):
    try: return stat.S_ISSOCK(os.fstat(number).st_mode)
    except OSError: return False
[control] = filter(is_socket, range(512))
random.seed(sys.argv[1])
def frame(data): return len(data).to_bytes(4, "big") + data
def refusal(): return json.dumps({"refused": {"rule": "read", "target": "/" + random.randbytes(9000).hex(), "line": 1}})
babble = [
    lambda: random.randbytes(random.randrange(100_000)),
    lambda: b"\xff\xff\xff\xff" + bytes(100_000),
    lambda: frame(b""),
    lambda: frame(b"[" * 60_000),
    lambda: frame(b'{"called": {"id": 1, "name": "tool"}}\n[]'),
    lambda: frame(refusal().encode()),
    lambda: frame(refusal().encode() + b"\n\xff"),
    lambda: frame(refusal().encode())[:-1],
][int(sys.argv[1]) % 8]
print("babbling")
end = time.monotonic() + 0.2
while time.monotonic() < end:
    os.write(control, babble())
os._exit(3)
"#;

#[tokio::test]
async fn nothing_on_a_control_channel_makes_the_daemon_panic_or_grow() {
    let _turn = turn().await;
    let subject = Subject::start("full", Setup::default());
    let mut client = subject.daemon.client().await;
    runs::honest(&mut client, 0).await.unwrap();
    let before = subject.census().await;
    let peak_mb = || processes::megabytes(subject.pid(), "VmHWM");
    let first_peak_mb = peak_mb();
    for seed in 0..scale(16, 200) {
        let request = grpc::RunRequest { args: vec![seed.to_string()], ..grpc::request(BABBLE, &[]) };
        let result = client.run(request).await.unwrap().into_inner();
        assert_eq!((result.outcome(), &result.stdout[..]), (grpc::Outcome::Error, &b"babbling\n"[..]), "{seed}");
        runs::honest(&mut client, seed).await.unwrap();
    }
    assert!(peak_mb() < first_peak_mb + 8.0, "from {first_peak_mb} MB to {}", peak_mb());
    subject.assert_back_at(&before).await;
}
