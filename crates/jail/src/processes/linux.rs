//! A process, held by a pidfd so that a signal can never reach another process that has reused its pid.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::{FileExt, MetadataExt},
    },
    path::Path,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use nix::time::ClockId;
use procfs_core::{
    FromBufRead,
    process::{LimitValue, Limits, MMapPath, MemoryMap, MemoryMaps, Status},
};
use rustix::process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, pidfd_open, pidfd_send_signal, waitid};
use tokio::io::{Interest, unix::AsyncFd};

use super::status::{DeletedFile, Exit, Sample, status_number};
use crate::sys;

/// Enough for the fields up to `Threads`, even after a thousand groups.
const STATUS_BYTES: usize = 16 * 1024;
const REAP_INTERVAL: Duration = Duration::from_millis(10);

pub struct Process {
    pub pid: u32,
    pidfd: AsyncFd<OwnedFd>,
    /// `/proc/PID/status` stays open, because opening it costs as much as reading it.
    status_file: OnceLock<Option<File>>,
    is_paused: AtomicBool,
}

impl Process {
    pub fn new(pid: u32, pidfd: OwnedFd) -> io::Result<Self> {
        let pidfd = sys::register_async(pidfd, Interest::READABLE)?;
        Ok(Self { pid, pidfd, status_file: OnceLock::new(), is_paused: false.into() })
    }

    /// Unless `pid` is a child that has not been reaped, check afterwards that this is the process that was meant.
    pub fn open(pid: u32) -> io::Result<Self> {
        Self::new(pid, pidfd_open(Pid::from_raw(pid as i32).ok_or(io::ErrorKind::InvalidInput)?, PidfdFlags::empty())?)
    }

    /// An error means that the process has already ended, so it is ignored. The same goes for `set_paused`.
    pub fn kill(&self) {
        let _ = pidfd_send_signal(&self.pidfd, Signal::KILL);
    }

    pub fn set_paused(&self, paused: bool) {
        if self.is_paused.swap(paused, Ordering::Relaxed) != paused {
            let _ = pidfd_send_signal(&self.pidfd, if paused { Signal::STOP } else { Signal::CONT });
        }
    }

    /// Sends SIGINT to the main thread, so that a sleep or read there is cut short.
    pub fn interrupt(&self) {
        sys::signal_thread(self.pid, self.pid, libc::SIGINT);
    }

    /// Waits until the process ends. If it is the daemon's child, reaps it and returns its status.
    pub async fn wait(&self) -> Option<Exit> {
        drop(self.pidfd.readable().await.ok()?);
        reap(self.pidfd())
    }

    pub(crate) fn pidfd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }

    /// Until then, no other process can have its pid.
    pub(crate) fn is_reaped(&self) -> bool {
        // A process that has ended still takes a signal, and SIGURG does nothing to a frozen copy.
        pidfd_send_signal(&self.pidfd, Signal::URG).is_err()
    }

    /// The memory that the process holds, with each shared page divided among those that share it. This is slow.
    pub fn proportional_bytes(&self) -> Option<u64> {
        Some(status_number(&fs::read_to_string(format!("/proc/{}/smaps_rollup", self.pid)).ok()?, "Pss:")? * 1024)
    }

    /// Returns `None` once the main thread has exited.
    pub fn sample(&self) -> Option<Sample> {
        let mut bytes = [0; STATUS_BYTES];
        let length =
            self.status_file.get_or_init(|| open_proc(self.pid, "status")).as_ref()?.read_at(&mut bytes, 0).ok()?;
        // Each session step ends with a sample. Parsing every field with `procfs_core` would slow an empty step by 8%.
        let status = String::from_utf8_lossy(&bytes[..length]);
        let cpu_time = ClockId::pid_cpu_clock_id(nix::unistd::Pid::from_raw(self.pid as i32)).ok()?.now().ok()?;
        Some(Sample {
            cpu_seconds: Duration::from(cpu_time).as_secs_f64(),
            peak_resident_bytes: status_number(&status, "VmHWM:")? * 1024,
            resident_bytes: status_number(&status, "VmRSS:")? * 1024,
            anonymous_bytes: status_number(&status, "RssAnon:")? * 1024,
            threads: status_number(&status, "Threads:")?,
        })
    }
}

/// Reaps a child that has ended, and returns its status.
pub(crate) fn reap(pidfd: BorrowedFd) -> Option<Exit> {
    let status = waitid(WaitId::PidFd(pidfd), WaitIdOptions::EXITED | WaitIdOptions::NOHANG).ok()??;
    status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal))
}

/// Reaps the process group of `leader`, which has ended. It may have forked children that it had no time to report.
pub async fn reap_process_group(leader: Option<u32>) {
    let Some(group) = leader.and_then(|pid| Pid::from_raw(pid as i32)) else { return };
    while let Ok(reaped) = waitid(WaitId::Pgid(Some(group)), WaitIdOptions::EXITED | WaitIdOptions::NOHANG) {
        if reaped.is_none() {
            tokio::time::sleep(REAP_INTERVAL).await;
        }
    }
}

pub fn read_status(pid: u32) -> Option<Status> {
    parse(open_proc(pid, "status")?)
}

/// False once the process has exited, whether or not its parent has reaped it.
pub fn is_running(pid: u32) -> bool {
    read_status(pid).is_some_and(|status| status.vmrss.is_some())
}

/// The deleted files that a process has open.
pub fn deleted_open_files(pid: u32) -> Vec<DeletedFile> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let open = descriptors.filter_map(|entry| entry.path().metadata().ok());
    let deleted = open.filter(|file| file.is_file() && file.nlink() == 0);
    deleted.map(|file| DeletedFile { inode: file.ino(), bytes: file.blocks() * 512 }).collect()
}

/// The deleted files in `directory` that a process has mapped. With pandas loaded, this takes over a millisecond.
pub fn deleted_mapped_files(pid: u32, directory: &Path) -> Vec<DeletedFile> {
    let directory = directory.to_string_lossy();
    let is_deleted = |map: &MemoryMap| match &map.pathname {
        MMapPath::Path(path) => path.starts_with(&*directory) && path.to_string_lossy().ends_with(" (deleted)"),
        _ => false,
    };
    let maps = open_proc(pid, "maps").and_then(parse::<MemoryMaps>).into_iter().flatten();
    // Nothing shows the size of a file that is only mapped, so it counts as the largest that the process can write.
    let max_bytes = std::cell::LazyCell::new(|| max_file_bytes(pid).unwrap_or_default());
    maps.filter(is_deleted).map(|map| DeletedFile { inode: map.inode, bytes: *max_bytes }).collect()
}

fn max_file_bytes(pid: u32) -> Option<u64> {
    match parse::<Limits>(open_proc(pid, "limits")?)?.max_file_size.hard_limit {
        LimitValue::Value(bytes) => Some(bytes),
        LimitValue::Unlimited => None,
    }
}

fn open_proc(pid: u32, name: &str) -> Option<File> {
    File::open(format!("/proc/{pid}/{name}")).ok()
}

/// Jailed code can put any bytes in its thread's name and its files' names, and the parser accepts only UTF-8.
fn parse<T: FromBufRead>(mut file: impl Read) -> Option<T> {
    let mut bytes = Vec::with_capacity(4096);
    file.read_to_end(&mut bytes).ok()?;
    T::from_buf_read(String::from_utf8_lossy(&bytes).as_bytes()).ok()
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn names_that_are_not_utf8_do_not_hide_a_process_or_its_mapped_files() {
        let directory = tempfile::tempdir().unwrap();
        let code = "import ctypes, mmap, os, resource, sys
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
libc = ctypes.CDLL(None)
libc.prctl(15, b'\\xff:\\nVmRSS: 1')
file = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT)
os.write(file, b'x'); libc.mmap(None, ctypes.c_long(1), 1, 1, file, ctypes.c_long(0))
os.close(file); os.remove(sys.argv[1]); print(flush=True); input()";
        let mut python = std::process::Command::new("python3");
        python.args(["-c", code]).arg(directory.path().join(std::ffi::OsStr::from_bytes(b"a\xff b")));
        let piped = std::process::Stdio::piped;
        let mut child = python.stdin(piped()).stdout(piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let (status, deleted) = (read_status(child.id()), deleted_mapped_files(child.id(), directory.path()));
        let sample =
            tokio::runtime::Runtime::new().unwrap().block_on(async { Process::open(child.id()).unwrap().sample() });
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(status.unwrap().vmrss.unwrap() > 1000 && sample.unwrap().resident_bytes > 1 << 20);
        assert_eq!(Vec::from_iter(deleted.iter().map(|file| file.bytes)), [5000]);
    }
}
