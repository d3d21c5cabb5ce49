//! The daemon on a host that changes under it, and clients of a daemon that has stopped.

use std::{
    fs,
    os::unix::fs::{MetadataExt, symlink},
    path::Path,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;

use crate::{interpreters::Venv, support::*};

/// More than there are waiting workers.
const RUNS: usize = 8;

fn template_pid(daemon: &Daemon) -> Value {
    daemon.status()["profiles"][0]["template_pid"].clone()
}

fn mounting(file: &Path) -> String {
    format!(
        "preload = []\nfiles.read_only = ['/lib', '/lib64', '/usr/lib', '/usr/lib64', '/etc/ld.so.cache', {file:?}]"
    )
}

#[test]
fn a_mounted_file_that_is_replaced_fails_no_run_and_ends_none() {
    let host = world_writable_dir();
    let (file, draft) = (write(host.path().join("index"), "0"), host.path().join("draft"));
    for (version, (level, daemon)) in (1..).zip(Daemon::at_every_level(&mounting(&file))) {
        let (mut running, old) = (daemon.start_run("import time; time.sleep(600)"), template_pid(&daemon));
        // As dpkg replaces a file, and then as it points a link elsewhere.
        match version % 2 {
            1 => drop(write(&draft, version.to_string())),
            _ => symlink(write(host.path().join(version.to_string()), version.to_string()), &draft).unwrap(),
        }
        fs::rename(&draft, &file).unwrap();
        assert_ne!(template_pid(&daemon), old, "{level}");
        for _ in 0..RUNS {
            assert_eq!(daemon.run(&format!("print(open({file:?}).read())")).printed(), version.to_string(), "{level}");
        }
        assert!(template_pid(&daemon).is_u64() && running.try_wait().unwrap().is_none(), "{level}");
        running.kill().and_then(|()| running.wait()).unwrap();
        eventually("the old template has gone", || !processes::is_running(old.as_u64().unwrap() as u32));
    }
}

#[test]
fn a_mounted_file_is_seen_to_be_new_even_under_its_old_inode_number() {
    let host = world_writable_dir();
    let file = write(host.path().join("index"), "old");
    let daemon = Daemon::with(Setup { profile: &mounting(&file), ..Setup::default() });
    let number = file.metadata().unwrap().ino();
    // Whether the number comes round again is up to the file system.
    for _ in 0..50 {
        fs::rename(write(host.path().join("draft"), "new"), &file).unwrap();
        if file.metadata().unwrap().ino() == number {
            break;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    (0..RUNS).for_each(|_| assert_eq!(daemon.run(&format!("print(open({file:?}).read())")).printed(), "new"));
}

#[test]
fn a_preloaded_package_that_is_upgraded_is_imported_anew() {
    let venv = Venv::new();
    write(venv.site_packages.join("library.py"), "version = 1");
    let daemon = Daemon::with(Setup { python: venv.python(), profile: "preload = ['library']", ..Setup::default() });
    fs::rename(write(venv.site_packages.join("draft"), "version = 2"), venv.site_packages.join("library.py")).unwrap();
    assert_eq!(daemon.run("import library; print(library.version)").printed(), "2");
}

#[test]
fn a_template_that_hangs_is_replaced() {
    let daemon = Daemon::start();
    let stop_template = || {
        let pid = template_pid(&daemon);
        kill(Pid::from_raw(pid.as_i64().unwrap() as i32), Signal::SIGSTOP).unwrap();
        pid
    };
    stop_template();
    (0..RUNS).for_each(|_| assert_eq!(daemon.run("print(1)").printed(), "1"));
    let stopped = stop_template();
    eventually("status no longer calls it warm", || template_pid(&daemon) != stopped);
    assert_eq!(daemon.run("print(1)").printed(), "1");
}

#[test]
fn clients_give_up_on_a_stopped_daemon_and_name_it() {
    let daemon = Daemon::start();
    let mut clients = vec![daemon.start_run("import time; time.sleep(600)")];
    daemon.signal(Signal::SIGSTOP);
    clients
        .extend([&["run", "-"][..], &["status"], &["stop"]].map(|args| spawn_with_input(&mut daemon.anvil(args), "1")));
    eventually("they give up", || clients.iter_mut().all(|client| client.try_wait().unwrap().is_some()));
    daemon.signal(Signal::SIGCONT);
    for client in clients {
        let named = format!("does not answer; process {} may be stopped", daemon.process.id());
        CommandOutput::from(client.wait_with_output().unwrap()).assert_exit(5, &named);
    }
    assert_eq!(daemon.run("print(1)").printed(), "1");
}

#[test]
fn clients_wait_for_a_slow_start_and_a_silent_run() {
    let (venv, home) = (Venv::new(), world_writable_dir());
    write(venv.site_packages.join("slow.py"), "import time; time.sleep(16)");
    write(home.path().join("config/anvil/profiles/default.toml"), "preload = ['slow']");
    let anvil = |args: &[&str], code| {
        run_with_input(anvil_at(ANVIL.as_ref(), home.path()).env("ANVIL_PYTHON", venv.python()).args(args), code)
    };
    let ran = anvil(&["run", "-"], "import time; time.sleep(16); print(1)");
    anvil(&["stop"], "");
    assert_eq!(ran.stdout, "1\n", "{ran:#?}");
}

#[test]
fn clients_wait_while_a_served_daemon_builds_its_environment() {
    let home = world_writable_dir();
    let building = fs::File::open(write(home.path().join("data/anvil/env.lock"), "")).unwrap();
    building.lock().unwrap();
    let spawn =
        |command| spawn_with_input(anvil_at(ANVIL.as_ref(), home.path()).args([command, "--socket", "anvil.sock"]), "");
    let mut daemon = spawn("serve");
    eventually("it listens", || home.path().join("anvil.sock").exists());
    let mut client = spawn("status");
    std::thread::sleep(Duration::from_secs(16));
    let is_waiting = client.try_wait().unwrap().is_none();
    daemon.kill().and_then(|()| daemon.wait()).unwrap();
    CommandOutput::from(client.wait_with_output().unwrap()).assert_exit(5, "was lost");
    assert!(is_waiting);
}
