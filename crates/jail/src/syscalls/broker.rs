//! Makes, on a worker's behalf, the changes that Landlock does not govern.
//!
//! The call itself never goes ahead. The daemon acts on its own copy of the arguments, and on a file that it has
//! opened without following a link, so the worker cannot switch either after they were judged.

use std::os::fd::{AsRawFd, OwnedFd};

use rustix::{
    fs::{AtFlags, CWD, FileType, Mode, OFlags, Timestamps, chmod, fstat, ftruncate, open, utimensat},
    io::Errno,
};

pub enum Alteration {
    Mode(u32),
    Times(Timestamps),
    Length(u64),
    /// A jail's files can have no other owner.
    Owner,
}

impl Alteration {
    /// `file` was opened with O_PATH.
    pub(super) fn make(&self, file: &OwnedFd) -> Result<(), Errno> {
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        match (self, FileType::from_raw_mode(fstat(file)?.st_mode)) {
            (Self::Length(bytes), FileType::RegularFile) => {
                ftruncate(open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, *bytes)
            }
            (Self::Length(_), _) => Err(Errno::INVAL),
            (Self::Owner, _) | (_, FileType::Symlink) => Ok(()),
            (Self::Mode(mode), _) => chmod(path, Mode::from_raw_mode(mode & 0o1777)),
            (Self::Times(times), _) => utimensat(CWD, path, times, AtFlags::empty()),
        }
    }
}
