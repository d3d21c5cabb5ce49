//! Reads a system call's arguments from the worker's memory, and finds where its paths lead inside the jail.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, fs::FileExt},
    },
    path::{Path, PathBuf},
};

use anvil_policy::resolve;
use rustix::{
    fs::{Mode, OFlags, ResolveFlags, openat2, readlinkat},
    io::Errno,
};

use crate::processes::read_status;

const PATH_BYTES: usize = libc::PATH_MAX as usize;
const PAGE_BYTES: usize = 4096;
/// The most path components looked up for one call, so that a long chain of links costs the daemon little.
const MAX_LOOKUPS: u32 = 256;

/// A path as a system call takes it. An empty path means the file that `directory` has open.
pub struct PathArgument {
    /// A descriptor of the worker's, or AT_FDCWD.
    pub directory: i32,
    pub path: PathBuf,
    /// Whether a symbolic link at the end of the path is followed.
    pub follows_link: bool,
}

pub struct WorkerMemory {
    pub(crate) pid: u32,
    /// The worker's pid and process group, as the jail sees them.
    pub(crate) inner_pid: i32,
    pub(crate) inner_group: i32,
    /// `None` on a host that forbids tracing altogether. Files and addresses then go unnamed.
    memory: Option<File>,
    root: File,
    /// The name that the jail's rules have for the worker's directory in `/proc`.
    own_proc: PathBuf,
    /// Where `/proc/self` really leads. It differs once a frozen copy has replaced the first worker.
    current_proc: PathBuf,
}

impl WorkerMemory {
    pub(crate) fn open(pid: u32, own_proc: PathBuf) -> io::Result<Self> {
        let open = |name| File::open(format!("/proc/{pid}/{name}"));
        let ids = read_status(pid).and_then(|status| status.nspid?.pop().zip(status.nspgid?.pop()));
        // A kernel without pid namespaces lists neither.
        let (inner_pid, inner_group) = ids.unwrap_or((pid as i32, pid as i32));
        let current_proc = format!("/proc/{inner_pid}").into();
        Ok(Self { pid, inner_pid, inner_group, memory: open("mem").ok(), root: open("root")?, own_proc, current_proc })
    }

    /// Returns fewer bytes if the worker's mapping ends first.
    pub fn read(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        let count = self.memory.as_ref()?.read_at(&mut bytes, address).ok()?;
        bytes.truncate(count);
        Some(bytes)
    }

    pub fn path(&self, address: u64) -> Option<PathBuf> {
        // Most paths end on the page where they begin, so that page is read first.
        let lengths = [(PAGE_BYTES - address as usize % PAGE_BYTES).min(PATH_BYTES), PATH_BYTES];
        lengths.into_iter().find_map(|length| {
            let bytes = self.read(address, length)?;
            Some(OsStr::from_bytes(&bytes[..bytes.iter().position(|&byte| byte == 0)?]).into())
        })
    }

    /// The absolute path, as the jail sees it, that an argument from `thread` leads to.
    pub fn resolve(&self, thread: u32, argument: &PathArgument) -> Option<PathBuf> {
        let PathArgument { directory, path, follows_link } = argument;
        let base = match *directory {
            _ if path.is_absolute() => PathBuf::from("/"),
            libc::AT_FDCWD => fs::read_link(format!("/proc/{thread}/cwd")).ok()?,
            directory => fs::read_link(format!("/proc/{thread}/fd/{directory}")).ok()?,
        };
        let mut lookups = 0..MAX_LOOKUPS;
        let mut read_link = |link: &Path| match link.to_str() {
            // If the daemon read these two links, they would lead to the daemon.
            Some("/proc/self" | "/proc/thread-self") => Some(self.current_proc.clone()),
            _ => {
                lookups.next()?;
                let target = readlinkat(self.open_path(link).ok()?, "", Vec::new()).ok()?;
                Some(OsStr::from_bytes(target.as_bytes()).into())
            }
        };
        let resolved = match path.parent().zip(path.file_name()).filter(|_| !follows_link) {
            Some((parent, name)) => resolve(&base, parent, &mut read_link).join(name),
            None => resolve(&base, path, &mut read_link),
        };
        Some(resolved.strip_prefix(&self.current_proc).map(|rest| self.own_proc.join(rest)).unwrap_or(resolved))
    }

    /// Opens a resolved path with O_PATH. No link is followed, so a race with the worker cannot lead anywhere else.
    pub fn open_path(&self, resolved: &Path) -> Result<OwnedFd, Errno> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        openat2(&self.root, resolved, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS | ResolveFlags::IN_ROOT)
    }
}
