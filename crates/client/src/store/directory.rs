//! The layout of one run's directory, and the lock that keeps it from being evicted while it is in use.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Seek, Write},
    os::{
        fd::AsFd,
        unix::fs::{DirBuilderExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    time::SystemTime,
};

use anvil_policy::{Fingerprint, RelativePath};

use crate::error::ChangeError;

/// Copies of the inputs, as the run was given them.
pub const ORIGINALS: &str = "originals";
/// The files that the script wrote.
pub const OUTPUTS: &str = "outputs";
/// Files that `apply` replaced although they were not inputs. Each is named by its hash.
pub const DISPLACED: &str = "displaced";
/// The outputs merged into their originals, and the baselines for that. A merged file is named by its own hash, and a
/// baseline by that of its input.
pub const MERGED: &str = "merged";
pub const BASELINES: &str = "baselines";
pub const CODE: &str = "code.py";
/// See `RunRecord`. A directory without this file is a run in progress, or one that was interrupted.
pub const RECORD: &str = "record.json";
/// The stored comparison of the outputs with the inputs.
pub const DIFFS: &str = "diffs.json";
/// See `Turn`.
pub const TURNS: &str = "turns.json";
/// See `Download`.
pub const DOWNLOADS: &str = "downloads.json";
/// See `Journal`.
pub const APPLIED: &str = "applied.json";

/// One run's directory. It holds a shared lock, so the run is not evicted or purged while this value exists.
pub struct RunDirectory {
    pub path: PathBuf,
    handle: File,
}

impl RunDirectory {
    pub(super) fn create(path: PathBuf) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        Self::open(path)
    }

    pub(super) fn open(path: PathBuf) -> io::Result<Self> {
        let handle = File::open(&path)?;
        // On a file system without locks, eviction cannot take its own lock either, and so it spares the run.
        let _ = handle.lock_shared();
        Ok(Self { path, handle })
    }

    /// Creates one of the run's own files, such as `CODE`.
    pub(super) fn create_file(&self, name: &str) -> io::Result<File> {
        make_private(File::create_new(self.path.join(name))?)
    }

    /// Creates a file in `ORIGINALS` or `OUTPUTS`. The jail may have chosen `name`, so no link is followed.
    pub(super) fn create_file_in(&self, subdirectory: &str, name: &RelativePath) -> io::Result<File> {
        fs::create_dir_all(self.path.join(subdirectory))?;
        let subdirectory = anvil_jail::open_subdirectory(self.handle.as_fd(), subdirectory)?;
        make_private(anvil_jail::create_beneath(subdirectory.as_fd(), name)?)
    }

    /// Writes a file of `MERGED` or `BASELINES`, whole or not at all. Returns its path.
    pub(super) fn save_in(&self, subdirectory: &str, name: &str, bytes: &[u8]) -> io::Result<PathBuf> {
        fs::create_dir_all(self.path.join(subdirectory))?;
        let mut file = tempfile::NamedTempFile::new_in(self.path.join(subdirectory))?;
        file.write_all(bytes)?;
        let path = self.path_in(subdirectory, name);
        file.persist(&path)?;
        Ok(path)
    }

    pub(super) fn path_in(&self, subdirectory: &str, name: &str) -> PathBuf {
        self.path.join(subdirectory).join(name)
    }
}

fn make_private(file: File) -> io::Result<File> {
    file.set_permissions(Permissions::from_mode(0o600))?;
    Ok(file)
}

pub fn modified_time(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}

/// Opens a regular file only if it still has this hash. The user is told where outputs are, and may have edited one.
pub fn open_verified(path: &Path, sha256: &str) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other(ChangeError::NoLongerRegularFile));
    }
    let mut file = File::open(path)?;
    if Fingerprint::of(&file)?.sha256() != sha256 {
        return Err(io::Error::other(ChangeError::Tampered));
    }
    file.rewind()?;
    Ok(file)
}
