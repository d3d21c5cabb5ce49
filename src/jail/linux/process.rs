//! A process held by descriptor, so that a reused id can never be signalled, and what it has used.

use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::FileExt,
    },
    sync::OnceLock,
    time::Duration,
};

use nix::{time::ClockId, unistd::Pid};
use rustix::process::{Signal, WaitId, WaitIdOptions, pidfd_send_signal, waitid};
use tokio::io::{Interest, unix::AsyncFd};

/// Room for the fields up to the memory's, after a thousand groups.
const STATUS_BYTES: usize = 16 * 1024;

pub struct Process {
    pub pid: u32,
    descriptor: AsyncFd<OwnedFd>,
    /// Kept open, since opening it costs as much as reading it.
    status: OnceLock<Option<File>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
pub struct Sample {
    pub cpu_seconds: f64,
    pub peak_resident_bytes: u64,
}

impl Process {
    pub fn new(pid: u32, pidfd: OwnedFd) -> io::Result<Self> {
        Ok(Self { pid, descriptor: super::sys::awaitable(pidfd, Interest::READABLE)?, status: OnceLock::new() })
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }

    /// Aimed at the main thread, whose sleep or read it cuts short.
    pub fn interrupt(&self) {
        super::sys::signal_thread(self.pid, self.pid, libc::SIGINT);
    }

    pub fn set_paused(&self, paused: bool) {
        self.signal(if paused { Signal::STOP } else { Signal::CONT });
    }

    fn signal(&self, signal: Signal) {
        // It fails only when the process has already gone.
        let _ = pidfd_send_signal(&self.descriptor, signal);
    }

    /// Waits for the end. Reaps the process and says how it ended, if it is the daemon's child.
    pub async fn wait(&self) -> Option<Exit> {
        drop(self.descriptor.readable().await.ok()?);
        let process = WaitId::PidFd(self.descriptor.as_fd());
        let status = waitid(process, WaitIdOptions::EXITED | WaitIdOptions::NOHANG).ok()??;
        status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal))
    }

    /// `None` once the main thread has gone.
    pub fn sample(&self) -> Option<Sample> {
        let file = self.status.get_or_init(|| File::open(format!("/proc/{}/status", self.pid)).ok()).as_ref()?;
        let mut status = [0; STATUS_BYTES];
        let length = file.read_at(&mut status, 0).ok()?;
        // Past the first line, which has a name that the code can set to any bytes.
        let status = str::from_utf8(status[..length].splitn(2, |&byte| byte == b'\n').last()?).ok()?;
        // The high-water mark also shows a spike that fell between two samples.
        let kilobytes: u64 = status_field(status, "VmHWM")?.strip_suffix(" kB")?.parse().ok()?;
        let cpu = ClockId::pid_cpu_clock_id(Pid::from_raw(self.pid as i32)).ok()?.now().ok()?;
        Some(Sample { cpu_seconds: Duration::from(cpu).as_secs_f64(), peak_resident_bytes: kilobytes * 1024 })
    }
}

/// One value from the text of `/proc/PID/status`.
pub(super) fn status_field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}
