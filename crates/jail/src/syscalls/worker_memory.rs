//! Works out what a notified call is trying to do, from its arguments and the worker's memory.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::{Path, PathBuf},
};

use anvil_policy::{
    Access::{self, Enter, MakeDirectory, Read, Write},
    resolve,
};
use nix::sys::socket::AddressFamily;
use rustix::{
    fs::{FileType, Mode, OFlags, ResolveFlags, Timespec, Timestamps, UTIME_NOW, fstat, openat2, readlinkat},
    io::Errno,
};

use super::{Alteration, Notification};

const PATH_BYTES: usize = libc::PATH_MAX as usize;
const PAGE_BYTES: usize = 4096;
/// Within one call, so that a maze of links costs the daemon little.
const MAX_LOOKUPS: u32 = 256;

pub enum Attempt {
    Files(Vec<FileUse>),
    /// Asks about a path, and does nothing to it.
    Glance(Option<FileUse>),
    /// The same, in a way that explains no failure.
    Peek(Option<FileUse>),
    /// Changes what Landlock does not govern. `None` where the arguments could not be read.
    Alter(Option<(FileUse, Alteration)>),
    /// Aimed at this process or group, which is not its own.
    Signal(i32),
    SharedMapping,
    UnixSocket,
    /// `None` where the address could not be read.
    Connect(Option<Address>),
    /// A datagram, or a socket of a kind that is never allowed.
    Send(Option<Address>),
    Listen(Option<Address>),
    Process(String),
}

pub enum Address {
    Internet(SocketAddr),
    /// A Unix socket's path, or another family's name.
    Other(String),
}

pub struct FileUse {
    pub access: Access,
    pub written: PathBuf,
    directory: i32,
    follows_link: bool,
}

/// A worker's memory and file system, seen from outside.
pub struct Window {
    /// Missing where the host forbids tracing altogether. Files and addresses then go unnamed.
    memory: Option<File>,
    root: File,
    own_proc: PathBuf,
}

impl Window {
    pub fn open(pid: u32, own_proc: PathBuf) -> io::Result<Self> {
        let open = |name| File::open(format!("/proc/{pid}/{name}"));
        Ok(Self { memory: open("mem").ok(), root: open("root")?, own_proc })
    }

    pub fn decode(&self, notification: &Notification) -> Attempt {
        let args = notification.args;
        let name = syscalls::Sysno::new(notification.call as usize).map_or("", |call| call.name());
        let at = |directory: u64, path, access, follows_link| {
            let written = self.path(path).filter(|written| !written.as_os_str().is_empty())?;
            Some(FileUse { access, written, directory: directory as i32, follows_link })
        };
        let here = |path, access, follows_link| at(libc::AT_FDCWD as u64, path, access, follows_link);
        let files = |first: Option<FileUse>, second| Attempt::Files(first.into_iter().chain(second).collect());
        let file = |only| files(only, None);
        let opened = |descriptor: u64| {
            Some(FileUse { access: Write, written: PathBuf::new(), directory: descriptor as i32, follows_link: true })
        };
        // No path, or an empty one, means the descriptor's own file.
        let at_or_on = |directory, path, flags: u64| match path == 0 || self.path(path)?.as_os_str().is_empty() {
            true => opened(directory),
            false => at(directory, path, Write, flags as i32 & libc::AT_SYMLINK_NOFOLLOW == 0),
        };
        let alter = |file: Option<FileUse>, alteration: Option<Alteration>| Attempt::Alter(file.zip(alteration));
        let (mode, owner) = (|mode: u64| Some(Alteration::Mode(mode as u32)), Some(Alteration::Owner));
        match name {
            "access" | "statfs" | "readlink" => Attempt::Peek(here(args[0], Enter, name != "readlink")),
            "faccessat" | "faccessat2" | "readlinkat" => {
                Attempt::Peek(at(args[0], args[1], Enter, name != "readlinkat"))
            }
            "chmod" => alter(here(args[0], Write, true), mode(args[1])),
            "fchmod" => alter(opened(args[0]), mode(args[1])),
            "fchmodat" => alter(at_or_on(args[0], args[1], 0), mode(args[2])),
            "fchmodat2" => alter(at_or_on(args[0], args[1], args[3]), mode(args[2])),
            "chown" | "lchown" => alter(here(args[0], Write, name == "chown"), owner),
            "fchown" => alter(opened(args[0]), owner),
            "fchownat" => alter(at_or_on(args[0], args[1], args[4]), owner),
            "utime" => alter(here(args[0], Write, true), self.times(args[1], 0)),
            "utimes" => alter(here(args[0], Write, true), self.times(args[1], 1000)),
            "futimesat" => alter(at_or_on(args[0], args[1], 0), self.times(args[2], 1000)),
            "utimensat" => alter(at_or_on(args[0], args[1], args[3]), self.times(args[2], 1)),
            "truncate" => alter(here(args[0], Write, true), Some(Alteration::Length(args[1]))),
            "kill" | "tkill" | "tgkill" => Attempt::Signal(args[0] as i32),
            "stat" | "lstat" => Attempt::Glance(here(args[0], Enter, name == "stat")),
            "newfstatat" | "fstatat" | "statx" => {
                let flags = args[if name == "statx" { 2 } else { 3 }] as i32;
                Attempt::Glance(at(args[0], args[1], Enter, flags & libc::AT_SYMLINK_NOFOLLOW == 0))
            }
            "open" => file(here(args[0], open_access(args[1]), true)),
            "openat" => file(at(args[0], args[1], open_access(args[2]), true)),
            "creat" => file(here(args[0], Write, true)),
            "unlink" | "rmdir" | "mknod" => file(here(args[0], Write, false)),
            "unlinkat" | "mknodat" => file(at(args[0], args[1], Write, false)),
            "mkdir" => file(here(args[0], MakeDirectory, false)),
            "mkdirat" => file(at(args[0], args[1], MakeDirectory, false)),
            "chdir" => file(here(args[0], Enter, true)),
            "symlink" => file(here(args[1], Write, false)),
            "symlinkat" => file(at(args[1], args[2], Write, false)),
            "rename" | "link" => files(here(args[0], Write, false), here(args[1], Write, false)),
            "renameat" | "renameat2" | "linkat" => {
                files(at(args[0], args[1], Write, false), at(args[2], args[3], Write, false))
            }
            "mmap" => Attempt::SharedMapping,
            "socket" if args[0] as i32 == libc::AF_UNIX => Attempt::UnixSocket,
            "socket" => Attempt::Send(Some(Address::Other(format!("a raw or {} socket", family_name(args[0] as i32))))),
            "socketpair" => Attempt::Send(Some(Address::Other("a pair of datagram sockets".into()))),
            "connect" => Attempt::Connect(self.address(args[1], args[2])),
            "sendto" => Attempt::Send(self.address(args[4], args[5])),
            "sendmsg" | "sendmmsg" => Attempt::Send(self.message_address(args[1])),
            "bind" => Attempt::Listen(self.address(args[1], args[2])),
            "listen" => Attempt::Listen(None),
            "execve" | "execveat" => {
                let program = self.path(args[usize::from(name == "execveat")]).unwrap_or_default();
                Attempt::Process(format!("execve('{}')", program.display()))
            }
            _ => Attempt::Process("fork".into()),
        }
    }

    /// Where a path leads inside the jail.
    pub fn resolve(&self, thread: u32, file: &FileUse) -> Option<PathBuf> {
        let base = match file.directory {
            _ if file.written.is_absolute() => PathBuf::from("/"),
            libc::AT_FDCWD => std::fs::read_link(format!("/proc/{thread}/cwd")).ok()?,
            directory => std::fs::read_link(format!("/proc/{thread}/fd/{directory}")).ok()?,
        };
        let mut lookups = 0..MAX_LOOKUPS;
        let mut read_link = |path: &Path| match path.to_str() {
            // To the daemon these two would mean the daemon.
            Some("/proc/self" | "/proc/thread-self") => Some(self.own_proc.clone()),
            _ => {
                lookups.next()?;
                let target = readlinkat(self.find(path).ok()?, "", Vec::new()).ok()?;
                Some(OsStr::from_bytes(target.as_bytes()).into())
            }
        };
        Some(match file.written.parent().zip(file.written.file_name()).filter(|_| !file.follows_link) {
            Some((parent, name)) => resolve(&base, parent, &mut read_link).join(name),
            None => resolve(&base, &file.written, &mut read_link),
        })
    }

    pub fn file_type(&self, resolved: &Path) -> Option<FileType> {
        Some(FileType::from_raw_mode(fstat(self.find(resolved).ok()?).ok()?.st_mode))
    }

    /// `resolved` must have been judged to be the jail's own.
    pub fn alter(&self, resolved: &Path, alteration: &Alteration) -> Result<(), Errno> {
        alteration.make(&self.find(resolved)?)
    }

    /// Follows no link, so that a race with the worker cannot lead the daemon out of the jail.
    fn find(&self, resolved: &Path) -> Result<std::os::fd::OwnedFd, Errno> {
        let (flags, rules) = (OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
        openat2(&self.root, resolved, flags, Mode::empty(), rules | ResolveFlags::IN_ROOT)
    }

    /// Two times, each in seconds and, unless `unit_nanoseconds` is 0, in such units. No address means now.
    fn times(&self, address: u64, unit_nanoseconds: i64) -> Option<Alteration> {
        let words = if unit_nanoseconds == 0 { 1 } else { 2 };
        let time = |index: usize| {
            if address == 0 {
                return Some(Timespec { tv_sec: 0, tv_nsec: UTIME_NOW });
            }
            let bytes = self.read(address.checked_add((index * words * 8) as u64)?, words * 8)?;
            let [seconds, fraction] = [bytes.first_chunk()?, bytes.last_chunk()?].map(|word| i64::from_ne_bytes(*word));
            Some(Timespec { tv_sec: seconds, tv_nsec: fraction.saturating_mul(unit_nanoseconds) })
        };
        Some(Alteration::Times(Timestamps { last_access: time(0)?, last_modification: time(1)? }))
    }

    fn path(&self, address: u64) -> Option<PathBuf> {
        // Most paths end on the page where they begin.
        let lengths = [(PAGE_BYTES - address as usize % PAGE_BYTES).min(PATH_BYTES), PATH_BYTES];
        lengths.into_iter().find_map(|length| {
            let bytes = self.read(address, length)?;
            Some(OsStr::from_bytes(&bytes[..bytes.iter().position(|&byte| byte == 0)?]).into())
        })
    }

    fn message_address(&self, header: u64) -> Option<Address> {
        let header = self.read(header, 12)?;
        let (name, length) = header.split_first_chunk()?;
        self.address(u64::from_ne_bytes(*name), u32::from_ne_bytes(*length.first_chunk()?).into())
    }

    fn address(&self, address: u64, length: u64) -> Option<Address> {
        let bytes = self.read(address, (length as u32 as usize).min(size_of::<libc::sockaddr_storage>()))?;
        let (family, rest) = bytes.split_first_chunk()?;
        let port = || Some(u16::from_be_bytes(*rest.first_chunk()?));
        Some(match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_INET => Address::Internet((Ipv4Addr::from(*rest.get(2..)?.first_chunk::<4>()?), port()?).into()),
            libc::AF_INET6 => Address::Internet((Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?), port()?).into()),
            libc::AF_UNIX => {
                let (mark, name) = rest.strip_prefix(&[0]).map_or(("", rest), |name| ("@", name));
                Address::Other(format!("{mark}{}", String::from_utf8_lossy(name.split(|&byte| byte == 0).next()?)))
            }
            family => Address::Other(format!("an address of family {}", family_name(family))),
        })
    }

    fn read(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        let count = self.memory.as_ref()?.read_at(&mut bytes, address).ok()?;
        bytes.truncate(count);
        Some(bytes)
    }
}

fn open_access(flags: u64) -> Access {
    match flags as i32 {
        flags if flags & libc::O_PATH != 0 => Enter,
        flags if flags & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) != 0 => Write,
        _ => Read,
    }
}

fn family_name(family: i32) -> String {
    AddressFamily::from_i32(family).map_or_else(|| format!("family {family}"), |family| format!("{family:?}"))
}

impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            // With no resolv.conf, this is where libc sends its questions.
            Self::Internet(address) if address.port() == 53 && address.ip().is_loopback() => {
                formatter.write_str("a name server")
            }
            Self::Internet(address) => address.fmt(formatter),
            Self::Other(text) => text.fmt(formatter),
        }
    }
}
