//! The daemon's only way into a jail's working directory.
//!
//! Jailed code controls every name, type and mode in there. So each operation runs with the jail's uid, follows no
//! link, and returns only regular files.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::{Duration, SystemTime},
};

use anvil_policy::RelativePath;
use rustix::fs::{AtFlags, Dir, FileType, Mode, Stat, fchmod, statat, unlinkat};

use super::{
    beneath::{create_beneath, create_directories, open_beneath, open_parent, open_subdirectory, remove_beneath},
    snapshot::remove_contents,
};
use crate::user::JailUser;

/// Two changes within one tick of the kernel's clock give a file the same stamp. This is longer than a tick.
pub const STAMP_SETTLING_TIME: Duration = Duration::from_millis(20);

pub struct WorkDir {
    pub(crate) user: JailUser,
    /// Never handed out, because `..` from it leads out of the working directory.
    pub(crate) directory: OwnedFd,
}

#[derive(Default)]
pub struct FileListing {
    pub files: Vec<ListedFile>,
    /// The path of each entry that cannot come back, and why.
    pub skipped: Vec<(String, SkipReason)>,
}

pub struct ListedFile {
    pub path: RelativePath,
    pub size: u64,
    pub is_executable: bool,
    /// Such a file can be larger than the disk space that it uses.
    pub is_sparse_or_linked: bool,
    pub stamp: ChangeStamp,
}

/// Changes whenever a file is written or replaced. Unlike the mtime, code cannot set the ctime.
#[derive(Clone, Copy, PartialEq)]
pub struct ChangeStamp {
    inode: u64,
    ctime: Duration,
}

impl ChangeStamp {
    pub(super) fn of(stat: &Stat) -> Self {
        Self { inode: stat.st_ino, ctime: Duration::new(stat.st_ctime as u64, stat.st_ctime_nsec as u32) }
    }

    /// Whether a change from now on would give the file another stamp.
    pub fn has_settled(&self) -> bool {
        SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now > self.ctime + STAMP_SETTLING_TIME)
    }

    pub(super) fn is_same_file(&self, stat: &Stat) -> bool {
        self.inode == stat.st_ino
    }
}

pub enum SkipReason {
    NameNotUtf8,
    PathTooLong,
    NotRegular(FileType),
    Unreadable(io::Error),
}

impl WorkDir {
    pub fn create(&self, path: &RelativePath) -> io::Result<File> {
        self.as_jail_user(|root| create_beneath(root, path))
    }

    pub fn make_executable(&self, file: &File) -> io::Result<()> {
        self.as_jail_user(|_| Ok(fchmod(file, Mode::from_raw_mode(0o755))?))
    }

    pub fn create_directory(&self, path: &RelativePath) -> io::Result<()> {
        self.as_jail_user(|root| create_directories(root, path.as_str().split('/')).map(drop))
    }

    pub fn open(&self, path: &RelativePath) -> io::Result<File> {
        self.as_jail_user(|root| open_beneath(root, path))
    }

    pub fn check_exists(&self, path: &RelativePath) -> io::Result<()> {
        self.as_jail_user(|root| {
            let (parent, name) = open_parent(root, path)?;
            Ok(statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).map(drop)?)
        })
    }

    pub fn remove(&self, path: &RelativePath) -> io::Result<()> {
        self.as_jail_user(|root| remove_beneath(root, path))
    }

    /// Like `remove`, and also removes a directory with all that is in it.
    pub fn remove_all(&self, path: &RelativePath) -> io::Result<()> {
        self.as_jail_user(|root| {
            let (parent, name) = open_parent(root, path)?;
            let Ok(directory) = open_subdirectory(parent.as_fd(), name) else { return remove_beneath(root, path) };
            remove_contents(directory.as_fd())?;
            Ok(unlinkat(parent, name, AtFlags::REMOVEDIR)?)
        })
    }

    pub fn list(&self) -> FileListing {
        let mut listing = FileListing::default();
        if let Err(error) = self.as_jail_user(|root| listing.add_directory(root, "")) {
            listing.skipped.push((".".to_owned(), SkipReason::Unreadable(error)));
        }
        listing
    }

    fn as_jail_user<T>(&self, operation: impl FnOnce(BorrowedFd) -> T) -> T {
        let _ids = self.user.use_for_files();
        operation(self.directory.as_fd())
    }
}

impl FileListing {
    /// The recursion is bounded, because a `RelativePath` has a bounded number of parts.
    fn add_directory(&mut self, directory: BorrowedFd, prefix: &str) -> io::Result<()> {
        for entry in Dir::read_from(directory)? {
            let entry = entry?;
            let path = format!("{prefix}{}", entry.file_name().to_string_lossy());
            let added = match (entry.file_name().to_str(), RelativePath::new(&path)) {
                (Ok("." | ".."), _) => Ok(()),
                (Ok(name), Ok(path)) => self.add_entry(directory, name, path),
                (Err(_), _) => Err(SkipReason::NameNotUtf8),
                (_, Err(_)) => Err(SkipReason::PathTooLong),
            };
            self.skipped.extend(added.err().map(|reason| (path, reason)));
        }
        Ok(())
    }

    fn add_entry(&mut self, parent: BorrowedFd, name: &str, path: RelativePath) -> Result<(), SkipReason> {
        let stat = statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).map_err(io::Error::from);
        let stat = stat.map_err(SkipReason::Unreadable)?;
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => self.files.push(ListedFile::new(path, &stat)),
            FileType::Directory => open_subdirectory(parent, name)
                .and_then(|directory| self.add_directory(directory.as_fd(), &format!("{path}/")))
                .map_err(SkipReason::Unreadable)?,
            other => return Err(SkipReason::NotRegular(other)),
        }
        Ok(())
    }
}

impl ListedFile {
    fn new(path: RelativePath, stat: &Stat) -> Self {
        let is_sparse_or_linked = stat.st_nlink > 1 || stat.st_size > stat.st_blocks * 512;
        Self {
            path,
            size: stat.st_size as u64,
            is_executable: stat.st_mode & 0o100 != 0,
            is_sparse_or_linked,
            stamp: ChangeStamp::of(stat),
        }
    }
}
