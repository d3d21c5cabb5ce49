//! Opens files below a directory that someone else may have filled, by descriptor and without following links.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use anvil_policy::RelativePath;
use rustix::{
    fs::{AtFlags, Mode, OFlags, mkdirat, openat, unlinkat},
    io::Errno,
};

const NO_LINKS: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

pub fn open_subdirectory(directory: BorrowedFd, name: &str) -> io::Result<OwnedFd> {
    Ok(openat(directory, name, NO_LINKS | OFlags::DIRECTORY, Mode::empty())?)
}

/// Opens a regular file for reading. O_NONBLOCK keeps a FIFO of that name from blocking the caller.
pub fn open_beneath(root: BorrowedFd, path: &RelativePath) -> io::Result<File> {
    let (parent, name) = open_parent(root, path)?;
    let file = File::from(openat(parent, name, NO_LINKS | OFlags::NONBLOCK, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
}

pub fn remove_beneath(root: BorrowedFd, path: &RelativePath) -> io::Result<()> {
    let (parent, name) = open_parent(root, path)?;
    Ok(unlinkat(parent, name, AtFlags::empty())?)
}

pub(super) fn open_parent<'a>(root: BorrowedFd, path: &'a RelativePath) -> io::Result<(OwnedFd, &'a str)> {
    let (mut parents, name) = path.split();
    Ok((parents.try_fold(root.try_clone_to_owned()?, |parent, name| open_subdirectory(parent.as_fd(), name))?, name))
}

/// Creates a new file, and any missing directories above it. The file is not executable.
pub fn create_beneath(root: BorrowedFd, path: &RelativePath) -> io::Result<File> {
    let (parents, name) = path.split();
    let flags = NO_LINKS | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
    Ok(openat(create_directories(root, parents)?, name, flags, Mode::from_raw_mode(0o666))?.into())
}

/// Returns the last directory.
pub(super) fn create_directories<'a>(
    root: BorrowedFd,
    mut names: impl Iterator<Item = &'a str>,
) -> io::Result<OwnedFd> {
    names.try_fold(root.try_clone_to_owned()?, |parent, name| {
        match mkdirat(&parent, name, Mode::from_raw_mode(0o777)) {
            Ok(()) | Err(Errno::EXIST) => open_subdirectory(parent.as_fd(), name),
            Err(errno) => Err(errno.into()),
        }
    })
}
