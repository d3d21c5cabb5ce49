//! The `full` rung: six namespaces, Landlock and seccomp.

mod attempt;
mod cgroup;
mod channel;
pub mod computation;
mod confinement;
mod handle;
mod helper;
mod ids;
mod keeper;
mod landlock;
mod launcher;
mod loopback;
mod mounts;
mod notify;
mod process;
mod rlimits;
mod seccomp;
mod sys;
mod view;

pub use attempt::{Address, Attempt, FileUse, Window};
pub use cgroup::{Cgroup, Cgroups};
pub use channel::Channel;
pub use handle::{Jail, TemplateProcess};
pub use helper::{run_helper, run_unprivileged};
pub use ids::JailUser;
pub use keeper::Capacity;
pub use launcher::Program;
pub use notify::{Answer, Listener, Notification};
pub use process::{Exit, Process, Sample};
pub use rlimits::{Rlimit, rlimits};
pub use seccomp::compile_filters;
pub use sys::{close_stray_descriptors, peer_groups, signal_thread};
pub use view::View;

/// The name of the isolation that this module builds.
pub const RUNG: &str = "full";
/// The mechanisms that it is made of.
pub const MECHANISMS: [&str; 3] = ["namespaces", "landlock", "seccomp"];

/// Readies this process to own jails.
pub fn become_supervisor() -> Result<(), super::StepError> {
    use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};

    use super::Step;

    // Keepers are orphaned on purpose, and workers when their template dies.
    nix::sys::prctl::set_child_subreaper(true).step("become a subreaper")?;
    let (_, most) = getrlimit(RLIMIT_NOFILE).step("read the descriptor limit")?;
    setrlimit(RLIMIT_NOFILE, most, most).step("raise the descriptor limit")
}
