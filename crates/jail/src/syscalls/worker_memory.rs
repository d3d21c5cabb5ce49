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
    sync::{Arc, OnceLock},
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

/// The worker's memory, or in a jail with several processes that of the one which has made a call.
pub struct WorkerMemory {
    /// The host's id for the process, or for one of its threads.
    pub(crate) pid: u32,
    inner_ids: OnceLock<(i32, i32)>,
    /// `None` on a host that forbids tracing altogether. Files and addresses then go unnamed.
    memory: Option<File>,
    /// No process can change its root, so this is the same for all in a jail.
    root: Arc<File>,
    /// The name that the jail's rules have for the worker's directory in `/proc`.
    own_proc: PathBuf,
}

impl WorkerMemory {
    pub(crate) fn open(pid: u32, own_proc: PathBuf) -> io::Result<Self> {
        let open = |name| File::open(format!("/proc/{pid}/{name}"));
        Ok(Self { pid, inner_ids: OnceLock::new(), memory: open("mem").ok(), root: open("root")?.into(), own_proc })
    }

    /// The memory of another thread in the same jail. Check afterwards that the id was still that thread's.
    pub(super) fn of_thread(&self, thread: u32) -> Self {
        let memory = File::options().read(true).write(true).open(format!("/proc/{thread}/mem")).ok();
        Self {
            pid: thread,
            inner_ids: OnceLock::new(),
            memory,
            root: self.root.clone(),
            own_proc: self.own_proc.clone(),
        }
    }

    /// The process's pid and process group, as the jail sees them.
    pub(super) fn inner_ids(&self) -> (i32, i32) {
        *self.inner_ids.get_or_init(|| {
            let ids = read_status(self.pid).and_then(|status| status.nstgid?.pop().zip(status.nspgid?.pop()));
            // A kernel without pid namespaces lists neither.
            ids.unwrap_or((self.pid as i32, self.pid as i32))
        })
    }

    /// Where `/proc/self` really leads. It is not `own_proc` for a child, or for a frozen copy that has been resumed.
    fn current_proc(&self) -> PathBuf {
        format!("/proc/{}", self.inner_ids().0).into()
    }

    pub(super) fn write(&self, address: u64, bytes: &[u8]) -> Option<()> {
        self.memory.as_ref()?.write_all_at(bytes, address).ok()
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
            Some("/proc/self" | "/proc/thread-self") => Some(self.current_proc()),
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
        let in_own_proc = resolved.starts_with("/proc").then(|| resolved.strip_prefix(self.current_proc()).ok());
        Some(in_own_proc.flatten().map(|rest| self.own_proc.join(rest)).unwrap_or(resolved))
    }

    /// Opens a resolved path with O_PATH. No link is followed, so a race with the worker cannot lead anywhere else.
    pub fn open_path(&self, resolved: &Path) -> Result<OwnedFd, Errno> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        openat2(&self.root, resolved, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS | ResolveFlags::IN_ROOT)
    }
}
