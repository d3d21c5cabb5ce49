//! The template and its pool.

use std::{collections::BTreeSet, fs};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{interpreters::Venv, support::*};

#[test]
fn libraries_are_already_imported_and_each_run_has_fresh_seeds() {
    let daemon = Daemon::warm();
    let code =
        "import sys; assert 'pandas' in sys.modules\nimport numpy, random; print(random.random(), numpy.random.rand())";
    let numbers: BTreeSet<_> =
        (0..6).flat_map(|_| daemon.run(code).printed().split(' ').map(String::from).collect::<Vec<_>>()).collect();
    assert_eq!(numbers.len(), 12);
    assert_eq!(daemon.status()["profiles"][0]["notices"], serde_json::json!([]));
}

#[test]
fn a_template_that_dies_is_restarted_and_its_runs_go_on() {
    let daemon = Daemon::start();
    let template = || daemon.status()["profiles"][0]["template_pid"].as_i64();
    let (first, client) = (template().unwrap(), daemon.begin("import os, time; time.sleep(1); os._exit(7)"));
    kill(Pid::from_raw(first as i32), Signal::SIGKILL).unwrap();
    Ran::from(client.wait_with_output().unwrap()).assert_fails(1, "exit code 7");
    for _ in 0..8 {
        assert_eq!(daemon.run("print(1)").printed(), "1");
    }
    assert!(template().is_some_and(|second| second != first));
}

#[test]
fn waiting_workers_that_die_are_replaced() {
    let daemon = Daemon::start();
    eventually("the pool is full", || processes::descendants(daemon.process.id()).len() == 9);
    let family = processes::descendants(daemon.process.id());
    for &pid in &family {
        // Killing a keeper takes its worker with it.
        let _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
    }
    eventually("they are reaped", || !family.iter().any(|pid| fs::exists(format!("/proc/{pid}")).unwrap()));
    assert_eq!(daemon.run("print(1)").printed(), "1");
}

#[test]
fn a_library_that_cannot_be_forked_is_left_to_each_run_with_the_reason() {
    const THREAD: &str =
        "import threading; kept = threading.Thread(target=threading.Event().wait, daemon=True); kept.start()";
    for (source, at_start_up, step, why) in [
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
        assert!(notice.contains(step) && notice.contains(why) && notice.contains("slower"), "{notice}");
        assert_eq!(daemon.status()["profiles"][0]["notices"][0], notice);
    }
}
