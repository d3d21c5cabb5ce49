//! Connects a socket on behalf of a process, in a jail that may start processes.
//!
//! They need Unix sockets, to reach each other. But a read-only mount does not stop a connection to one of the host's, and
//! a process could change the address after the daemon has read it. So the daemon makes the call, with its own copy of
//! the address. The socket belongs to the jail's network namespace, and so does every address that is not a path.

use std::{
    ffi::OsStr,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
};

use anvil_policy::Roots;
use rustix::{
    fs::fstat,
    io::Errno,
    net::SocketAddrUnix,
    process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open},
};

use super::{
    listener::{Listener, Syscall},
    worker_memory::{PathArgument, WorkerMemory},
};
use crate::{files::WorkDir, processes::read_status, sys};

pub(super) struct Connection {
    socket: OwnedFd,
    destination: Destination,
}

enum Destination {
    /// A socket's file in one of the jail's own directories, opened with O_PATH.
    File(OwnedFd),
    /// A `sockaddr` that is not a path.
    Address(Vec<u8>),
}

impl Connection {
    pub fn prepare(
        call: &Syscall,
        listener: &Listener,
        roots: &Roots,
        memory: &WorkerMemory,
        work_dir: &WorkDir,
    ) -> Result<Self, Errno> {
        let length = (call.args[2] as u32 as usize).min(size_of::<libc::sockaddr_storage>());
        let address = memory.read(call.args[1], length).ok_or(Errno::FAULT)?;
        let destination = match address.split_first_chunk() {
            Some((family, path @ [1..=u8::MAX, ..])) if i32::from(u16::from_ne_bytes(*family)) == libc::AF_UNIX => {
                let path = OsStr::from_bytes(path.split(|&byte| byte == 0).next().unwrap_or_default()).into();
                let argument = PathArgument { directory: libc::AT_FDCWD, path, follows_link: true };
                let path = memory.resolve(call.thread, &argument).filter(|path| roots.is_in_writable_directory(path));
                let file = memory.open_path(&path.ok_or(Errno::PERM)?)?;
                // A host path can be mounted below /tmp.
                if fstat(&file)?.st_dev != fstat(&work_dir.directory)?.st_dev {
                    return Err(Errno::PERM);
                }
                Destination::File(file)
            }
            _ => Destination::Address(address),
        };
        let process = read_status(call.thread).and_then(|status| Pid::from_raw(status.tgid)).ok_or(Errno::SRCH)?;
        let process = pidfd_open(process, PidfdFlags::empty())?;
        // Otherwise the id could have passed to a process of the host, whose sockets are in the host's network.
        if !listener.is_waiting(call) {
            return Err(Errno::SRCH);
        }
        Ok(Self { socket: pidfd_getfd(process, call.args[0] as i32, PidfdGetfdFlags::empty())?, destination })
    }

    /// This blocks while the server's queue is full.
    pub fn make(&self) -> Result<(), Errno> {
        let connect = || match &self.destination {
            Destination::File(file) => {
                rustix::net::connect(&self.socket, &SocketAddrUnix::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?)
            }
            Destination::Address(address) => sys::connect(&self.socket, address),
        };
        match connect() {
            // On a loopback interface the result is usually known by now, and a second call gives it.
            Err(Errno::INPROGRESS) => {
                connect().map_err(|errno| if errno == Errno::ALREADY { Errno::INPROGRESS } else { errno })
            }
            result => result,
        }
    }
}
