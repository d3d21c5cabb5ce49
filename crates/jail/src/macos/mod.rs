//! Jails on macOS. `seatbelt` and `spawn_exec` also compile on Linux, where the tests run them with a stand-in for
//! `sandbox-exec`.

#[cfg(target_os = "macos")]
mod helpers;
mod seatbelt;
mod spawn_exec;

#[cfg(target_os = "macos")]
pub use helpers::{confine_parser, run_unprivileged};
