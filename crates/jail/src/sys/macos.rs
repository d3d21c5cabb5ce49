//! The system calls of macOS.

use std::{
    ffi::{CStr, c_char, c_int},
    fs, io,
    os::{
        fd::{BorrowedFd, FromRawFd, OwnedFd},
        unix::net::UnixListener,
    },
    path::PathBuf,
    ptr,
};

use nix::{
    sys::{
        signal::{Signal, kill},
        socket::{getsockopt, sockopt::LocalPeerCred},
    },
    unistd::{Pid, SysconfVar, sysconf},
};

unsafe extern "C" {
    fn sandbox_init(profile: *const c_char, flags: u64, error: *mut *mut c_char) -> c_int;
}

/// Closes every descriptor above stderr. Call it first in a process, before anything owns one.
pub fn close_stray_descriptors() -> io::Result<()> {
    let names: Vec<_> = fs::read_dir("/dev/fd")?.flatten().map(|entry| entry.file_name()).collect();
    for number in names.iter().filter_map(|name| name.to_str()?.parse().ok()).filter(|number| *number > 2) {
        // SAFETY: no Rust value owns an inherited descriptor above 2, and the listing's own is closed already.
        unsafe { libc::close(number) };
    }
    Ok(())
}

/// Applies a Seatbelt profile to this process. It cannot be undone.
pub fn enter_sandbox(profile: &CStr) -> io::Result<()> {
    let mut error = ptr::null_mut();
    // SAFETY: the profile is NUL-terminated, and `error` is a place for one pointer.
    match unsafe { sandbox_init(profile.as_ptr(), 0, &mut error) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The socket that launchd holds for this job, if it started this process. launchd hands it over only once.
pub fn inherited_listener() -> io::Result<Option<UnixListener>> {
    let Some(&descriptor) = raunch::activate_socket("Listener").unwrap_or_default().first() else { return Ok(None) };
    // SAFETY: launchd has just opened the descriptor for this process, and nothing else owns it.
    let socket = unsafe { OwnedFd::from_raw_fd(descriptor) };
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
    Ok(Some(socket.into()))
}

pub fn own_binary() -> PathBuf {
    std::env::current_exe().unwrap_or_default()
}

/// macOS can signal only a whole process.
pub fn signal_thread(pid: u32, _thread: u32, signal: i32) {
    let _ = kill(Pid::from_raw(pid as i32), Signal::try_from(signal).ok());
}

/// The first 16 of the groups that a socket's peer had when it connected.
pub fn peer_groups(socket: BorrowedFd) -> io::Result<Vec<u32>> {
    Ok(getsockopt(&socket, LocalPeerCred)?.groups().to_vec())
}

pub fn total_memory_bytes() -> Option<u64> {
    // SAFETY: the call takes no pointer.
    let pages = u64::try_from(unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }).ok()?;
    Some(pages * sysconf(SysconfVar::PAGE_SIZE).ok()?? as u64)
}
