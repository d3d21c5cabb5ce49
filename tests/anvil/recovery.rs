//! The daemon recovers when host files change or a template hangs. Clients tell a stopped daemon from a slow one.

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

use crate::support::*;

/// More runs than the pool has waiting workers, so that some runs need a new worker.
const RUNS: usize = 8;

fn template_pid(daemon: &Daemon) -> Value {
    daemon.status()["profiles"][0]["template_pid"].clone()
}

fn profile_that_mounts(file: &Path) -> String {
    format!(
        "preload = []\nfiles.read_only = ['/lib', '/lib64', '/usr/lib', '/usr/lib64', '/etc/ld.so.cache', {file:?}]"
    )
}

#[test]
fn replacing_a_mounted_file_disturbs_neither_new_nor_running_runs() {
    let host = world_writable_dir();
    let (file, draft) = (write(host.path().join("index"), "0"), host.path().join("draft"));
    for (version, (level, daemon)) in (1..).zip(Daemon::at_every_level(&profile_that_mounts(&file))) {
        let (mut running, old) = (daemon.start_run("import time; time.sleep(600)"), template_pid(&daemon));
        // Alternate between the two updates that dpkg makes: renaming a new file into place, and renaming a new symlink
        // into place.
        if version % 2 == 1 {
            write(&draft, version.to_string());
        } else {
            symlink(write(host.path().join(version.to_string()), version.to_string()), &draft).unwrap();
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
fn a_replaced_mounted_file_is_detected_even_if_its_inode_number_is_reused() {
    let host = world_writable_dir();
    let file = write(host.path().join("index"), "old");
    let daemon = Daemon::with(Setup { profile: &profile_that_mounts(&file), ..Setup::default() });
    let inode = file.metadata().unwrap().ino();
    // Replace the file until the file system reuses its inode number, which it may never do.
    for _ in 0..50 {
        fs::rename(write(host.path().join("draft"), "new"), &file).unwrap();
        if file.metadata().unwrap().ino() == inode {
            break;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    for _ in 0..RUNS {
        assert_eq!(daemon.run(&format!("print(open({file:?}).read())")).printed(), "new");
    }
}

#[test]
fn an_upgraded_preloaded_package_is_imported_again() {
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
    for _ in 0..RUNS {
        assert_eq!(daemon.run("print(1)").printed(), "1");
    }
    let stopped = stop_template();
    eventually("status no longer lists the stopped template", || template_pid(&daemon) != stopped);
    assert_eq!(daemon.run("print(1)").printed(), "1");
}

#[test]
fn clients_time_out_on_a_stopped_daemon_and_name_its_pid() {
    let daemon = Daemon::start();
    let mut clients = vec![daemon.start_run("import time; time.sleep(600)")];
    daemon.signal(Signal::SIGSTOP);
    clients
        .extend([&["run", "-"][..], &["status"], &["stop"]].map(|args| spawn_with_input(&mut daemon.anvil(args), "1")));
    eventually("the clients time out", || clients.iter_mut().all(|client| client.try_wait().unwrap().is_some()));
    daemon.signal(Signal::SIGCONT);
    for client in clients {
        let message = format!("does not answer; process {} may be stopped", daemon.process.id());
        CommandOutput::from(client.wait_with_output().unwrap()).assert_exit(5, &message);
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
    let output = anvil(&["run", "-"], "import time; time.sleep(16); print(1)");
    anvil(&["stop"], "");
    assert_eq!(output.stdout, "1\n", "{output:#?}");
}

#[test]
fn clients_wait_while_a_served_daemon_builds_its_environment() {
    let home = world_writable_dir();
    let build_lock = fs::File::open(write(home.path().join("data/anvil/env.lock"), "")).unwrap();
    build_lock.lock().unwrap();
    let spawn =
        |command| spawn_with_input(anvil_at(ANVIL.as_ref(), home.path()).args([command, "--socket", "anvil.sock"]), "");
    let mut daemon = spawn("serve");
    eventually("the daemon listens", || home.path().join("anvil.sock").exists());
    let mut client = spawn("status");
    std::thread::sleep(Duration::from_secs(16));
    let is_waiting = client.try_wait().unwrap().is_none();
    daemon.kill().and_then(|()| daemon.wait()).unwrap();
    CommandOutput::from(client.wait_with_output().unwrap()).assert_exit(5, "was lost");
    assert!(is_waiting);
}
