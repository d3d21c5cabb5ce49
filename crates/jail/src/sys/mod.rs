//! System calls that no crate wraps safely, and those that differ between Linux and macOS.

pub mod heap;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;

pub use platform::*;
