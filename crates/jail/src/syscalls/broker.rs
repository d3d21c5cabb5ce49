//! Without namespaces, changes a file's mode, times or length on the worker's behalf. Landlock does not govern these.
//!
//! The worker's own call never goes ahead. The daemon acts on its copy of the arguments, and on a file that it opened
//! without following a link. So the worker can swap neither after the check.

use std::{os::fd::AsRawFd, path::PathBuf};

use anvil_policy::Roots;
use rustix::{
    fs::{self, AtFlags, CWD, FileType, Mode, OFlags, Timespec, Timestamps, UTIME_NOW},
    io::Errno,
};

use super::{
    listener::{Syscall, SyscallAnswer},
    worker_memory::{PathArgument, WorkerMemory},
};

pub enum MetadataChange {
    Mode(u64),
    Times(Timestamps),
    Length(u64),
    /// Changes nothing, because a jail's files can have no other owner.
    Owner,
}

/// Makes the change if the file is in one of the jail's own writable directories.
pub(super) fn perform(call: &Syscall, roots: &Roots, memory: &WorkerMemory) -> SyscallAnswer {
    let Some((file, change)) = decode(call, memory) else { return SyscallAnswer::Refuse(Errno::PERM) };
    match memory.resolve(call.thread, &file).filter(|path| roots.is_in_writable_directory(path)) {
        Some(path) => SyscallAnswer::Emulated(memory.open_path(&path).and_then(|file| apply(&file, &change))),
        None => SyscallAnswer::Refuse(Errno::ACCESS),
    }
}

fn apply(file: &std::os::fd::OwnedFd, change: &MetadataChange) -> Result<(), Errno> {
    // These calls do not accept an O_PATH descriptor, but they accept its link in /proc.
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    match (change, FileType::from_raw_mode(fs::fstat(file)?.st_mode)) {
        (MetadataChange::Length(bytes), FileType::RegularFile) => {
            fs::ftruncate(fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, *bytes)
        }
        (MetadataChange::Length(_), _) => Err(Errno::INVAL),
        (MetadataChange::Owner, _) | (_, FileType::Symlink) => Ok(()),
        // The set-uid and set-gid bits are dropped.
        (MetadataChange::Mode(mode), _) => fs::chmod(path, Mode::from_raw_mode(*mode as u32 & 0o1777)),
        (MetadataChange::Times(times), _) => fs::utimensat(CWD, path, times, AtFlags::empty()),
    }
}

/// The file that a call would change, and how. `None` for other calls, and if the arguments cannot be read.
pub fn decode(call: &Syscall, memory: &WorkerMemory) -> Option<(PathArgument, MetadataChange)> {
    let by_path = |address, follows_link| {
        let path = memory.path(address).filter(|path| !path.as_os_str().is_empty())?;
        Some(PathArgument { directory: libc::AT_FDCWD, path, follows_link })
    };
    // As in the *at calls, a null or empty path means the descriptor's own file.
    let at = |descriptor: u64, address, flags: u64| {
        let path = if address == 0 { PathBuf::new() } else { memory.path(address)? };
        Some(PathArgument {
            directory: descriptor as i32,
            path,
            follows_link: flags as i32 & libc::AT_SYMLINK_NOFOLLOW == 0,
        })
    };
    let args = call.args;
    Some(match call.name {
        "chmod" => (by_path(args[0], true)?, MetadataChange::Mode(args[1])),
        "fchmod" => (at(args[0], 0, 0)?, MetadataChange::Mode(args[1])),
        "fchmodat" => (at(args[0], args[1], 0)?, MetadataChange::Mode(args[2])),
        "fchmodat2" => (at(args[0], args[1], args[3])?, MetadataChange::Mode(args[2])),
        "chown" | "lchown" => (by_path(args[0], call.name == "chown")?, MetadataChange::Owner),
        "fchown" => (at(args[0], 0, 0)?, MetadataChange::Owner),
        "fchownat" => (at(args[0], args[1], args[4])?, MetadataChange::Owner),
        "utime" => (by_path(args[0], true)?, read_times(memory, args[1], None)?),
        "utimes" => (by_path(args[0], true)?, read_times(memory, args[1], Some(1000))?),
        "futimesat" => (at(args[0], args[1], 0)?, read_times(memory, args[2], Some(1000))?),
        "utimensat" => (at(args[0], args[1], args[3])?, read_times(memory, args[2], Some(1))?),
        "truncate" => (by_path(args[0], true)?, MetadataChange::Length(args[1])),
        _ => return None,
    })
}

/// Reads the access time and the modification time. Each is a word of seconds. If `fraction_nanoseconds` is given, a
/// second word follows, in units of that size. A null address means "now".
fn read_times(memory: &WorkerMemory, address: u64, fraction_nanoseconds: Option<i64>) -> Option<MetadataChange> {
    let size = if fraction_nanoseconds.is_some() { 16 } else { 8 };
    let time = |offset: usize| {
        if address == 0 {
            return Some(Timespec { tv_sec: 0, tv_nsec: UTIME_NOW });
        }
        let bytes = memory.read(address.checked_add(offset as u64)?, size)?;
        let [seconds, fraction] = [bytes.first_chunk()?, bytes.last_chunk()?].map(|word| i64::from_ne_bytes(*word));
        Some(Timespec { tv_sec: seconds, tv_nsec: fraction.saturating_mul(fraction_nanoseconds.unwrap_or(0)) })
    };
    Some(MetadataChange::Times(Timestamps { last_access: time(0)?, last_modification: time(size)? }))
}
