//! Receives and answers seccomp user notifications. The calling thread waits until its call is answered.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Write},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::FileExt,
    },
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::{Mode, OFlags, openat},
    io::Errno,
    pipe::{PipeFlags, pipe_with},
};
use syscalls::Sysno;

use crate::files::WorkDir;

/// SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP runs the daemon's thread on the caller's CPU, which is several times cheaper.
const SYNC_WAKE_UP: u64 = 1;

/// The files of its own in `/proc` that the daemon will open for a worker. They describe nothing but the worker.
const OWN_PROC_FILES: [&str; 4] = ["maps", "stat", "statm", "status"];

pub struct Listener(OwnedFd);

/// A system call that is waiting for its answer.
#[derive(Clone, Copy)]
pub struct Syscall {
    id: u64,
    pub number: i32,
    /// Empty if the number is unknown.
    pub name: &'static str,
    pub args: [u64; 6],
    /// The calling thread's id, as the host sees it.
    pub thread: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SyscallAnswer {
    /// The call goes on to the kernel, where the mounts, the namespaces and Landlock decide.
    Continue,
    Refuse(Errno),
    /// The daemon has made the call on the worker's behalf, with this result.
    Emulated(Result<(), Errno>),
}

impl Listener {
    pub fn new(descriptor: OwnedFd) -> Self {
        // SAFETY: this request takes its flags by value. Before Linux 6.6 it fails, and notifications are only slower.
        unsafe { libc::ioctl(descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        Self(descriptor)
    }

    /// Blocks until a call is waiting. Returns `None` once the worker has ended.
    pub fn next(&self) -> Option<Syscall> {
        loop {
            // On older kernels the ioctl would wait for ever after the worker's last thread has exited.
            let mut events = [PollFd::new(&self.0, PollFlags::IN)];
            match poll(&mut events, None) {
                Ok(_) if !events[0].revents().contains(PollFlags::HUP) => {}
                Err(Errno::INTR) => continue,
                _ => return None,
            }
            let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
            let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
            // SAFETY: the request writes one `seccomp_notif`, and `call` is one, zeroed as the kernel demands.
            let received = unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) };
            match nix::Error::result(received) {
                Ok(_) => {
                    let number = call.data.nr;
                    let name = Sysno::new(number as usize).map_or("", |number| number.name());
                    return Some(Syscall { id: call.id, number, name, args: call.data.args, thread: call.pid });
                }
                // A signal interrupted the call, or this thread.
                Err(nix::Error::ENOENT | nix::Error::EINTR) => {}
                Err(_) => return None,
            }
        }
    }

    /// Whether the calling thread still waits for its answer. If so, its id has been its own since it made the call.
    pub fn is_waiting(&self, call: &Syscall) -> bool {
        // SAFETY: the request reads one `u64`, and `call.id` is one.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id) == 0 }
    }

    /// An error means that the caller was killed or interrupted, so it is ignored.
    pub fn answer(&self, call: &Syscall, answer: SyscallAnswer) {
        let (error, flags) = match answer {
            SyscallAnswer::Continue => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            SyscallAnswer::Refuse(errno) | SyscallAnswer::Emulated(Err(errno)) => (-errno.raw_os_error(), 0),
            SyscallAnswer::Emulated(Ok(())) => (0, 0),
        };
        let mut response = libc::seccomp_notif_resp { id: call.id, val: 0, error, flags };
        // SAFETY: the request reads one `seccomp_notif_resp`, and `response` is one.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    /// Answers the call with a descriptor for one of the caller's `OWN_PROC_FILES`.
    /// If the thread has exited and its id was reused, the call's id is invalid too, and the kernel sends nothing.
    pub fn answer_with_own_proc_file(&self, call: &Syscall, name: &OsStr) -> io::Result<()> {
        let name = OWN_PROC_FILES.iter().find(|listed| name == **listed).ok_or(io::ErrorKind::NotFound)?;
        self.answer_with_descriptor(call, File::open(format!("/proc/{}/{name}", call.thread))?.into())
    }

    /// Answers the call with a pipe that holds `text`. A memfd could be mapped, and so be kept past any limit.
    pub fn answer_with_text(&self, call: &Syscall, text: &str) -> io::Result<()> {
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        File::from(writer).write_all(text.as_bytes())?;
        self.answer_with_descriptor(call, reader)
    }

    /// Like `answer_with_text`, for programs that seek, as `ps` does. The file has no name, and is on the jail's own disk.
    pub fn answer_with_text_file(&self, call: &Syscall, text: &str, work_dir: &WorkDir) -> io::Result<()> {
        let flags = OFlags::TMPFILE | OFlags::EXCL | OFlags::RDWR | OFlags::CLOEXEC;
        let file = File::from(openat(&work_dir.directory, ".", flags, Mode::RUSR)?);
        file.write_all_at(text.as_bytes(), 0)?;
        self.answer_with_descriptor(call, file.into())
    }

    fn answer_with_descriptor(&self, call: &Syscall, descriptor: OwnedFd) -> io::Result<()> {
        let request = libc::seccomp_notif_addfd {
            id: call.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: descriptor.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: libc::O_CLOEXEC as u32,
        };
        // SAFETY: the request reads one `seccomp_notif_addfd`, and `request` is one.
        let added = unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request) };
        Ok(nix::Error::result(added).map(drop)?)
    }
}
