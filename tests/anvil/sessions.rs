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
