//! The template process, which preloads libraries, and the pool of workers that are forked from it.

use std::{collections::BTreeSet, fs};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::support::*;

#[test]
fn libraries_are_already_imported_and_each_run_has_fresh_seeds() {
    let daemon = Daemon::preloaded();
    let code =
        "import sys; assert 'pandas' in sys.modules\nimport numpy, random; print(random.random(), numpy.random.rand())";
    let numbers: BTreeSet<_> =
        (0..6).flat_map(|_| daemon.run(code).printed().split(' ').map(String::from).collect::<Vec<_>>()).collect();
    assert_eq!(numbers.len(), 12);
    assert_eq!(daemon.status()["profiles"][0]["notices"], serde_json::json!([]));
}

#[test]
fn after_a_run_one_worker_takes_the_page_faults_of_any_code_in_advance() {
    const COUNT_FAULTS: &str = "import resource, pandas
before = resource.getrusage(0).ru_minflt
str(pandas.Series([3, 1, 2], pandas.period_range('2020', periods=3, freq='Q')).ewm(span=2).std().rank())
print(resource.getrusage(0).ru_minflt - before)";
    // The copied pages must not count against a limit, even one that is far smaller.
    let daemon = Daemon::with(Setup { profile: "limits.memory_mb = { default = 16, max = 16 }", ..Setup::default() });
    let template = daemon.status()["profiles"][0]["template_pid"].as_u64().unwrap() as u32;
    let workers_larger_than = |megabytes| {
        let workers = processes::workers(template).into_iter();
        workers.filter(|&worker| processes::private_megabytes(worker) > megabytes).count()
    };
    let faults = || daemon.run(COUNT_FAULTS).printed().parse::<u32>().unwrap();
    eventually("the pool is full", || processes::workers(template).len() == 4);
    assert_eq!(workers_larger_than(15.0), 0);
    let cold = faults();
    eventually("a prefaulted worker has fewer faults", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        5 * faults() < cold
    });
    eventually("one worker is prefaulted", || workers_larger_than(15.0) == 1);
}

#[test]
fn a_large_input_modified_right_after_it_arrives_is_returned() {
    let daemon = Daemon::start();
    for name in ["changed.bin", "kept.bin"] {
        write(daemon.path(name), vec![0; 17 << 20]);
    }
    let result = daemon.run_with("open('changed.bin', 'r+b').write(b'x')", &["changed.bin", "kept.bin"]);
    let paths: Vec<_> = result["artifacts"].as_array().unwrap().iter().map(|artifact| &artifact["path"]).collect();
    assert_eq!(paths, ["changed.bin"]);
}

#[test]
fn a_template_that_dies_is_restarted_and_its_runs_go_on() {
    let daemon = Daemon::start();
    let template = || daemon.status()["profiles"][0]["template_pid"].as_i64();
    let (first, client) = (template().unwrap(), daemon.start_run("import os, time; time.sleep(1); os._exit(7)"));
    kill(Pid::from_raw(first as i32), Signal::SIGKILL).unwrap();
    CommandOutput::from(client.wait_with_output().unwrap()).assert_exit(1, "exit code 7");
    for _ in 0..8 {
        assert_eq!(daemon.run("print(1)").printed(), "1");
    }
    assert!(template().is_some_and(|second| second != first));
}

#[test]
fn the_pool_refills_when_a_template_dies_before_reporting_its_fork() {
    const DIE_AFTER_NEXT_FORK: &str = "import os, signal
signal.signal(signal.SIGUSR1, lambda *_: os.register_at_fork(after_in_parent=lambda: os._exit(9)))";
    let venv = Venv::new();
    write(venv.site_packages.join("doom.py"), DIE_AFTER_NEXT_FORK);
    for level in ["full", "landlock"] {
        let (python, args) = (venv.python(), &["--isolation", level]);
        let daemon = Daemon::with(Setup { python, profile: "preload = ['doom']", args, ..Setup::default() });
        let template = || daemon.status()["profiles"][0]["template_pid"].as_i64();
        // The light and the preloaded template each have a template server and four workers.
        let is_full = || {
            let names = processes::descendants(daemon.process.id()).into_iter().map(processes::name);
            names.filter(|name| name.starts_with("python")).count() == 2 * 6
        };
        eventually("the pool is full", is_full);
        let first = template().unwrap();
        kill(Pid::from_raw(first as i32), Signal::SIGUSR1).unwrap();
        assert_eq!(daemon.run_kernel_only("print(1)").printed(), "1");
        eventually("a new template has filled the pool", || {
            template().is_some_and(|second| second != first) && is_full()
        });
    }
}

#[test]
fn a_server_that_dies_is_replaced_and_runs_go_on() {
    let daemon = Daemon::start();
    let template = || daemon.status()["profiles"][0]["template_pid"].as_u64().unwrap() as u32;
    let keeper_server = || {
        processes::children(daemon.process.id())
            .into_iter()
            .find(|pid| processes::name(*pid) == "anvil-keeper" && processes::children(*pid).len() > 3)
    };
    let template_server = || processes::children(template()).first().copied();
    for server in [&keeper_server as &dyn Fn() -> Option<u32>, &template_server] {
        let client = daemon.start_run("import os, time; time.sleep(1); os._exit(7)");
        let (first, pid) = (template(), server().unwrap());
        kill(Pid::from_raw(pid as i32), Signal::SIGKILL).unwrap();
        CommandOutput::from(client.wait_with_output().unwrap()).assert_exit(1, "exit code 7");
        for _ in 0..8 {
            assert_eq!(daemon.run("print(1)").printed(), "1");
        }
        assert_ne!(template(), first);
        eventually("it is reaped", || !fs::exists(format!("/proc/{pid}")).unwrap());
    }
}

#[test]
fn waiting_workers_that_die_are_replaced() {
    let daemon = Daemon::start();
    eventually("the pool is full", || processes::descendants(daemon.process.id()).len() == 11);
    let daemon_processes = processes::descendants(daemon.process.id());
    for &pid in &daemon_processes {
        // The process may be gone already, because killing a keeper also kills its worker.
        let _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
    }
    eventually("the killed processes are reaped", || {
        !daemon_processes.iter().any(|pid| fs::exists(format!("/proc/{pid}")).unwrap())
    });
    assert_eq!(daemon.run("print(1)").printed(), "1");
}

#[test]
fn a_library_that_is_unsafe_to_fork_is_imported_by_each_run_with_a_notice() {
    const THREAD: &str =
        "import threading; kept = threading.Thread(target=threading.Event().wait, daemon=True); kept.start()";
    for (source, at_start_up, step, reason) in [
        (THREAD, false, "'awkward'", "starts threads"),
        (THREAD, true, "'site'", "starts threads"),
        ("import mmap; kept = mmap.mmap(-1, 4096)", false, "'awkward'", "maps writable memory"),
    ] {
        let venv = Venv::new();
        write(venv.site_packages.join("awkward.py"), source);
        if at_start_up {
            write(venv.site_packages.join("awkward.pth"), "import awkward");
        }
        let daemon =
            Daemon::with(Setup { python: venv.python(), profile: "preload = ['awkward', 'csv']", ..Setup::default() });
        let result = daemon.run("import awkward, threading; print(bool(awkward.kept), threading.active_count())");
        assert_eq!(result.printed(), if source == THREAD { "True 2" } else { "True 1" });
        let notice = result["notices"][0].as_str().unwrap();
        assert!(notice.contains(step) && notice.contains(reason) && notice.contains("slower"), "{notice}");
        assert_eq!(daemon.status()["profiles"][0]["notices"][0], notice);
    }
}
