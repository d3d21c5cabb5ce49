//! The kernel's mechanisms, a file for each, and the only `unsafe` code.

#![allow(unsafe_code)]

#[cfg(not(any(target_os = "macos", all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))))]
compile_error!("Anvil needs Linux on x86-64 or aarch64, or macOS");

pub mod computation;
mod control;
mod disk;
mod files;
pub mod heap;
mod helper;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod plot;
mod rlimits;
pub mod seatbelt;
mod step;
mod user;
mod view;
mod warden;

use std::{os::fd::OwnedFd, sync::Arc};

use anvil_policy::Layout;

pub use control::Control;
pub use disk::{Capacity, Disk, DiskUse};
pub use files::beneath::{create_beneath, open_beneath, open_subdirectory, remove_beneath};
pub use helper::{Program, run_helper};
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(target_os = "macos")]
use macos as platform;
pub use platform::*;
pub use plot::{Plot, Yard};
pub use rlimits::{Rlimit, rlimits};
pub use step::{Step, StepError};
pub use user::JailUser;
pub use view::View;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
#[serde(default)]
pub struct Sample {
    pub cpu_seconds: f64,
    pub peak_resident_bytes: u64,
    pub resident_bytes: u64,
    pub threads: u64,
}

/// A jail. Dropping it ends every process inside.
pub struct Jail {
    pub user: JailUser,
    /// The working directory. `..` from it leads out of it.
    pub work: OwnedFd,
    pub layout: Layout,
    pub disk: Arc<Disk>,
    /// Only then does the kernel count its threads apart from others'.
    pub has_own_user_namespace: bool,
    ground: Ground,
}

enum Ground {
    #[cfg(target_os = "linux")]
    Namespaces(linux::Keeper),
    Host(plot::Lease),
}

impl Jail {
    pub async fn resize(&mut self, capacity: Capacity) -> Result<(), StepError> {
        match &mut self.ground {
            #[cfg(target_os = "linux")]
            Ground::Namespaces(keeper) => return keeper.resize(capacity).await,
            Ground::Host(_) => self.disk.resize(capacity),
        }
        Ok(())
    }

    /// A listener at `policy::PROXY` in the jail's own network namespace.
    pub async fn listen(&self) -> Result<tokio::net::TcpListener, StepError> {
        match &self.ground {
            #[cfg(target_os = "linux")]
            Ground::Namespaces(keeper) => keeper.listen().await,
            Ground::Host(_) => Err(StepError::new("start the egress proxy", "this jail has no network of its own")),
        }
    }

    /// Ties a worker's life to this jail's, where no pid namespace does. The result is to be held until it has ended.
    pub fn admit(&mut self, worker: &Arc<Process>) -> Result<Option<plot::Tenancy>, StepError> {
        match &mut self.ground {
            #[cfg(target_os = "linux")]
            Ground::Namespaces(_) => Ok(None),
            Ground::Host(lease) => {
                self.layout.own_proc = format!("/proc/{}", worker.pid).into();
                self.disk.watch(worker.pid);
                lease.admit(worker).map(Some)
            }
        }
    }
}

/// Readies this process to own jails.
pub fn become_supervisor() -> Result<(), StepError> {
    use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};

    // Keepers are orphaned on purpose, and workers when their template dies.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true).step("become a subreaper")?;
    let (_, most) = getrlimit(RLIMIT_NOFILE).step("read the descriptor limit")?;
    setrlimit(RLIMIT_NOFILE, MAX_DESCRIPTORS.map_or(most, |limit| most.min(limit)), most)
        .step("raise the descriptor limit")
}
