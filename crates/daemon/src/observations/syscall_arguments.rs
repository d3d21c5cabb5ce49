//! Works out what a system call is trying to do, from its arguments and the worker's memory.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
};

use anvil_jail::syscalls::{PathArgument, Syscall, WorkerMemory, broker};
use anvil_policy::Access::{self, Enter, MakeDirectory, Read, Write};
use nix::sys::socket::AddressFamily;

pub const DNS_PORT: u16 = 53;

/// An argument that could not be read from the worker's memory is `None`, or is left out.
pub enum Attempt {
    /// Opens, creates, removes or renames.
    UseFiles(Vec<FileUse>),
    /// Libraries often give up after a failed `stat`, so this call may explain why a run failed.
    Stat(Option<FileUse>),
    /// `access`, `readlink` or `statfs`, which never explain a failure.
    Access(Option<FileUse>),
    /// Changes a mode, an owner, a time or a length.
    ChangeMetadata(Option<FileUse>),
    /// Signals another process or group.
    Signal(i32),
    SharedMapping,
    CreateUnixSocket,
    Connect(Option<SocketAddress>),
    Send(Option<SocketAddress>),
    /// It holds a kind of socket that is never allowed, in words.
    CreateSocket(String),
    Listen(Option<SocketAddress>),
    Fork,
    Execute(PathBuf),
}

pub struct FileUse {
    pub access: Access,
    pub argument: PathArgument,
}

pub enum SocketAddress {
    Internet(SocketAddr),
    /// The family, and the bytes that follow it.
    Other(i32, Vec<u8>),
}

pub fn decode(call: &Syscall, memory: &WorkerMemory) -> Attempt {
    if let Some(attempt) = decode_file_call(call, memory) {
        return attempt;
    }
    let args = call.args;
    match call.name {
        "kill" | "tkill" | "tgkill" => Attempt::Signal(args[0] as i32),
        "mmap" => Attempt::SharedMapping,
        "socket" if args[0] as i32 == libc::AF_UNIX => Attempt::CreateUnixSocket,
        "socket" => Attempt::CreateSocket(format!("a raw or {} socket", family_name(args[0] as i32))),
        "socketpair" => Attempt::CreateSocket("a pair of datagram sockets".into()),
        "connect" => Attempt::Connect(socket_address(memory, args[1], args[2])),
        "sendto" => Attempt::Send(socket_address(memory, args[4], args[5])),
        "sendmsg" | "sendmmsg" => Attempt::Send(message_address(memory, args[1])),
        "bind" => Attempt::Listen(socket_address(memory, args[1], args[2])),
        "listen" => Attempt::Listen(None),
        "execve" | "execveat" => {
            Attempt::Execute(memory.path(args[usize::from(call.name == "execveat")]).unwrap_or_default())
        }
        "fork" | "vfork" | "clone" => Attempt::Fork,
        _ => Attempt::ChangeMetadata(
            broker::decode(call, memory).map(|(argument, _)| FileUse { access: Write, argument }),
        ),
    }
}

fn decode_file_call(&Syscall { name, args, .. }: &Syscall, memory: &WorkerMemory) -> Option<Attempt> {
    let at = |directory: u64, address, access, follows_link| {
        let path = memory.path(address).filter(|path| !path.as_os_str().is_empty())?;
        Some(FileUse { access, argument: PathArgument { directory: directory as i32, path, follows_link } })
    };
    let at_cwd = |address, access, follows_link| at(libc::AT_FDCWD as u64, address, access, follows_link);
    let two = |first: Option<FileUse>, second| Attempt::UseFiles(first.into_iter().chain(second).collect());
    let one = |file| two(file, None);
    let follows = |flags: u64| flags as i32 & libc::AT_SYMLINK_NOFOLLOW == 0;
    Some(match name {
        "access" | "statfs" | "readlink" => Attempt::Access(at_cwd(args[0], Enter, name != "readlink")),
        "faccessat" | "faccessat2" | "readlinkat" => Attempt::Access(at(args[0], args[1], Enter, name != "readlinkat")),
        "stat" | "lstat" => Attempt::Stat(at_cwd(args[0], Enter, name == "stat")),
        "newfstatat" | "fstatat" => Attempt::Stat(at(args[0], args[1], Enter, follows(args[3]))),
        "statx" => Attempt::Stat(at(args[0], args[1], Enter, follows(args[2]))),
        "open" => one(at_cwd(args[0], open_access(args[1]), true)),
        "openat" => one(at(args[0], args[1], open_access(args[2]), true)),
        "creat" => one(at_cwd(args[0], Write, true)),
        "unlink" | "rmdir" | "mknod" => one(at_cwd(args[0], Write, false)),
        "unlinkat" | "mknodat" => one(at(args[0], args[1], Write, false)),
        "mkdir" => one(at_cwd(args[0], MakeDirectory, false)),
        "mkdirat" => one(at(args[0], args[1], MakeDirectory, false)),
        "chdir" => one(at_cwd(args[0], Enter, true)),
        "symlink" => one(at_cwd(args[1], Write, false)),
        "symlinkat" => one(at(args[1], args[2], Write, false)),
        "rename" | "link" => two(at_cwd(args[0], Write, false), at_cwd(args[1], Write, false)),
        "renameat" | "renameat2" | "linkat" => {
            two(at(args[0], args[1], Write, false), at(args[2], args[3], Write, false))
        }
        _ => return None,
    })
}

fn open_access(flags: u64) -> Access {
    match flags as i32 {
        flags if flags & libc::O_PATH != 0 => Enter,
        flags if flags & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) != 0 => Write,
        _ => Read,
    }
}

fn socket_address(memory: &WorkerMemory, address: u64, length: u64) -> Option<SocketAddress> {
    let bytes = memory.read(address, (length as u32 as usize).min(size_of::<libc::sockaddr_storage>()))?;
    let (family, rest) = bytes.split_first_chunk()?;
    let ip = match i32::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => Ipv4Addr::from(*rest.get(2..)?.first_chunk::<4>()?).into(),
        libc::AF_INET6 => Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?).into(),
        family => return Some(SocketAddress::Other(family, rest.to_vec())),
    };
    Some(SocketAddress::Internet(SocketAddr::new(ip, u16::from_be_bytes(*rest.first_chunk()?))))
}

/// A `msghdr` begins with a pointer to the address, and then its length.
fn message_address(memory: &WorkerMemory, header: u64) -> Option<SocketAddress> {
    let header = memory.read(header, 12)?;
    let (pointer, length) = header.split_first_chunk()?;
    socket_address(memory, u64::from_ne_bytes(*pointer), u32::from_ne_bytes(*length.first_chunk()?).into())
}

/// An address as a denial names it.
pub fn describe(address: Option<SocketAddress>) -> String {
    match address {
        None => "a socket".to_owned(),
        // With no resolv.conf, libc sends its DNS queries here.
        Some(SocketAddress::Internet(address)) if address.port() == DNS_PORT && address.ip().is_loopback() => {
            "a name server".to_owned()
        }
        Some(SocketAddress::Internet(address)) => address.to_string(),
        Some(SocketAddress::Other(libc::AF_UNIX, bytes)) => {
            // An abstract name begins with a NUL, which is shown as @.
            let (mark, name) = bytes.strip_prefix(&[0]).map_or(("", &bytes[..]), |name| ("@", name));
            format!("{mark}{}", String::from_utf8_lossy(name.split(|&byte| byte == 0).next().unwrap_or_default()))
        }
        Some(SocketAddress::Other(family, _)) => format!("an address of family {}", family_name(family)),
    }
}

fn family_name(family: i32) -> String {
    AddressFamily::from_i32(family).map_or_else(|| format!("family {family}"), |family| format!("{family:?}"))
}
