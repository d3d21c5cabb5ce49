//! Namespaces, Landlock, seccomp and cgroups.

mod attempt;
mod broker;
mod cgroup;
mod channel;
mod confinement;
mod handle;
mod helpers;
mod ids;
mod keeper;
mod landlock;
mod launcher;
mod loopback;
mod mounts;
mod notify;
mod process;
mod seccomp;
mod sys;

use std::{fs::File, io, os::unix::net::UnixListener};

use anvil_policy::Isolation;

pub use attempt::{Address, Attempt, FileUse, Window};
pub use broker::Alteration;
pub use cgroup::{Cgroup, Cgroups};
pub use channel::Channel;
pub(super) use handle::Keeper;
pub use handle::{Site, TemplateProcess};
pub use helpers::run_unprivileged;
pub(super) use helpers::{allow_only_computation, own_binary, run_own_helper};
pub use notify::{Answer, Listener, Notification};
pub(super) use process::deleted_files;
pub use process::{Process, is_running, is_stopped, lock_holder, reap_strays};
pub use seccomp::{OWN_PID, compile_filters};
pub use sys::{close_stray_descriptors, peer_groups, signal_thread};

pub const ISOLATION_LEVELS: &[Isolation] = &[Isolation::Full, Isolation::Namespaces, Isolation::Landlock];
pub(super) const MAX_DESCRIPTORS: Option<u64> = None;

/// A file in memory, with no name.
pub fn anonymous_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("anvil", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

/// The socket that systemd holds for this service, if it started this process. Call it while there is one thread.
pub fn inherited_listener() -> io::Result<Option<UnixListener>> {
    listenfd::ListenFd::from_env().take_unix_listener(0)
}

pub fn total_memory_bytes() -> Option<u64> {
    Some(nix::sys::sysinfo::sysinfo().ok()?.ram_total())
}
