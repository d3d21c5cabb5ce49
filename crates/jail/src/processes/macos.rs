//! A child of the daemon, with its process group, and what it has used.

use std::{
    io,
    mem::MaybeUninit,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};

use super::status::{DeletedFile, Sample};

/// More than a jail may have open.
const MAX_LISTED_DESCRIPTORS: usize = 4096;
const PROC_PIDFDVNODEINFO: i32 = 1;

pub struct Process {
    pub pid: u32,
    /// Once it is reaped, another process may reuse its pid.
    is_reaped: AtomicBool,
    is_paused: AtomicBool,
}

#[repr(C)]
#[derive(Default)]
struct Timebase {
    numerator: u32,
    denominator: u32,
}

/// `vnode_fdinfo`, whose `proc_fileinfo` is not needed.
#[repr(C)]
struct OpenFile {
    _file: [u64; 3],
    vnode: libc::vnode_info,
}

unsafe extern "C" {
    safe fn mach_timebase_info(timebase: &mut Timebase) -> libc::c_int;
}

impl Process {
    /// `pid` is a child that has not been reaped, and leads its group.
    pub fn open(pid: u32) -> io::Result<Self> {
        Ok(Self { pid, is_reaped: false.into(), is_paused: false.into() })
    }

    pub fn note_reaped(&self) {
        self.is_reaped.store(true, Ordering::Relaxed);
    }

    pub fn kill(&self) {
        self.signal(Signal::SIGKILL);
    }

    pub fn interrupt(&self) {
        self.signal(Signal::SIGINT);
    }

    pub fn set_paused(&self, paused: bool) {
        if self.is_paused.swap(paused, Ordering::Relaxed) != paused {
            self.signal(if paused { Signal::SIGSTOP } else { Signal::SIGCONT });
        }
    }

    fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.pid as i32);
        // Both fail only when it has already gone, or has left its group.
        if !self.is_reaped.load(Ordering::Relaxed) && (killpg(pid, signal).is_err() || signal == Signal::SIGKILL) {
            let _ = kill(pid, signal);
        }
    }

    /// Returns `None` once the process has ended.
    pub fn sample(&self) -> Option<Sample> {
        let pid = Some(self.pid as i32).filter(|_| !self.is_reaped.load(Ordering::Relaxed))?;
        // SAFETY: this flavour writes one `rusage_info_v4`, which is made of integers.
        let usage: libc::rusage_info_v4 = unsafe { read_struct(|at, _| pid_rusage(pid, at)) }?;
        // SAFETY: this flavour writes one `proc_taskinfo`, which is made of integers.
        let task: libc::proc_taskinfo =
            unsafe { read_struct(|at, size| pid_info(pid, libc::PROC_PIDTASKINFO, at, size) == size) }?;
        // On Apple silicon a tick is not a nanosecond.
        let mut timebase = Timebase::default();
        mach_timebase_info(&mut timebase);
        let ticks = (usage.ri_user_time + usage.ri_system_time) as f64;
        Some(Sample {
            cpu_seconds: ticks * f64::from(timebase.numerator) / f64::from(timebase.denominator) / 1e9,
            peak_resident_bytes: usage.ri_lifetime_max_phys_footprint,
            resident_bytes: usage.ri_phys_footprint,
            anonymous_bytes: 0,
            threads: task.pti_threadnum as u64,
        })
    }
}

pub fn is_running(pid: u32) -> bool {
    Process::open(pid).is_ok_and(|process| process.sample().is_some())
        || kill(Pid::from_raw(pid as i32), None) == Err(nix::Error::EPERM)
}

/// On macOS these are not looked for.
pub fn deleted_mapped_files(_pid: u32, _directory: &Path) -> Vec<DeletedFile> {
    Vec::new()
}

/// The deleted files that a process has open.
pub fn deleted_open_files(pid: u32) -> Vec<DeletedFile> {
    let mut listed = vec![libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }; MAX_LISTED_DESCRIPTORS];
    let bytes =
        pid_info(pid as i32, libc::PROC_PIDLISTFDS, listed.as_mut_ptr().cast(), size_of_val(listed.as_slice()) as i32);
    listed.truncate(bytes.max(0) as usize / size_of::<libc::proc_fdinfo>());
    let files = listed.iter().filter(|open| open.proc_fdtype == libc::PROX_FDTYPE_VNODE as u32).filter_map(|open| {
        // SAFETY: the call writes at most `size` bytes at `at`.
        let ask =
            |at, size| unsafe { libc::proc_pidfdinfo(pid as i32, open.proc_fd, PROC_PIDFDVNODEINFO, at, size) } == size;
        // SAFETY: `OpenFile` is made of integers.
        unsafe { read_struct::<OpenFile>(ask) }
    });
    let deleted = files.map(|file| file.vnode.vi_stat).filter(|stat| stat.vst_nlink == 0);
    deleted.map(|stat| DeletedFile { inode: stat.vst_ino, bytes: stat.vst_blocks as u64 * 512 }).collect()
}

/// `at` has room for a `rusage_info_v4`.
fn pid_rusage(pid: i32, at: *mut libc::c_void) -> bool {
    // SAFETY: this flavour writes one `rusage_info_v4`, for which the one caller has made room.
    unsafe { libc::proc_pid_rusage(pid, libc::RUSAGE_INFO_V4, at.cast()) == 0 }
}

/// `at` has room for `size` bytes. Gives how many were written.
fn pid_info(pid: i32, flavour: i32, at: *mut libc::c_void, size: i32) -> i32 {
    // SAFETY: the call writes at most `size` bytes, for which each caller in this file has made room.
    unsafe { libc::proc_pidinfo(pid, flavour, 0, at, size) }
}

/// Lets `fill` write a `T`, and returns it if `fill` returns true.
///
/// # Safety
///
/// Any bytes must make a valid `T`.
unsafe fn read_struct<T>(fill: impl FnOnce(*mut libc::c_void, i32) -> bool) -> Option<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: it is all zeros or what `fill` wrote, and the caller vouches that any bytes will do.
    fill(value.as_mut_ptr().cast(), size_of::<T>() as i32).then(|| unsafe { value.assume_init() })
}
