//! seccomp user notification: the calls that the filter shows to the daemon, each waiting for an answer.
//!
//! An answer either ends a call or leaves it to the mounts, the namespaces and Landlock. The caller can change its
//! memory after the daemon has read it, so nothing read there decides in its favour what it could not ask for.

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
};

use nix::errno::Errno;
use rustix::event::{PollFd, PollFlags, poll};

/// Runs the daemon's thread on the caller's processor, which makes a notification several times cheaper.
const SYNC_WAKE_UP: u64 = 1;

pub struct Listener(OwnedFd);

pub struct Notification {
    id: u64,
    pub thread: u32,
    pub call: i32,
    pub args: [u64; 6],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    LeaveToKernel,
    Refuse,
    /// The call is not made, and gives this result.
    Instead(Result<(), rustix::io::Errno>),
    /// An `open` is not made, and gives the caller's own memory map.
    OwnMap,
}

impl Listener {
    pub fn new(descriptor: OwnedFd) -> Self {
        // SAFETY: this request takes its flags by value. Before Linux 6.6 it fails, and notifications are only slower.
        unsafe { libc::ioctl(descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        Self(descriptor)
    }

    /// Blocks until a call waits. `None` once the worker has gone.
    pub fn next(&self) -> Option<Notification> {
        loop {
            // Older kernels would leave the ioctl waiting for ever after the last thread has exited.
            let mut events = [PollFd::new(&self.0, PollFlags::IN)];
            match poll(&mut events, None) {
                Ok(_) if events[0].revents().contains(PollFlags::HUP) => return None,
                Ok(_) => {}
                Err(rustix::io::Errno::INTR) => continue,
                Err(_) => return None,
            }
            let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
            let mut found = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
            // SAFETY: the request writes one `seccomp_notif`, and `found` is one, zeroed as the kernel demands.
            let received = unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut found) };
            match Errno::result(received) {
                Ok(_) => {
                    return Some(Notification {
                        id: found.id,
                        thread: found.pid,
                        call: found.data.nr,
                        args: found.data.args,
                    });
                }
                // A signal has taken the call back.
                Err(Errno::ENOENT | Errno::EINTR) => {}
                Err(_) => return None,
            }
        }
    }

    pub fn answer(&self, notification: &Notification, answer: Answer) -> io::Result<()> {
        let (error, flags) = match answer {
            Answer::LeaveToKernel => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Refuse => (-libc::EPERM, 0),
            Answer::OwnMap if self.hand_over_map(notification).is_ok() => return Ok(()),
            Answer::OwnMap => (-libc::ENOENT, 0),
            Answer::Instead(result) => (result.map_or_else(|errno| -errno.raw_os_error(), |()| 0), 0),
        };
        let mut response = libc::seccomp_notif_resp { id: notification.id, val: 0, error, flags };
        // SAFETY: the request reads one `seccomp_notif_resp`, and `response` is one.
        let sent = unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
        Ok(Errno::result(sent).map(drop)?)
    }

    /// Should the thread have gone and its id been reused, the notification has gone too, and nothing is handed over.
    fn hand_over_map(&self, notification: &Notification) -> io::Result<()> {
        let map = std::fs::File::open(format!("/proc/{}/maps", notification.thread))?;
        let addition = libc::seccomp_notif_addfd {
            id: notification.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: map.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: libc::O_CLOEXEC as u32,
        };
        // SAFETY: the request reads one `seccomp_notif_addfd`, and `addition` is one.
        let added = unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &addition) };
        Ok(Errno::result(added).map(drop)?)
    }
}
