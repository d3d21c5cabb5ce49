//! Confinement on macOS. `seatbelt` only builds a command line, so it is also compiled and tested on Linux.

#[cfg(target_os = "macos")]
mod helpers;
pub mod seatbelt;

#[cfg(target_os = "macos")]
pub use helpers::{confine_parser, run_unprivileged};
