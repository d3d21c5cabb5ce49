//! The trusted core: everything that must be right for code in a jail to stay there, and all of Anvil's `unsafe`.
//!
//! Read the modules in this order. Each uses only those before it. `docs/security.md` says what to check in each.
//!
//! | Module | Job |
//! |---|---|
//! | `error` | The error of a failed set-up step |
//! | `sys` | System calls that no crate wraps safely |
//! | `user` | The account that jails run as, and giving up root |
//! | `processes` | Starting, signalling and measuring processes; rlimits and cgroups |
//! | `files` | Which host paths a jail sees, and safe access to the files in a jail |
//! | `syscalls` | The seccomp filter, and the answers to the calls that it passes to the daemon |
//! | `linux` | Building a jail from namespaces, mounts and Landlock |
//! | `lockdown` | The Python with which a worker locks itself in |
//! | `control`, `jail`, `workers` | Starting a worker in a jail, talking to it, holding it to its limits, and freezing its copies |
//! | `macos` | Starting a worker under Seatbelt |
//! | `parser_sandbox`, `parser_server` | The confinement of the inspector, which parses untrusted files |

#![allow(unsafe_code)]

#[cfg(not(any(target_os = "macos", all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))))]
compile_error!("Anvil needs Linux on x86-64 or aarch64, or macOS");

mod control;
mod error;
mod files;
mod jail;
#[cfg(target_os = "linux")]
mod linux;
mod lockdown;
mod macos;
pub mod parser_sandbox;
#[cfg(target_os = "linux")]
pub mod parser_server;
mod processes;
mod sys;
#[cfg(target_os = "linux")]
pub mod syscalls;
mod user;
mod workers;

use std::process::ExitCode;

use anvil_policy::Isolation;

#[cfg(target_os = "macos")]
pub use self::macos::run_unprivileged;
pub use self::{
    control::Control,
    error::{Step, StepError},
    files::*,
    jail::Jail,
    lockdown::Guest,
    processes::{Cgroups, Exit, ProcessSet, ProcessTree, Sample, is_running, rlimits::Rlimit},
    sys::{close_stray_descriptors, heap, inherited_listener, peer_groups, signal_thread, total_memory_bytes},
    user::JailUser,
    workers::*,
};
#[cfg(target_os = "linux")]
pub use self::{
    linux::{keeper_client::JailPlan, run_unprivileged},
    processes::{Process, read_status, reap_process_group},
};

/// The isolation levels that this platform has, strongest first.
pub const ISOLATION_LEVELS: &[Isolation] = if cfg!(target_os = "macos") {
    &[Isolation::Seatbelt]
} else {
    &[Isolation::Full, Isolation::Namespaces, Isolation::Landlock]
};

/// If this process was started as one of the daemon's helpers, does that helper's job and returns its exit code.
/// Call this first in `main`, before any thread is started.
pub fn run_helper() -> Option<ExitCode> {
    match std::env::args_os().next()?.to_str()? {
        files::cleanup_process::NAME => Some(files::cleanup_process::main()),
        #[cfg(target_os = "linux")]
        name => linux::run_helper(name),
        #[cfg(target_os = "macos")]
        _ => None,
    }
}
