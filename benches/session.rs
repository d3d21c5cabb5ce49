//! Runs the Python client's benchmark against a daemon at each Linux isolation level.

#[allow(dead_code, unused_imports)]
#[path = "../tests/anvil/support/mod.rs"]
mod support;

use std::process::ExitCode;

use support::{Daemon, Setup, tools};

fn main() -> ExitCode {
    let mut has_met_targets = true;
    for level in ["full", "namespaces", "landlock"] {
        println!("\nisolation: {level}");
        let mut python = tools::client_python();
        // The jail uses the client's interpreter, so that both sides of the comparison have the same Python and pandas.
        let (interpreter, args) = (python.get_program().into(), &["--isolation", level]);
        let daemon = Daemon::with(Setup { python: interpreter, profile: "", args, ..Setup::default() });
        python.arg("clients/python/benchmark.py").arg(&daemon.socket).arg(daemon.process.id().to_string());
        has_met_targets &= python.status().unwrap().success();
    }
    if has_met_targets { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
