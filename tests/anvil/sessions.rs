//! Runs the tests of rolling back, in `tests/sessions/`, against a daemon at each isolation level.

use crate::support::*;

fn run_session_tests(daemon: &Daemon, level: &str) {
    let mut python = tools::client_python();
    python.env("ANVIL_SOCKET", &daemon.socket).env("ANVIL_ISOLATION", level);
    python.env("ANVIL_PID", daemon.process.id().to_string());
    run_pytest(python, &["tests/sessions"]);
}

#[test]
fn frozen_copies_serve_at_every_linux_level() {
    for (level, daemon) in Daemon::at_every_level(NO_PRELOAD) {
        run_session_tests(&daemon, level);
    }
}

/// Like macOS, this level has no frozen copies.
#[test]
fn replay_serves_where_there_is_no_fork() {
    run_session_tests(
        &Daemon::with(Setup { args: &["--isolation", "rlimit-only"], ..Setup::default() }),
        "rlimit-only",
    );
}

#[test]
fn frozen_copies_die_with_the_daemon() {
    let hold_marks = "import time, anvil_sandbox\nsession = anvil_sandbox.Client().session()\n\
                      for _ in range(3): session.run('pass'); session.checkpoint()\ntime.sleep(600)";
    for level in ["full", "landlock"] {
        let daemon = Daemon::with(Setup { args: &["--isolation", level], ..Setup::default() });
        let mut client =
            spawn_with_input(tools::client_python().args(["-c", hold_marks]).env("ANVIL_SOCKET", &daemon.socket), "");
        let is_stopped = |pid: &u32| anvil_jail::read_status(*pid).is_some_and(|status| status.state.starts_with('T'));
        let mut stopped = Vec::new();
        eventually("the worker and its three copies are stopped", || {
            stopped = processes::descendants(daemon.process.id()).into_iter().filter(is_stopped).collect();
            stopped.len() == 4
        });
        daemon.signal(nix::sys::signal::Signal::SIGKILL);
        eventually("they have ended", || !stopped.iter().any(|pid| processes::is_running(*pid)));
        client.kill().and_then(|()| client.wait()).unwrap();
    }
}
