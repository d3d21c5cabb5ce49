//! A child of the daemon, with its process group, and what it has used.

use std::{
    io,
    mem::MaybeUninit,
    sync::atomic::{AtomicBool, Ordering},
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};

use crate::Sample;

/// More than a jail may have open.
const MAX_LISTED_DESCRIPTORS: usize = 4096;
const PROC_PIDFDVNODEINFO: i32 = 1;

pub struct Process {
    pub pid: u32,
    /// From then on its id may be another's.
    is_reaped: AtomicBool,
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
        Ok(Self { pid, is_reaped: false.into() })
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
        self.signal(if paused { Signal::SIGSTOP } else { Signal::SIGCONT });
    }

    fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.pid as i32);
        // Both fail only when it has already gone, or has left its group.
        if !self.is_reaped.load(Ordering::Relaxed) && (killpg(pid, signal).is_err() || signal == Signal::SIGKILL) {
            let _ = kill(pid, signal);
        }
    }

    /// `None` once it has gone.
    pub fn sample(&self) -> Option<Sample> {
        let pid = Some(self.pid as i32).filter(|_| !self.is_reaped.load(Ordering::Relaxed))?;
        // SAFETY: this flavour writes one `rusage_info_v4`, which is made of integers.
        let usage: libc::rusage_info_v4 = unsafe { filled(|at, _| usage_of(pid, at)) }?;
        // SAFETY: this flavour writes one `proc_taskinfo`, which is made of integers.
        let task: libc::proc_taskinfo =
            unsafe { filled(|at, size| about(pid, libc::PROC_PIDTASKINFO, at, size) == size) }?;
        // On Apple silicon a tick is not a nanosecond.
        let mut timebase = Timebase::default();
        mach_timebase_info(&mut timebase);
        let ticks = (usage.ri_user_time + usage.ri_system_time) as f64;
        Some(Sample {
            cpu_seconds: ticks * f64::from(timebase.numerator) / f64::from(timebase.denominator) / 1e9,
            peak_resident_bytes: usage.ri_lifetime_max_phys_footprint,
            resident_bytes: usage.ri_phys_footprint,
            threads: task.pti_threadnum as u64,
        })
    }
}

pub fn is_running(pid: u32) -> bool {
    Process::open(pid).is_ok_and(|process| process.sample().is_some())
        || kill(Pid::from_raw(pid as i32), None) == Err(nix::Error::EPERM)
}

/// The inode and size of each file that a process has open and that has no name left.
pub fn deleted_files(pid: u32) -> Vec<(u64, u64)> {
    let mut listed = vec![libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }; MAX_LISTED_DESCRIPTORS];
    let bytes =
        about(pid as i32, libc::PROC_PIDLISTFDS, listed.as_mut_ptr().cast(), size_of_val(listed.as_slice()) as i32);
    listed.truncate(bytes.max(0) as usize / size_of::<libc::proc_fdinfo>());
    let files = listed.iter().filter(|open| open.proc_fdtype == libc::PROX_FDTYPE_VNODE as u32).filter_map(|open| {
        // SAFETY: the call writes at most `size` bytes at `at`.
        let ask =
            |at, size| unsafe { libc::proc_pidfdinfo(pid as i32, open.proc_fd, PROC_PIDFDVNODEINFO, at, size) } == size;
        // SAFETY: `OpenFile` is made of integers.
        unsafe { filled::<OpenFile>(ask) }
    });
    let deleted = files.map(|file| file.vnode.vi_stat).filter(|found| found.vst_nlink == 0);
    deleted.map(|found| (found.vst_ino, found.vst_blocks as u64 * 512)).collect()
}

/// `at` has room for a `rusage_info_v4`.
fn usage_of(pid: i32, at: *mut libc::c_void) -> bool {
    // SAFETY: this flavour writes one `rusage_info_v4`, for which the one caller has made room.
    unsafe { libc::proc_pid_rusage(pid, libc::RUSAGE_INFO_V4, at.cast()) == 0 }
}

/// `at` has room for `size` bytes. Gives how many were written.
fn about(pid: i32, flavour: i32, at: *mut libc::c_void, size: i32) -> i32 {
    // SAFETY: the call writes at most `size` bytes, for which each caller in this file has made room.
    unsafe { libc::proc_pidinfo(pid, flavour, 0, at, size) }
}

/// A `T` that `fill` has written, if it says that it has.
///
/// # Safety
///
/// Any bytes must make a valid `T`.
unsafe fn filled<T>(fill: impl FnOnce(*mut libc::c_void, i32) -> bool) -> Option<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: it is all zeros or what `fill` wrote, and the caller vouches that any bytes will do.
    fill(value.as_mut_ptr().cast(), size_of::<T>() as i32).then(|| unsafe { value.assume_init() })
}
