//! Calls that no crate wraps safely.

use std::{
    ffi::{CStr, c_char, c_int},
    fs, io,
    os::fd::{FromRawFd, OwnedFd},
    ptr,
};

use nix::unistd::{SysconfVar, sysconf};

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

/// Confines this process for good.
pub fn enter_sandbox(profile: &CStr) -> io::Result<()> {
    let mut error = ptr::null_mut();
    // SAFETY: the profile is NUL-terminated, and `error` is a place for one pointer.
    match unsafe { sandbox_init(profile.as_ptr(), 0, &mut error) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// launchd hands a socket over only once.
pub fn launchd_socket(name: &str) -> Option<OwnedFd> {
    let descriptor = *raunch::activate_socket(name).ok()?.first()?;
    // SAFETY: launchd has just opened it for this process, and nothing else owns it.
    let socket = unsafe { OwnedFd::from_raw_fd(descriptor) };
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC).ok().map(|()| socket)
}

pub fn total_memory_bytes() -> Option<u64> {
    // SAFETY: the call takes no pointer.
    let pages = u64::try_from(unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }).ok()?;
    Some(pages * sysconf(SysconfVar::PAGE_SIZE).ok()?? as u64)
}
