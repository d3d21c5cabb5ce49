//! What macOS does differently. Jails are interpreters started under `seatbelt`.

mod ids;
mod process;
mod sys;

use std::{
    fs::File,
    io,
    os::{fd::BorrowedFd, unix::net::UnixListener},
    path::{Path, PathBuf},
    process::{ExitCode, Output, Stdio},
};

use anvil_policy::Isolation;
use nix::sys::{
    resource::{Resource, setrlimit},
    socket::{getsockopt, sockopt::LocalPeerCred},
};

use crate::{JailUser, Program, Step, StepError};

pub use process::{Process, is_running};
pub use sys::{close_stray_descriptors, total_memory_bytes};

pub const ISOLATION_LEVELS: &[Isolation] = &[Isolation::Seatbelt];
/// OPEN_MAX, above which the soft limit is refused.
pub(super) const MAX_DESCRIPTORS: Option<u64> = Some(10_240);

/// There are none here.
pub enum Cgroups {}
pub enum Cgroup {}

impl Cgroups {
    pub fn find() -> Option<Self> {
        None
    }

    pub fn name(&self) -> &'static str {
        match *self {}
    }
}

impl Cgroup {
    pub fn set_limit(&self, _bytes: u64) -> io::Result<()> {
        match *self {}
    }

    pub fn has_killed(&self) -> bool {
        match *self {}
    }
}

pub(super) fn own_binary() -> PathBuf {
    std::env::current_exe().unwrap_or_default()
}

pub(super) fn run_own_helper(_name: &str) -> Option<ExitCode> {
    None
}

/// No limit caps memory here, and the main thread's stack is fixed once the process has started.
pub(super) fn allow_only_computation(user: JailUser, _memory_bytes: u64, _stack_bytes: u64) -> Result<(), StepError> {
    user.assume().step("give up root")?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0).step("forbid core files")?;
    sys::enter_sandbox(c"(version 1) (deny default) (allow sysctl-read (sysctl-name-prefix \"hw.\"))")
        .step("enter the sandbox")
}

pub(super) fn deleted_files(pid: u32, _below: &Path) -> Vec<(u64, u64)> {
    process::deleted_files(pid)
}

/// Runs a program of the operator's outside any jail, with the daemon's environment, and never as root.
pub async fn run_unprivileged(user: JailUser, path: &Path, args: &[&str]) -> Result<Output, StepError> {
    let Program { args, environment, .. } = Program::inheriting(path, args);
    let mut command = tokio::process::Command::new(path);
    user.impose_on(command.args(args).envs(environment).current_dir("/").stdin(Stdio::null()).kill_on_drop(true));
    command.output().await.step(format_args!("run {}", path.display()))
}

/// Only the whole process can be signalled here.
pub fn signal_thread(pid: u32, _thread: u32, signal: i32) {
    let _ =
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid as i32), nix::sys::signal::Signal::try_from(signal).ok());
}

/// The first 16 of the groups that a socket's peer had when it connected.
pub fn peer_groups(socket: BorrowedFd) -> io::Result<Vec<u32>> {
    Ok(getsockopt(&socket, LocalPeerCred)?.groups().to_vec())
}

/// The socket that launchd holds for this job, if it started this process.
pub fn inherited_listener() -> io::Result<Option<UnixListener>> {
    Ok(sys::launchd_socket("Listener").map(Into::into))
}

/// A file with no name. macOS has none that stays in memory.
pub fn anonymous_file() -> io::Result<File> {
    tempfile::tempfile()
}

/// The kernel does not say who holds an `flock`.
pub fn lock_holder(_file: &File) -> Option<u32> {
    None
}
