//! Measures how much a jail has stored.

use std::{
    collections::HashMap,
    fs::File,
    io,
    os::fd::{AsFd, OwnedFd},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use anvil_policy::Limits;
use serde::{Deserialize, Serialize};

use super::walk::{MAX_DEPTH, is_directory, walk};
use crate::{
    processes::{DeletedFile, deleted_mapped_files, deleted_open_files},
    user::JailUser,
};

/// A count is reused for this many times as long as it took, so that counting takes a tenth of the daemon's time.
const REUSE_FACTOR: u32 = 10;

/// How much a jail may store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Capacity {
    pub(crate) bytes: u64,
    pub(crate) files: u64,
}

impl From<&Limits> for Capacity {
    fn from(limits: &Limits) -> Self {
        Self { bytes: limits.disk_bytes, files: limits.file_count }
    }
}

#[derive(Clone, Copy, Default)]
pub struct DiskUse {
    pub used_bytes: u64,
    pub used_files: u64,
    pub has_too_many_bytes: bool,
    pub has_too_many_files: bool,
}

pub enum Disk {
    /// With namespaces, a jail has its own tmpfs. The kernel enforces its size.
    Tmpfs(OwnedFd),
    /// Without them, a jail has a directory on the host, and the daemon adds up its files.
    Directory(Mutex<DirectoryCounter>),
}

impl Disk {
    /// Like `measure`, but may return a recent count of a directory.
    pub fn sample(&self) -> io::Result<DiskUse> {
        let recent = self.counter().filter(|counter| Instant::now() < counter.reuse_until).map(|counter| counter.last);
        recent.map_or_else(|| self.measure(), Ok)
    }

    /// Looks again for deleted files that the worker has only mapped. That is too slow to do with every count.
    pub(crate) fn find_mapped_files(&self) {
        let Some(mut counter) = self.counter() else { return };
        let Some(pid) = counter.worker_pid.filter(|_| Instant::now() >= counter.reuse_mapped_until) else { return };
        let (started, _ids) = (Instant::now(), counter.user.use_for_files());
        // A file that is also open has a known size, and must not be taken for a mapped one once it has been closed.
        let mut open = deleted_open_files(pid);
        counter.mapped = deleted_mapped_files(pid, &counter.path);
        open.extend(deleted_open_files(pid));
        counter.mapped.retain(|mapped| open.iter().all(|open| open.inode != mapped.inode));
        counter.reuse_mapped_until = Instant::now() + started.elapsed() * REUSE_FACTOR;
    }

    pub fn measure(&self) -> io::Result<DiskUse> {
        let tmpfs = match self {
            Self::Directory(counter) => return Ok(counter.lock().unwrap_or_else(PoisonError::into_inner).count()),
            Self::Tmpfs(directory) => rustix::fs::fstatvfs(directory)?,
        };
        // The tmpfs has one page and one inode more than the limits allow, so "full" means "past the limit".
        Ok(DiskUse {
            used_bytes: (tmpfs.f_blocks - tmpfs.f_bfree) * tmpfs.f_frsize,
            used_files: tmpfs.f_files - tmpfs.f_ffree,
            has_too_many_bytes: tmpfs.f_bfree == 0,
            has_too_many_files: tmpfs.f_ffree == 0,
        })
    }

    pub(crate) fn for_directory(path: &Path, user: JailUser, capacity: Capacity) -> io::Result<Self> {
        let mut counter = DirectoryCounter {
            directory: File::open(path)?,
            path: path.to_owned(),
            user,
            capacity,
            worker_pid: None,
            when_empty: DiskUse::default(),
            last: DiskUse::default(),
            reuse_until: Instant::now(),
            mapped: Vec::new(),
            reuse_mapped_until: Instant::now(),
        };
        counter.when_empty = counter.count();
        counter.last = DiskUse::default();
        Ok(Self::Directory(counter.into()))
    }

    pub(crate) fn counter(&self) -> Option<MutexGuard<'_, DirectoryCounter>> {
        let Self::Directory(counter) = self else { return None };
        Some(counter.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

pub struct DirectoryCounter {
    directory: File,
    path: PathBuf,
    user: JailUser,
    pub(crate) capacity: Capacity,
    pub(crate) worker_pid: Option<u32>,
    /// The directories that the jail came with, which do not count against it.
    when_empty: DiskUse,
    last: DiskUse,
    reuse_until: Instant,
    pub(crate) mapped: Vec<DeletedFile>,
    reuse_mapped_until: Instant,
}

impl DirectoryCounter {
    fn count(&mut self) -> DiskUse {
        let _ids = self.user.use_for_files();
        let started = Instant::now();
        // Sizes are kept by inode, so that hard links count once.
        let (mut sizes, mut files) = (HashMap::new(), 0);
        let is_complete = walk(self.directory.as_fd(), MAX_DEPTH, &mut |stat| {
            sizes.insert(stat.st_ino, if is_directory(stat) { 0 } else { stat.st_blocks as u64 * 512 });
            files += 1;
            files <= self.when_empty.used_files + self.capacity.files
        });
        for file in self.worker_pid.into_iter().flat_map(deleted_open_files).chain(self.mapped.iter().copied()) {
            sizes.entry(file.inode).or_insert(file.bytes);
        }
        let used_bytes = sizes.values().sum::<u64>().saturating_sub(self.when_empty.used_bytes);
        self.last = DiskUse {
            used_bytes,
            used_files: files.saturating_sub(self.when_empty.used_files),
            has_too_many_bytes: used_bytes > self.capacity.bytes,
            has_too_many_files: !is_complete,
        };
        self.reuse_until = Instant::now() + started.elapsed() * REUSE_FACTOR;
        self.last
    }
}
