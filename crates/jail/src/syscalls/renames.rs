//! Renames or links a file from one of a jail's writable directories into another, on the worker's behalf.
//!
//! The kernel would answer EXDEV: with namespaces `/tmp` and the working directory are separate mounts, and Landlock's
//! first ABI allows no move between directories at all. The daemon sees all of those directories on one mount.
//!
//! As in `broker`, the daemon acts on its copy of the arguments, in directories that it opened without following a link.

use std::{ffi::OsString, os::fd::OwnedFd, os::unix::ffi::OsStrExt};

use anvil_policy::Roots;
use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags, RenameFlags, ResolveFlags, fstat, linkat, openat, openat2, renameat_with},
    io::Errno,
};

use super::{
    listener::Syscall,
    worker_memory::{PathArgument, WorkerMemory},
};
use crate::files::WorkDir;

const DIRECTORY_FLAGS: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
const RESOLVE_FLAGS: ResolveFlags = ResolveFlags::BENEATH.union(ResolveFlags::NO_SYMLINKS).union(ResolveFlags::NO_XDEV);

/// A name in one of the jail's writable directories.
struct OwnEntry {
    directory: OwnedFd,
    name: OsString,
    /// `None` if nothing has that name.
    file_type: Option<FileType>,
}

/// Returns the result if the daemon made the call. Any other call, and any doubtful one, is left to the kernel.
pub(super) fn perform(
    call: &Syscall,
    roots: &Roots,
    memory: &WorkerMemory,
    work_dir: &WorkDir,
) -> Option<Result<(), Errno>> {
    let (args, cwd) = (call.args, libc::AT_FDCWD as u64);
    let (old, new, flags) = match call.name {
        "rename" | "link" => ((cwd, args[0]), (cwd, args[1]), 0),
        "renameat" => ((args[0], args[1]), (args[2], args[3]), 0),
        "renameat2" | "linkat" => ((args[0], args[1]), (args[2], args[3]), args[4] as u32),
        _ => return None,
    };
    let is_link = call.name.starts_with("link");
    let known_flags =
        if is_link { libc::AT_SYMLINK_FOLLOW as u32 } else { libc::RENAME_NOREPLACE | libc::RENAME_EXCHANGE };
    let argument = |(directory, address): (u64, u64), follows_link| {
        let path = memory.path(address).filter(|path| path.file_name().is_some())?;
        Some(PathArgument { directory: directory as i32, path, follows_link })
    };
    let arguments = [argument(old, is_link && flags != 0)?, argument(new, false)?];
    let [old, new] = &arguments;
    if flags & !known_flags != 0 || (old.directory, old.path.parent()) == (new.directory, new.path.parent()) {
        return None;
    }
    let parent = openat(&work_dir.directory, "..", DIRECTORY_FLAGS, Mode::empty()).ok()?;
    let find = |argument| find_own_entry(call.thread, argument, roots, memory, &parent);
    let (old, new) = (find(old)?, find(new)?);
    // Resolving drops a final slash, with which a path can only name a directory.
    let needs_directory = arguments.iter().any(|argument| argument.path.as_os_str().as_bytes().ends_with(b"/"));
    // A link's source may be a file with no name, which only the kernel can reach through /proc/self/fd.
    if (needs_directory && old.file_type != Some(FileType::Directory)) || (is_link && old.file_type.is_none()) {
        return None;
    }
    Some(if is_link {
        linkat(old.directory, old.name, new.directory, new.name, AtFlags::empty())
    } else {
        renameat_with(old.directory, old.name, new.directory, new.name, RenameFlags::from_bits_retain(flags))
    })
}

/// `parent` holds the working directory and the temporary ones, each under the last part of its path in the jail.
fn find_own_entry(
    thread: u32,
    argument: &PathArgument,
    roots: &Roots,
    memory: &WorkerMemory,
    parent: &OwnedFd,
) -> Option<OwnEntry> {
    let path = memory.resolve(thread, argument)?;
    let in_jail = path.parent().filter(|directory| roots.is_in_writable_directory(directory))?;
    let own = roots.layout.writable(None).into_iter().find(|own| in_jail.starts_with(own))?;
    let relative = in_jail.strip_prefix(own.parent()?).ok()?;
    let directory = openat2(parent, relative, DIRECTORY_FLAGS, Mode::empty(), RESOLVE_FLAGS).ok()?;
    // A host path can be mounted below /tmp. The daemon would see only the empty directory beneath that mount.
    let seen_by_worker = |path| fstat(memory.open_path(path).ok()?).ok();
    let (opened, seen, file) = (fstat(&directory).ok()?, seen_by_worker(in_jail)?, seen_by_worker(&path));
    if (opened.st_dev, opened.st_ino) != (seen.st_dev, seen.st_ino)
        || file.is_some_and(|file| file.st_dev != seen.st_dev)
    {
        return None;
    }
    let file_type = file.map(|file| FileType::from_raw_mode(file.st_mode));
    Some(OwnEntry { directory, name: path.file_name()?.to_owned(), file_type })
}
