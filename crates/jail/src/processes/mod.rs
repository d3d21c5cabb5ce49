//! Starting, signalling and measuring processes, and the limits that the kernel puts on them.

mod cgroup;
pub mod helper;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
pub mod rlimits;
mod status;
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
mod tree;

pub use cgroup::{Cgroup, Cgroups};
#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
pub use status::{DeletedFile, Exit, Sample, status_number};
pub use tree::{ProcessSet, ProcessTree, WORKER_PID};
