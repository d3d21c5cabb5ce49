//! The daemon that a client starts on demand, and the private Python environment that the first run builds.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::Path,
    process::Command,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};

use crate::support::*;

#[test]
fn clients_that_start_together_share_one_private_daemon_until_it_is_stopped() {
    let user = NewUser::with_python();
    let clients: Vec<_> = (0..4).map(|_| spawn_with_input(&mut user.anvil(&["run", "-"]), "print(1)")).collect();
    for client in clients {
        assert_eq!(client.wait_with_output().unwrap().stdout, b"1\n");
    }
    let (state, pid) = (user.path("state/anvil"), user.daemon_pid());
    assert_eq!(state.metadata().unwrap().mode() & 0o777, 0o700);
    eventually("one log has all runs", || {
        fs::read_to_string(state.join("daemon.log")).unwrap().matches("run_id").count() == 4
    });
    run_with_input(&mut user.anvil(&["stop"]), "").assert_exit(0, "has stopped");
    assert!(!processes::is_running(pid));
    run_with_input(&mut user.anvil(&["stop"]), "").assert_exit(0, "no daemon is running");
}

#[test]
fn a_secret_in_the_starting_clients_environment_reaches_no_jail() {
    // The pattern matches the secret's two halves with a lookahead, so the search itself never puts the secret in
    // memory.
    const SEARCH: &str = r#"
import ctypes, os, re
found = any(re.search("hunter(?=2-swordfish)", value) for value in os.environ.values())
for line in open("/proc/self/maps").read().splitlines():
    start, end = (int(address, 16) for address in line.split()[0].split("-"))
    if line.endswith(("[stack]", "[heap]")) or line.split()[1:3] == ["rw-p", "00000000"] and end - start <= 1 << 20:
        found |= bool(re.search(b"hunter(?=2-swordfish)", (ctypes.c_char * (end - start - 4096)).from_address(start + 4096 * line.endswith("[stack]"))))
print(found)
"#;
    let (user, secret) = (NewUser::with_python(), ("API_KEY", "hunter2-swordfish"));
    let hidden = format!("import os; os.environ.clear()\n{SEARCH}");
    assert_eq!(run_ok(Command::new(tools::python()).args(["-c", &hidden]).envs([secret])), "True\n");
    assert_eq!(run_with_input(user.anvil(&["run", "-", "--json"]).envs([secret]), SEARCH).json().printed(), "False");
    let process = format!("/proc/{}", user.daemon_pid());
    assert!(!fs::read_to_string(format!("{process}/environ")).unwrap().contains("hunter2"));
    assert_eq!(fs::read_link(format!("{process}/cwd")).unwrap(), Path::new("/"));
}

#[test]
fn a_socket_path_that_is_too_long_gets_an_error_with_a_workaround() {
    let user = NewUser::with_python();
    let run = || {
        let mut command = user.anvil(&["run", "-"]);
        command.env("XDG_STATE_HOME", user.path("x".repeat(150)));
        command
    };
    run_with_input(&mut run(), "print(1)")
        .assert_exit(5, "limit of 107 bytes; give a shorter --socket, or set XDG_RUNTIME_DIR");
    assert_eq!(run_with_input(run().env("XDG_RUNTIME_DIR", user.path("state")), "print(1)").stdout, "1\n");
}

#[test]
fn the_client_reports_why_the_daemon_did_not_start() {
    let user = NewUser::with_python();
    write(user.path("config/anvil/profiles/mine.toml"), "colour = 'red'");
    run_with_input(&mut user.anvil(&["run", "-"]), "pass")
        .assert_exit(5, "did not start: profile 'mine': unknown field `colour`");
    run_with_input(&mut user.anvil(&["env", "add", "six"]), "").assert_exit(2, "install with its own pip");
}

#[test]
fn a_start_lock_that_is_never_released_is_an_error_that_names_its_holder() {
    let user = NewUser::with_python();
    let lock = fs::File::open(write(user.path("state/anvil/start.lock"), "")).unwrap();
    lock.lock().unwrap();
    let mut client = spawn_with_input(&mut user.anvil(&["run", "-"]), "pass");
    eventually("the client gives up", || client.try_wait().unwrap().is_some());
    CommandOutput::from(client.wait_with_output().unwrap())
        .assert_exit(5, &format!("process {} holds", std::process::id()));
}

#[test]
fn the_log_stays_within_two_files_of_4_mb() {
    let (user, state) = (NewUser::with_python(), Path::new("state/anvil"));
    user.daemon_pid();
    // Each reload logs the unknown key.
    write(user.path("config/anvil/profiles/mine.toml"), format!("{} = 1", "k".repeat(300_000)));
    for _ in 0..40 {
        run_with_input(&mut user.anvil(&["reload"]), "");
    }
    run_ok(&mut user.anvil(&["stop"]));
    let logs = ["daemon.log", "daemon.log.1"].map(|name| fs::read_to_string(user.path(state).join(name)).unwrap());
    assert!(logs.iter().all(|log| log.len() <= 4 << 20) && logs[0].contains("stopping"));
    assert!(!user.path(state).join("daemon.log.2").exists());
}

#[test]
fn an_idle_daemon_exits() {
    let user = NewUser::with_python();
    run_with_input(&mut user.anvil(&["serve", "--idle-exit", "1"]), "").assert_exit(0, "stopping");
}

#[test]
fn the_first_run_builds_an_environment_even_after_an_interruption() {
    let user = NewUser::new();
    let mut first = spawn_with_input(user.anvil(&["run", "-"]).env("ANVIL_INSTALLER", "pip").process_group(0), "pass");
    let mut progress = BufReader::new(first.stderr.take().unwrap()).lines();
    assert!(progress.any(|line| line.unwrap().contains("Installing")));
    killpg(Pid::from_raw(first.id() as i32), Signal::SIGKILL).unwrap();
    first.wait().unwrap();

    let stack = "import numpy, pandas, matplotlib, openpyxl, lxml, PIL, python_calamine, scipy, sklearn, seaborn, pyarrow, \
                 yaml, jinja2, tabulate, xlrd, xlsxwriter, docx, pypdf";
    run_with_input(user.anvil(&["run", "-", "--json"]).env("ANVIL_INSTALLER", "pip"), stack).json().printed();
}
