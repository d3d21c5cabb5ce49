//! The system calls of Linux.

use std::{
    io,
    os::{
        fd::{AsRawFd, BorrowedFd, OwnedFd},
        unix::net::UnixListener,
    },
    path::PathBuf,
};

use nix::{
    errno::Errno,
    sched::CloneFlags,
    sys::signal::{SigHandler, Signal, signal},
    unistd::{ForkResult, Pid},
};
use tokio::io::{Interest, unix::AsyncFd};

/// Closes every descriptor above stderr. Call it first in a process, before anything owns one.
pub fn close_stray_descriptors() -> nix::Result<()> {
    // SAFETY: the call takes no pointer, and no Rust value owns an inherited descriptor above 2.
    Errno::result(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) }).map(drop)
}

/// Forks a child that begins in new `namespaces`. Only a helper process may call this.
pub fn fork_into(namespaces: CloneFlags) -> nix::Result<ForkResult> {
    let flags = libc::c_long::from(namespaces.bits() | libc::SIGCHLD);
    // SAFETY: without CLONE_VM and with no new stack, the child runs on a copy of this process's memory. Helpers run
    // before any thread is started, so it inherits no lock that another thread holds.
    let child = unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) };
    Ok(match Errno::result(child)? {
        0 => ForkResult::Child,
        pid => ForkResult::Parent { child: Pid::from_raw(pid as i32) },
    })
}

/// While reaping is automatic, a child that ends leaves no zombie and no exit status.
pub fn set_reaping_automatic(is_automatic: bool) -> nix::Result<()> {
    // SAFETY: neither disposition runs any code.
    unsafe { signal(Signal::SIGCHLD, if is_automatic { SigHandler::SigIgn } else { SigHandler::SigDfl }) }.map(drop)
}

/// Sets `MOUNT_ATTR_*` flags on a mount and all below it.
pub fn restrict_tree(tree: BorrowedFd, attributes: u64) -> nix::Result<()> {
    let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (flags, size) = (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE, size_of_val(&change));
    // SAFETY: the path is NUL-terminated, `size` is that of `change`, and the kernel only reads both during the call.
    let done = unsafe { libc::syscall(libc::SYS_mount_setattr, tree.as_raw_fd(), c"".as_ptr(), flags, &change, size) };
    Errno::result(done).map(drop)
}

/// The supplementary groups that a socket's peer had when it connected.
pub fn peer_groups(socket: BorrowedFd) -> io::Result<Vec<u32>> {
    let mut groups = vec![0u32; 64];
    loop {
        let mut size = size_of_val(groups.as_slice()) as libc::socklen_t;
        let (socket, buffer) = (socket.as_raw_fd(), groups.as_mut_ptr().cast());
        // SAFETY: `buffer` is `size` bytes long, and the kernel writes no more than that.
        let done = unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERGROUPS, buffer, &mut size) };
        let done = Errno::result(done);
        // After ERANGE, `size` is the size that the buffer needs.
        groups.resize(size as usize / size_of::<u32>(), 0);
        if done != Err(Errno::ERANGE) {
            return Ok(done.map(|_| groups)?);
        }
    }
}

/// Registers a descriptor with tokio, so that tasks can wait until it is ready.
pub fn register_async(descriptor: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: the `AsyncFd` owns the descriptor, and no caller replaces it, so it stays open while it is registered.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, interest) }?)
}

/// Connects `socket` to an address of any family, which is given as the bytes of a `sockaddr`.
pub fn connect(socket: &OwnedFd, address: &[u8]) -> rustix::io::Result<()> {
    // SAFETY: the kernel copies `address.len()` bytes from `address`, and needs no alignment.
    let done = unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as libc::socklen_t) };
    Errno::result(done).map(drop).map_err(|errno| rustix::io::Errno::from_raw_os_error(errno as i32))
}

/// Signals one thread of a process, if it is still there.
pub fn signal_thread(pid: u32, thread: u32, signal: i32) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_tgkill, pid, thread, signal) };
}

/// This path still leads to the running binary after an upgrade has replaced the file.
pub fn own_binary() -> PathBuf {
    "/proc/self/exe".into()
}

/// The socket that systemd holds for this service, if it started this process. Call it before any thread is started.
pub fn inherited_listener() -> io::Result<Option<UnixListener>> {
    listenfd::ListenFd::from_env().take_unix_listener(0)
}

pub fn total_memory_bytes() -> Option<u64> {
    Some(nix::sys::sysinfo::sysinfo().ok()?.ram_total())
}
