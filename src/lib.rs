//! Anvil runs model-written Python in a fresh kernel jail.
//!
//! Its interfaces are the `anvil` command and the gRPC API in `proto/anvil/v1/`.

// Much of the shared code is reached only by the rungs that Linux has.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

// Each module imports only from those below it.
#[cfg(any(test, fuzzing))]
pub mod fuzz;

mod cli;

mod console;

mod mcp;

mod agent;

mod verify;

mod client;

mod daemon;

mod supervisor;

mod inspector;

mod runtime;

#[allow(unsafe_code)]
mod jail;

mod api;

mod precheck;

mod diff;

mod policy;

/// Runs the `anvil` command with this process's arguments.
///
/// Call it before any thread starts: the daemon re-executes its own binary for helpers that must have only one.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
