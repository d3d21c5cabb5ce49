//! How much a jail has stored: by asking its own file system, or on the host by adding its files up.

use std::{
    collections::HashMap,
    ffi::CStr,
    fs::{self, File},
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use anvil_policy::Limits;
use nix::sys::stat::{FchmodatFlags, fchmodat};
use rustix::fs::{AtFlags, Dir, DirEntry, FileType, Mode, OFlags, Stat, openat, statat};
use serde::{Deserialize, Serialize};

use crate::{JailUser, platform};

/// Adding up takes at most one part in this many of the daemon's time.
const REST_FACTOR: u32 = 10;
/// Far deeper than any path that could come back.
const MAX_DEPTH: u32 = 256;

/// How much a jail may store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Capacity {
    pub(super) bytes: u64,
    pub(super) files: u64,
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

pub struct Disk {
    directory: OwnedFd,
    /// `None` for a file system of the jail's own, which has one page and one file more than its limits allow.
    on_host: Option<Mutex<Tally>>,
}

struct Tally {
    path: PathBuf,
    user: JailUser,
    capacity: Capacity,
    /// The directories that the jail came with.
    own: (u64, u64),
    worker: Option<u32>,
    last: DiskUse,
    fresh_until: Instant,
}

impl Disk {
    pub(super) fn own(directory: OwnedFd) -> Self {
        Self { directory, on_host: None }
    }

    pub(super) fn on_host(path: &Path, user: JailUser, capacity: Capacity) -> io::Result<Self> {
        let (directory, last, fresh_until) = (OwnedFd::from(File::open(path)?), DiskUse::default(), Instant::now());
        let mut tally = Tally { path: path.to_owned(), user, capacity, own: (0, 0), worker: None, last, fresh_until };
        tally.count(directory.as_fd());
        (tally.own, tally.last) = ((tally.last.used_bytes, tally.last.used_files), last);
        Ok(Self { directory, on_host: Some(tally.into()) })
    }

    fn tally(&self) -> Option<MutexGuard<'_, Tally>> {
        Some(self.on_host.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn resize(&self, capacity: Capacity) {
        self.tally().iter_mut().for_each(|tally| tally.capacity = capacity);
    }

    pub(super) fn watch(&self, worker: u32) {
        self.tally().iter_mut().for_each(|tally| tally.worker = Some(worker));
    }

    /// On the host this may repeat a recent answer.
    pub fn sample(&self) -> io::Result<DiskUse> {
        let recent = self.tally().filter(|tally| Instant::now() < tally.fresh_until).map(|tally| tally.last);
        recent.map_or_else(|| self.measure(), Ok)
    }

    pub fn measure(&self) -> io::Result<DiskUse> {
        if let Some(mut tally) = self.tally() {
            tally.count(self.directory.as_fd());
            return Ok(tally.last);
        }
        let disk = rustix::fs::fstatvfs(&self.directory)?;
        Ok(DiskUse {
            used_bytes: (disk.f_blocks - disk.f_bfree) * disk.f_frsize,
            used_files: disk.f_files - disk.f_ffree,
            has_too_many_bytes: disk.f_bfree == 0,
            has_too_many_files: disk.f_ffree == 0,
        })
    }
}

impl Tally {
    fn count(&mut self, directory: BorrowedFd) {
        let (started, _ids) = (Instant::now(), self.user.for_files());
        let (mut sizes, mut files, most) = (HashMap::new(), 0, self.own.1 + self.capacity.files);
        let is_whole = walk(directory, MAX_DEPTH, &mut |found| {
            sizes.insert(found.st_ino, if is_directory(found) { 0 } else { found.st_blocks as u64 * 512 });
            files += 1;
            files <= most
        });
        // A file that has been deleted takes up room for as long as it is open or mapped.
        for (inode, bytes) in self.worker.map(|pid| platform::deleted_files(pid, &self.path)).unwrap_or_default() {
            sizes.entry(inode).or_insert(bytes);
        }
        let (used_bytes, used_files) =
            (sizes.values().sum::<u64>().saturating_sub(self.own.0), files.saturating_sub(self.own.1));
        self.last = DiskUse {
            used_bytes,
            used_files,
            has_too_many_bytes: used_bytes > self.capacity.bytes,
            has_too_many_files: !is_whole,
        };
        self.fresh_until = Instant::now() + started.elapsed() * REST_FACTOR;
    }
}

fn is_directory(found: &Stat) -> bool {
    FileType::from_raw_mode(found.st_mode) == FileType::Directory
}

/// Follows no link, and leaves out what has gone since it was listed.
fn children(directory: BorrowedFd) -> impl Iterator<Item = (DirEntry, Stat)> {
    let entries = Dir::read_from(directory).into_iter().flatten().flatten();
    entries.filter(|entry| ![c".", c".."].contains(&entry.file_name())).filter_map(move |entry| {
        let found = statat(directory, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW).ok()?;
        Some((entry, found))
    })
}

/// False if it was stopped, by `visit` or by the depth.
fn walk(directory: BorrowedFd, depth: u32, visit: &mut dyn FnMut(&Stat) -> bool) -> bool {
    children(directory).all(|(entry, found)| {
        visit(&found)
            && enter(directory, entry.file_name(), &found)
                .is_none_or(|inner| depth > 0 && walk(inner.as_fd(), depth - 1, visit))
    })
}

/// A directory's mode must hide nothing from the count, nor keep anything from being deleted.
fn enter(parent: BorrowedFd, name: &CStr, found: &Stat) -> Option<OwnedFd> {
    if !is_directory(found) {
        return None;
    }
    if found.st_mode & 0o500 != 0o500 {
        let _ = fchmodat(parent, name, nix::sys::stat::Mode::S_IRWXU, FchmodatFlags::NoFollowSymlink);
    }
    openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()).ok()
}

/// Deletes a tree, whatever modes it was given.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    fn unlock(directory: BorrowedFd, depth: u32) {
        let _ = rustix::fs::fchmod(directory, Mode::RWXU);
        if depth > 0 {
            for inner in children(directory).filter_map(|(entry, found)| enter(directory, entry.file_name(), &found)) {
                unlock(inner.as_fd(), depth - 1);
            }
        }
    }
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            unlock(File::open(path)?.as_fd(), MAX_DEPTH);
            fs::remove_dir_all(path)
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
