//! Walks or deletes a directory tree that jailed code has filled, whatever modes it set, without following links.

use std::{
    ffi::CStr,
    fs::{self, File},
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::Path,
};

use nix::sys::stat::{FchmodatFlags, fchmodat};
use rustix::fs::{AtFlags, Dir, DirEntry, FileType, Mode, OFlags, Stat, openat, statat};

/// Bounds the recursion. It is far deeper than any path that can come back from a jail.
pub const MAX_DEPTH: u32 = 256;

/// Calls `visit` for each entry. Returns false if `visit` did, or if the tree is deeper than `depth`.
pub fn walk(directory: BorrowedFd, depth: u32, visit: &mut dyn FnMut(&Stat) -> bool) -> bool {
    entries(directory).all(|(entry, stat)| {
        visit(&stat)
            && open_if_directory(directory, entry.file_name(), &stat)
                .is_none_or(|inner| depth > 0 && walk(inner.as_fd(), depth - 1, visit))
    })
}

pub fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            make_writable(File::open(path)?.as_fd(), MAX_DEPTH);
            fs::remove_dir_all(path)
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

pub fn is_directory(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode) == FileType::Directory
}

fn make_writable(directory: BorrowedFd, depth: u32) {
    let _ = rustix::fs::fchmod(directory, Mode::RWXU);
    for (entry, stat) in entries(directory).take_while(|_| depth > 0) {
        if let Some(inner) = open_if_directory(directory, entry.file_name(), &stat) {
            make_writable(inner.as_fd(), depth - 1);
        }
    }
}

/// Leaves out entries that were deleted after they were listed.
pub fn entries(directory: BorrowedFd) -> impl Iterator<Item = (DirEntry, Stat)> {
    let listed = Dir::read_from(directory).into_iter().flatten().flatten();
    listed.filter(|entry| ![c".", c".."].contains(&entry.file_name())).filter_map(move |entry| {
        let stat = statat(directory, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW).ok()?;
        Some((entry, stat))
    })
}

/// Makes the directory readable first, so that `chmod 0` can neither hide files from the count nor keep them on disk.
pub fn open_if_directory(parent: BorrowedFd, name: &CStr, stat: &Stat) -> Option<OwnedFd> {
    if !is_directory(stat) {
        return None;
    }
    if stat.st_mode & 0o500 != 0o500 {
        let _ = fchmodat(parent, name, nix::sys::stat::Mode::S_IRWXU, FchmodatFlags::NoFollowSymlink);
    }
    openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()).ok()
}
