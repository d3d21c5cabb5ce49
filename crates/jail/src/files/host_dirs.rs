//! Without namespaces, a jail's files are in a directory of the host: a plot in the daemon's yard.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt, chown},
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use anvil_policy::Layout;

use crate::{
    Capacity, Disk, Ground, Jail, JailUser, Process, Step, StepError, disk,
    warden::{self, Warden},
};

/// Made when it is first needed. Its warden deletes it once this has been dropped, or the daemon has died.
pub struct Yard {
    user: JailUser,
    grounds: OnceLock<Result<(PathBuf, Warden, File), StepError>>,
}

/// Deleted when dropped.
pub struct Plot {
    pub path: PathBuf,
    yard: Arc<Yard>,
}

/// A jail's hold on its plot.
pub struct Lease {
    plot: Arc<Plot>,
    worker: Option<Arc<Process>>,
}

/// A worker's hold on its plot.
pub struct Tenancy {
    plot: Arc<Plot>,
    pid: u32,
}

impl Yard {
    pub fn new(user: JailUser) -> Arc<Self> {
        Arc::new(Self { user, grounds: OnceLock::new() })
    }

    fn grounds(&self) -> Result<&(PathBuf, Warden, File), StepError> {
        let open = || {
            let step = format!("make a directory in {}", std::env::temp_dir().display());
            let directory = tempfile::Builder::new().prefix("anvil-jails-").tempdir().step(&step)?;
            // The jails' account may pass through it, and cannot list it unless it is the daemon's own.
            fs::set_permissions(&directory, Permissions::from_mode(0o711)).step(&step)?;
            let path = directory.path().canonicalize().step(&step)?;
            let warden = Warden::start(&path)?;
            // systemd's cleaning of old temporary files passes over a directory that is locked.
            let lock = File::open(directory.keep()).step(&step)?;
            let _ = lock.lock_shared();
            Ok((path, warden, lock))
        };
        self.grounds.get_or_init(open).as_ref().map_err(Clone::clone)
    }

    fn tell_warden(&self, pid: i64) -> Result<(), StepError> {
        self.grounds()?.1.tell(pid).step("tell the warden of a worker")
    }

    /// It belongs to the jails' account.
    pub fn plot(self: &Arc<Self>) -> Result<Plot, StepError> {
        let path = self.grounds()?.0.join(&uuid::Uuid::new_v4().simple().to_string()[..12]);
        let made = DirBuilder::new()
            .mode(0o700)
            .create(&path)
            .and_then(|()| chown(&path, Some(self.user.uid), Some(self.user.gid)));
        made.step(format_args!("make the directory {}", path.display()))?;
        Ok(Plot { path, yard: self.clone() })
    }

    pub fn build_jail(self: &Arc<Self>, subdirectory: Option<&str>, capacity: Capacity) -> Result<Jail, StepError> {
        let (plot, user) = (self.plot()?, self.user);
        let (layout, _ids) = (Layout::on_host(&plot.path), user.for_files());
        let build = || -> io::Result<_> {
            layout.writable(subdirectory).iter().try_for_each(fs::create_dir_all)?;
            Ok((File::open(&layout.work)?.into(), Disk::on_host(&plot.path, user, capacity)?.into()))
        };
        let (work, disk) = build().step("make the working directory")?;
        let ground = Ground::Host(Lease { plot: plot.into(), worker: None });
        Ok(Jail { user, work, layout, disk, has_own_user_namespace: false, ground })
    }
}

impl Lease {
    pub(super) fn admit(&mut self, worker: &Arc<Process>) -> Result<Tenancy, StepError> {
        self.worker = Some(worker.clone());
        self.plot.yard.tell_warden(worker.pid.into())?;
        Ok(Tenancy { plot: self.plot.clone(), pid: worker.pid })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.worker.iter().for_each(|worker| worker.kill());
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        warden::end_worker(self.pid);
        let _ = self.plot.yard.tell_warden(-i64::from(self.pid));
    }
}

impl Drop for Plot {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.path);
        // What is left, the warden removes in the end.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn_blocking(move || disk::remove(&path));
        }
    }
}
