//! A copy of all of a jail's files, held in the daemon's memory, to which they can be set back.
//!
//! Jailed code controls every name, type and mode. So this runs with the jail's uid, and follows no link.

use std::{
    collections::BTreeMap,
    ffi::{CStr, CString},
    fs::File,
    io::{self, Read, Write},
    os::fd::{AsFd, BorrowedFd},
    sync::Arc,
};

use nix::sys::stat::{FchmodatFlags, fchmodat};
use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, Stat, Timespec, Timestamps, fchmod, fstat, futimens, mkdirat, openat, readlinkat,
    symlinkat, unlinkat,
};

use super::{
    walk::{MAX_DEPTH, entries, open_if_directory},
    work_dir::{ChangeStamp, WorkDir},
};

/// O_NONBLOCK keeps a FIFO that has taken a file's name from blocking the daemon.
const OPEN_FLAGS: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);
const CREATE_FLAGS: OFlags = OPEN_FLAGS.union(OFlags::WRONLY).union(OFlags::CREATE).union(OFlags::EXCL);
/// About what a name and its `Node` take.
const NODE_BYTES: u64 = 256;

/// Snapshots share the content of the files that they agree on.
#[derive(Default)]
pub struct FileSnapshot(Directory);

type Directory = BTreeMap<CString, Node>;

enum Node {
    File(SavedFile),
    Directory(Mode, Directory),
    Link(CString),
    /// A FIFO, which holds nothing. It is kept if it is still there, but is not made again.
    Other,
}

struct SavedFile {
    content: Arc<Vec<u8>>,
    mode: Mode,
    modified: Timespec,
    stamp: ChangeStamp,
    /// If so, the file is unchanged while it has `stamp`.
    had_settled: bool,
}

struct Saver {
    /// A write through a shared mapping may leave a file's stamp as it was.
    trusts_stamps: bool,
    bytes_left: u64,
}

impl WorkDir {
    /// Fails with `FileTooLarge` if the snapshot would hold more than `max_bytes`.
    pub fn snapshot(&self, previous: &FileSnapshot, trusts_stamps: bool, max_bytes: u64) -> io::Result<FileSnapshot> {
        let mut saver = Saver { trusts_stamps, bytes_left: max_bytes };
        self.in_parent(|root| saver.save_directory(root, Some(&previous.0), MAX_DEPTH)).map(FileSnapshot)
    }

    /// No code may be running in the jail.
    pub fn restore(&self, snapshot: &FileSnapshot, trusts_stamps: bool) -> io::Result<()> {
        self.in_parent(|root| {
            // Files are removed first, because they may have filled the disk.
            remove_others(root, &snapshot.0, MAX_DEPTH)?;
            write_saved(root, &snapshot.0, trusts_stamps)
        })
    }

    /// The parent holds the working directory and the temporary ones, and nothing else.
    fn in_parent<T>(&self, operation: impl FnOnce(BorrowedFd) -> io::Result<T>) -> io::Result<T> {
        let _ids = self.user.use_for_files();
        operation(openat(&self.directory, "..", OPEN_FLAGS | OFlags::DIRECTORY, Mode::empty())?.as_fd())
    }
}

impl FileSnapshot {
    /// The memory that `snapshots` hold together.
    pub fn total_bytes<'a>(snapshots: impl IntoIterator<Item = &'a Self>) -> u64 {
        let mut unvisited = Vec::from_iter(snapshots.into_iter().map(|snapshot| &snapshot.0));
        let (mut sizes, mut nodes) = (BTreeMap::new(), 0);
        while let Some(directory) = unvisited.pop() {
            nodes += directory.len() as u64;
            for node in directory.values() {
                match node {
                    Node::File(file) => drop(sizes.insert(Arc::as_ptr(&file.content), file.content.len() as u64)),
                    Node::Directory(_, inner) => unvisited.push(inner),
                    Node::Link(target) => nodes += target.count_bytes() as u64 / NODE_BYTES,
                    Node::Other => {}
                }
            }
        }
        sizes.values().sum::<u64>() + nodes * NODE_BYTES
    }
}

impl Saver {
    fn save_directory(&mut self, parent: BorrowedFd, old: Option<&Directory>, depth: u32) -> io::Result<Directory> {
        let depth = depth.checked_sub(1).ok_or(io::ErrorKind::InvalidFilename)?;
        let mut saved = Directory::new();
        for (entry, stat) in entries(parent) {
            let name = entry.file_name();
            let old = old.and_then(|old| old.get(name));
            let node = match FileType::from_raw_mode(stat.st_mode) {
                FileType::RegularFile => Node::File(self.save_file(parent, name, &stat, old)?),
                FileType::Symlink => Node::Link(readlinkat(parent, name, Vec::new())?),
                FileType::Directory => {
                    let old = if let Some(Node::Directory(_, old)) = old { Some(old) } else { None };
                    let inner = open_if_directory(parent, name, &stat).ok_or(io::ErrorKind::NotFound)?;
                    let saved = self.save_directory(inner.as_fd(), old, depth)?;
                    set_mode(inner.as_fd(), permissions(&stat))?;
                    Node::Directory(permissions(&stat), saved)
                }
                _ => Node::Other,
            };
            saved.insert(name.to_owned(), node);
        }
        Ok(saved)
    }

    fn save_file(&mut self, parent: BorrowedFd, name: &CStr, stat: &Stat, old: Option<&Node>) -> io::Result<SavedFile> {
        self.bytes_left = self.bytes_left.checked_sub(stat.st_size as u64).ok_or(io::ErrorKind::FileTooLarge)?;
        let (stamp, mode) = (ChangeStamp::of(stat), permissions(stat));
        let had_settled = stamp.has_settled();
        let old = if let Some(Node::File(old)) = old { Some(old) } else { None };
        let content = match old {
            Some(old) if self.trusts_stamps && old.is_current(stat) => old.content.clone(),
            _ => {
                let file = open_file(parent, name, stat, OFlags::RDONLY)?;
                set_mode(file.as_fd(), mode)?;
                let mut content = Vec::with_capacity(stat.st_size as usize);
                file.take(stat.st_size as u64).read_to_end(&mut content)?;
                old.filter(|old| *old.content == content).map_or_else(|| content.into(), |old| old.content.clone())
            }
        };
        let modified = Timespec { tv_sec: stat.st_mtime, tv_nsec: stat.st_mtime_nsec as _ };
        Ok(SavedFile { content, mode, modified, stamp, had_settled })
    }
}

pub(super) fn remove_contents(directory: BorrowedFd) -> io::Result<()> {
    remove_others(directory, &Directory::new(), MAX_DEPTH)
}

/// Removes all that is not in `saved`, and cuts files back that have grown. It leaves directories writable.
fn remove_others(parent: BorrowedFd, saved: &Directory, depth: u32) -> io::Result<()> {
    let depth = depth.checked_sub(1).ok_or(io::ErrorKind::InvalidFilename)?;
    set_mode(parent, permissions(&fstat(parent)?) | Mode::RWXU)?;
    for (entry, stat) in Vec::from_iter(entries(parent)) {
        let name = entry.file_name();
        match (FileType::from_raw_mode(stat.st_mode), saved.get(name)) {
            (FileType::Directory, node) => {
                let inner = open_if_directory(parent, name, &stat).ok_or(io::ErrorKind::NotFound)?;
                if let Some(Node::Directory(_, saved)) = node {
                    remove_others(inner.as_fd(), saved, depth)?;
                } else {
                    remove_others(inner.as_fd(), &Directory::new(), depth)?;
                    unlinkat(parent, name, AtFlags::REMOVEDIR)?;
                }
            }
            // The file may be open in the jail, so it is kept, unless it has become a link to another file.
            (FileType::RegularFile, Some(Node::File(file))) if stat.st_nlink == 1 || file.stamp.is_same_file(&stat) => {
                if stat.st_size as usize > file.content.len() {
                    open_file(parent, name, &stat, OFlags::WRONLY)?.set_len(file.content.len() as u64)?;
                }
            }
            (FileType::Fifo, Some(Node::Other)) => {}
            _ => unlinkat(parent, name, AtFlags::empty())?,
        }
    }
    Ok(())
}

fn write_saved(parent: BorrowedFd, saved: &Directory, trusts_stamps: bool) -> io::Result<()> {
    for (name, node) in saved {
        let stat = rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).ok();
        match node {
            Node::File(file) if trusts_stamps && stat.is_some_and(|stat| file.is_current(&stat)) => {}
            Node::File(file) => file.write_to(match &stat {
                Some(stat) => open_file(parent, name, stat, OFlags::WRONLY)?,
                None => openat(parent, name, CREATE_FLAGS, Mode::RUSR)?.into(),
            })?,
            Node::Directory(mode, saved) => {
                if stat.is_none() {
                    mkdirat(parent, name, Mode::RWXU)?;
                }
                let inner = openat(parent, name, OPEN_FLAGS | OFlags::DIRECTORY, Mode::empty())?;
                write_saved(inner.as_fd(), saved, trusts_stamps)?;
                set_mode(inner.as_fd(), *mode)?;
            }
            Node::Link(target) => symlinkat(target, parent, name)?,
            Node::Other => {}
        }
    }
    Ok(())
}

impl SavedFile {
    fn is_current(&self, stat: &Stat) -> bool {
        self.had_settled && self.stamp == ChangeStamp::of(stat)
    }

    fn write_to(&self, mut file: File) -> io::Result<()> {
        file.write_all(&self.content)?;
        futimens(&file, &Timestamps { last_access: self.modified, last_modification: self.modified })?;
        set_mode(file.as_fd(), self.mode)
    }
}

/// Opens a regular file whatever its mode, which it may leave changed.
fn open_file(parent: BorrowedFd, name: &CStr, stat: &Stat, access: OFlags) -> io::Result<File> {
    if !permissions(stat).contains(if access == OFlags::RDONLY { Mode::RUSR } else { Mode::WUSR }) {
        fchmodat(parent, name, nix::sys::stat::Mode::S_IRWXU, FchmodatFlags::NoFollowSymlink)?;
    }
    let file = File::from(openat(parent, name, OPEN_FLAGS | access, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
}

/// Leaves the file's stamp alone if it has that mode already.
fn set_mode(file: BorrowedFd, mode: Mode) -> io::Result<()> {
    if permissions(&fstat(file)?) == mode { Ok(()) } else { Ok(fchmod(file, mode)?) }
}

/// Without the set-uid and set-gid bits.
fn permissions(stat: &Stat) -> Mode {
    Mode::from_raw_mode(stat.st_mode & 0o1777)
}
