//! The kernel's mechanisms, a file for each, and the only `unsafe` code.

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("Anvil's jail needs Linux on x86-64 or aarch64");

mod control;
mod linux;
mod step;

pub use control::Control;
pub use linux::*;
pub use step::{Step, StepError};
