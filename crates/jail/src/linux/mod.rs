//! Builds a jail on Linux, from namespaces, mounts and Landlock.
//!
//! The `launcher` starts a template in namespaces of its own. For each jail, a server forks a `keeper`. That creates
//! further namespaces below the template's, sets up the `mounts` and builds the `landlock` ruleset. A worker then joins
//! them, and `confinement` checks from outside that it has.

pub mod channel;
pub mod confinement;
mod keeper;
pub mod keeper_client;
pub mod landlock;
pub mod launcher;
mod loopback;
mod mounts;

use std::process::ExitCode;

pub use launcher::run_unprivileged;

pub fn run_helper(name: &str) -> Option<ExitCode> {
    match name {
        keeper::NAME => Some(channel::run_helper_main(keeper::main)),
        launcher::NAME => Some(channel::run_helper_main(launcher::main)),
        _ => None,
    }
}
