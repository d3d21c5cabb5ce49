//! A process held by descriptor, so that a reused id can never be signalled, and what it has used.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::{FileExt, MetadataExt},
    },
    path::Path,
    sync::OnceLock,
    time::Duration,
};

use nix::{time::ClockId, unistd::Pid};
use rustix::process::{Signal, WaitId, WaitIdOptions, pidfd_send_signal, waitid};
use tokio::io::{Interest, unix::AsyncFd};

use crate::{Exit, Sample};

/// Room for the fields up to the threads', after a thousand groups.
const STATUS_BYTES: usize = 16 * 1024;
const STRAY_INTERVAL: Duration = Duration::from_millis(10);

pub struct Process {
    pub pid: u32,
    descriptor: AsyncFd<OwnedFd>,
    /// Kept open, since opening it costs as much as reading it.
    status: OnceLock<Option<File>>,
}

impl Process {
    pub fn new(pid: u32, pidfd: OwnedFd) -> io::Result<Self> {
        Ok(Self { pid, descriptor: super::sys::awaitable(pidfd, Interest::READABLE)?, status: OnceLock::new() })
    }

    /// `pid` is a child that has not been reaped.
    pub fn open(pid: u32) -> io::Result<Self> {
        let id = rustix::process::Pid::from_raw(pid as i32).ok_or(io::ErrorKind::InvalidInput)?;
        Self::new(pid, rustix::process::pidfd_open(id, rustix::process::PidfdFlags::empty())?)
    }

    /// A descriptor never comes to mean another process.
    pub fn note_reaped(&self) {}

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
        let bytes = |field| Some(status_field(status, field)?.strip_suffix(" kB")?.parse::<u64>().ok()? * 1024);
        let cpu = ClockId::pid_cpu_clock_id(Pid::from_raw(self.pid as i32)).ok()?.now().ok()?;
        Some(Sample {
            cpu_seconds: Duration::from(cpu).as_secs_f64(),
            peak_resident_bytes: bytes("VmHWM")?,
            resident_bytes: bytes("VmRSS")?,
            threads: status_field(status, "Threads")?.parse().ok()?,
        })
    }
}

/// Reaps the orphans that `leader`, which has ended, forked and had no time to name. They are still in its group.
pub async fn reap_strays(leader: Option<u32>) {
    let Some(group) = leader.and_then(|pid| rustix::process::Pid::from_raw(pid as i32)) else { return };
    while let Ok(reaped) = waitid(WaitId::Pgid(Some(group)), WaitIdOptions::EXITED | WaitIdOptions::NOHANG) {
        if reaped.is_none() {
            tokio::time::sleep(STRAY_INTERVAL).await;
        }
    }
}

/// One value from the text of `/proc/PID/status`.
pub(super) fn status_field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

/// False once it has exited, whether or not its parent has reaped it.
pub fn is_running(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| status_field(&status, "VmRSS").is_some())
}

/// The inode and size of each file with no name left that a process has open, and then of each that it has mapped.
pub fn deleted_files(pid: u32, below: &Path) -> Vec<(u64, u64)> {
    let open = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let open =
        open.filter_map(|entry| entry.path().metadata().ok()).filter(|found| found.is_file() && found.nlink() == 0);
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let (maps, below) = (String::from_utf8_lossy(&maps), below.to_string_lossy());
    // Such a file's size cannot be seen, so it counts as the most that it may have.
    let most = || {
        let limits = fs::read_to_string(format!("/proc/{pid}/limits")).ok()?;
        limits.lines().find_map(|line| line.strip_prefix("Max file size")?.split_whitespace().nth(1)?.parse().ok())
    };
    let mapped = maps.lines().filter(|line| line.ends_with(" (deleted)") && line.contains(&*below));
    let mapped = mapped.filter_map(|line| line.split_whitespace().nth(4)?.parse::<u64>().ok()).collect::<Vec<_>>();
    let bytes = if mapped.is_empty() { 0 } else { most().unwrap_or_default() };
    open.map(|found| (found.ino(), found.blocks() * 512))
        .chain(mapped.into_iter().map(|inode| (inode, bytes)))
        .collect()
}

/// Whether a signal or a debugger has stopped it.
pub fn is_stopped(pid: u32) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    status_field(&status, "State").is_some_and(|state| state.starts_with(['T', 't']))
}

/// The process that holds an `flock` on this file, if it can be seen from here.
pub fn lock_holder(file: &File) -> Option<u32> {
    let inode = format!(":{}", file.metadata().ok()?.ino());
    // As in "1: FLOCK  ADVISORY  WRITE 4242 08:01:131 0 EOF". On overlayfs the device is not the one that `stat` gives.
    fs::read_to_string("/proc/locks").ok()?.lines().find_map(|line| {
        let [_, "FLOCK", _, _, pid, place, ..] = Vec::from_iter(line.split_whitespace())[..] else { return None };
        pid.parse().ok().filter(|pid| *pid != 0 && place.ends_with(&inode))
    })
}
