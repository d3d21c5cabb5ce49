//! Runs the Python client's benchmark against a daemon of its own.

#[allow(dead_code, unused_imports)]
#[path = "../tests/anvil/support/mod.rs"]
mod support;

use std::process::ExitCode;

use support::{Daemon, Setup, tools};

fn main() -> ExitCode {
    let mut python = tools::client_python();
    // The jail uses the client's interpreter, so that both sides of the comparison have the same Python and pandas.
    let daemon = Daemon::with(Setup { python: python.get_program().into(), profile: "", ..Setup::default() });
    let has_met_targets = python.arg("clients/python/benchmark.py").arg(&daemon.socket).status().unwrap().success();
    if has_met_targets { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
