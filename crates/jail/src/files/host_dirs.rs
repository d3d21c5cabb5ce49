//! Without namespaces, each jail keeps its files in a directory on the host.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    os::unix::fs::{DirBuilderExt, PermissionsExt, chown},
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use super::{cleanup_process::CleanupProcess, walk::remove_tree};
use crate::{
    error::{Step, StepError},
    user::JailUser,
};

/// The directory below `$TMPDIR` that holds all of a daemon's `JailDir`s. It is created on first use.
pub struct HostDirs {
    pub(crate) user: JailUser,
    root: OnceLock<Result<Arc<RootDir>, StepError>>,
}

/// The cleanup process deletes the directory once this is dropped, or the daemon dies.
pub(crate) struct RootDir {
    pub path: PathBuf,
    pub cleanup: CleanupProcess,
    /// systemd-tmpfiles deletes old temporary files, but skips a directory that is locked.
    _lock: File,
}

/// A private directory that the jails' account owns. Dropping it deletes it.
pub struct JailDir {
    pub path: PathBuf,
    pub(crate) root: Arc<RootDir>,
}

impl HostDirs {
    pub fn new(user: JailUser) -> Arc<Self> {
        Arc::new(Self { user, root: OnceLock::new() })
    }

    pub(crate) fn create_dir(&self) -> Result<JailDir, StepError> {
        let root = self.root.get_or_init(|| RootDir::create().map(Arc::new)).clone()?;
        let path = root.path.join(&uuid::Uuid::new_v4().simple().to_string()[..12]);
        let step = format_args!("make the directory {}", path.display());
        DirBuilder::new().mode(0o700).create(&path).step(step)?;
        chown(&path, Some(self.user.uid), Some(self.user.gid)).step(step)?;
        Ok(JailDir { path, root })
    }
}

impl RootDir {
    fn create() -> Result<Self, StepError> {
        let step = format!("make a directory in {}", std::env::temp_dir().display());
        let directory = tempfile::Builder::new().prefix("anvil-jails-").tempdir().step(&step)?;
        // Under a root daemon, the jails' account can pass through the directory but cannot list it.
        fs::set_permissions(&directory, Permissions::from_mode(0o711)).step(&step)?;
        let path = directory.path().canonicalize().step(&step)?;
        let cleanup = CleanupProcess::start(&path)?;
        let lock = File::open(directory.keep()).step(&step)?;
        let _ = lock.lock_shared();
        Ok(Self { path, cleanup, _lock: lock })
    }
}

impl Drop for JailDir {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.path);
        // If this fails, or the runtime has stopped, the cleanup process deletes what is left.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn_blocking(move || remove_tree(&path));
        }
    }
}
