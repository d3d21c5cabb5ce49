//! One jail: a place for one worker and its files. It is used once.

use std::{
    fs::{self, File},
    io,
    sync::Arc,
};

use anvil_policy::Layout;

use crate::{
    error::{Step, StepError},
    files::{Capacity, Disk, HostDirs, JailDir, WorkDir},
    processes::{Process, ProcessTree},
    user::JailUser,
};

#[cfg(target_os = "linux")]
use crate::linux::keeper_client::Keeper;

/// Dropping it kills its worker.
pub struct Jail {
    pub user: JailUser,
    /// The jail's directories, as its code sees them.
    pub layout: Layout,
    pub work_dir: Arc<WorkDir>,
    pub disk: Arc<Disk>,
    /// Set if code may start processes.
    pub tree: Option<Arc<ProcessTree>>,
    /// Only then does the kernel count the jail's threads apart from those of the rest of its account.
    pub(crate) has_own_user_namespace: bool,
    pub(crate) backend: Backend,
}

pub enum Backend {
    #[cfg(target_os = "linux")]
    Namespaces(Keeper),
    HostDirectory {
        directory: Arc<JailDir>,
        worker: Option<Arc<Process>>,
    },
}

/// Keeps a jail's directory until its worker has ended. Dropping it kills whatever that worker started.
pub struct CleanupGuard {
    directory: Arc<JailDir>,
    pid: u32,
}

impl Jail {
    /// A jail without namespaces.
    pub fn on_host(host_dirs: &HostDirs, subdirectory: Option<&str>, capacity: Capacity) -> Result<Self, StepError> {
        let (directory, user) = (host_dirs.create_dir()?, host_dirs.user);
        let layout = Layout::on_host(&directory.path);
        let create = || -> io::Result<_> {
            let _ids = user.use_for_files();
            layout.writable(subdirectory).iter().try_for_each(fs::create_dir_all)?;
            let work_dir = WorkDir { user, directory: File::open(&layout.work)?.into() };
            Ok((work_dir.into(), Disk::for_directory(&directory.path, user, capacity)?.into()))
        };
        let (work_dir, disk) = create().step("make the working directory")?;
        let backend = Backend::HostDirectory { directory: directory.into(), worker: None };
        Ok(Self { user, layout, work_dir, disk, tree: None, has_own_user_namespace: false, backend })
    }

    pub async fn resize(&mut self, capacity: Capacity) -> Result<(), StepError> {
        #[cfg(target_os = "linux")]
        if let Backend::Namespaces(keeper) = &mut self.backend {
            keeper.resize(capacity).await?;
        }
        if let Some(mut counter) = self.disk.counter() {
            counter.capacity = capacity;
        }
        Ok(())
    }

    /// Listens at `anvil_policy::PROXY` in the jail's own network namespace.
    pub async fn listen(&self) -> Result<tokio::net::TcpListener, StepError> {
        #[cfg(target_os = "linux")]
        if let Backend::Namespaces(keeper) = &self.backend {
            return keeper.listen().await;
        }
        Err(StepError::new("start the egress proxy", "this jail has no network of its own"))
    }

    /// Without a pid namespace, the cleanup process must know the worker. Hold the guard until the worker has ended.
    pub(crate) fn register_worker(&mut self, process: &Arc<Process>) -> Result<Option<CleanupGuard>, StepError> {
        let Some(directory) = self.set_worker(process) else { return Ok(None) };
        let pid = process.pid;
        self.layout.own_proc = format!("/proc/{pid}").into();
        directory.root.cleanup.add_worker(pid)?;
        Ok(Some(CleanupGuard { directory, pid }))
    }

    /// Tells a jail without namespaces which process to measure and to kill. Returns its directory.
    pub(crate) fn set_worker(&mut self, process: &Arc<Process>) -> Option<Arc<JailDir>> {
        if let Some(mut counter) = self.disk.counter() {
            (counter.worker_pid, counter.mapped) = (Some(process.pid), Vec::new());
        }
        match &mut self.backend {
            #[cfg(target_os = "linux")]
            Backend::Namespaces(_) => None,
            Backend::HostDirectory { directory, worker } => {
                *worker = Some(process.clone());
                Some(directory.clone())
            }
        }
    }
}

impl Drop for Backend {
    /// With namespaces, dropping the keeper is enough.
    fn drop(&mut self) {
        if let Self::HostDirectory { worker: Some(worker), .. } = self {
            worker.kill();
        }
    }
}

impl Drop for CleanupGuard {
    fn drop(&mut self) {
        self.directory.root.cleanup.remove_worker(self.pid);
    }
}
