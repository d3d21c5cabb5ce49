//! All the processes of a jail that may start them. They are found in a `/proc` of the jail's own pid namespace, which
//! none of them can leave, whether by `setsid` or by losing its parent.
//!
//! The kernel kills them all when the keeper ends. `kill` is for the times when the jail has to last longer than they do.

use std::{
    collections::HashMap,
    fs::File,
    io::Read,
    os::fd::OwnedFd,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    time::{Duration, Instant},
};

use procfs_core::{FromRead, process::Stat};
use rustix::{
    fs::{Dir, Mode, OFlags, openat},
    process::Signal,
};

use crate::user::JailUser;

const KEEPER_PID: i32 = 1;
pub const WORKER_PID: i32 = 2;
/// Freeing many gigabytes takes seconds.
const KILL_DEADLINE: Duration = Duration::from_secs(20);

pub struct ProcessTree {
    proc: OwnedFd,
    user: JailUser,
    /// How many processes there may be besides the worker.
    limit: AtomicU64,
    has_refused_a_fork: AtomicBool,
    is_being_killed: AtomicBool,
    is_paused: AtomicBool,
}

/// Processes by their pids and start times, which together are never reused.
#[derive(Default)]
pub struct ProcessSet(Vec<(i32, u64)>);

impl ProcessTree {
    pub(crate) fn new(proc: OwnedFd, user: JailUser) -> Self {
        let (limit, has_refused_a_fork, is_being_killed, is_paused) = Default::default();
        Self { proc, user, limit, has_refused_a_fork, is_being_killed, is_paused }
    }

    pub(crate) fn set_limit(&self, processes: u64) {
        self.limit.store(processes, SeqCst);
    }

    /// Forks that are admitted at the same time can pass the limit together. The next sample shows that.
    pub(crate) fn admits_fork(&self) -> bool {
        if self.is_being_killed.load(SeqCst) {
            return false;
        }
        let has_room = (self.other_pids().count() as u64) < self.limit.load(SeqCst);
        self.has_refused_a_fork.fetch_or(!has_room, SeqCst);
        has_room
    }

    /// `others` is how many there are now, besides the worker.
    pub(crate) fn has_passed_limit(&self, others: usize) -> bool {
        self.has_refused_a_fork.load(SeqCst) || others as u64 > self.limit.load(SeqCst)
    }

    /// The running processes, besides the worker.
    pub fn others(&self) -> ProcessSet {
        let others = self.other_pids().filter_map(|pid| self.stat(pid)).filter(is_running);
        ProcessSet(others.map(|process| (process.pid, process.starttime)).collect())
    }

    /// A process can resume another before it is stopped itself, so call this again for as long as the pause lasts.
    pub fn set_paused(&self, paused: bool) {
        if self.is_paused.swap(paused, SeqCst) || paused {
            self.pids().for_each(|pid| self.signal(pid, if paused { Signal::STOP } else { Signal::CONT }));
        }
    }

    /// Whether the worker is alone, and all its threads have stopped. Only the daemon can then resume it.
    pub fn is_at_rest(&self) -> bool {
        let is_stopped = |thread| self.stat(thread).is_none_or(|thread| thread.state == 'T');
        self.numbers_in(&format!("{WORKER_PID}/task")).all(is_stopped) && self.others().is_empty()
    }

    /// Sends SIGKILL to every process but the worker, `spared` and their descendants. Returns how many it found.
    pub fn signal_kill(&self, spared: &ProcessSet) -> usize {
        let all: HashMap<_, _> = self.other_pids().filter_map(|pid| Some((pid, self.stat(pid)?))).collect();
        let is_spared = |process| {
            let ancestors = std::iter::successors(Some(process), |child: &&Stat| all.get(&child.ppid));
            ancestors.take(all.len()).any(|ancestor| spared.0.contains(&(ancestor.pid, ancestor.starttime)))
        };
        let found = all.values().filter(|process| is_running(process) && !is_spared(process));
        found.map(|process| self.signal(process.pid, Signal::KILL)).count()
    }

    /// Like `signal_kill`, until they have all ended. No process can fork meanwhile. This is cancel-safe.
    pub async fn kill(&self, spared: &ProcessSet) {
        self.is_being_killed.store(true, SeqCst);
        let _admit_forks_again = AdmitForksOnDrop(self);
        let started = Instant::now();
        // A process may finish a fork and exit while one list is being read.
        while self.signal_kill(spared) + self.signal_kill(spared) > 0 && started.elapsed() < KILL_DEADLINE {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    /// Every process but the keeper, zombies included.
    pub(crate) fn list(&self) -> Vec<Stat> {
        self.pids().filter_map(|pid| self.stat(pid)).collect()
    }

    /// Reads a file that describes the memory of `process`. Once its main thread has exited, only the others show that.
    pub(crate) fn read_memory_file(&self, process: &Stat, name: &str) -> Option<String> {
        let thread = match process.state {
            'Z' => self.numbers_in(&format!("{}/task", process.pid)).last()?,
            _ => process.pid,
        };
        let _ids = self.user.use_for_files();
        self.read(&format!("{thread}/{name}"))
    }

    fn pids(&self) -> impl Iterator<Item = i32> {
        self.numbers_in(".").filter(|pid| *pid != KEEPER_PID)
    }

    fn other_pids(&self) -> impl Iterator<Item = i32> {
        self.pids().filter(|pid| *pid != WORKER_PID)
    }

    fn numbers_in(&self, directory: &str) -> impl Iterator<Item = i32> + use<> {
        let entries = self.open(directory).and_then(|directory| Dir::new(directory).ok());
        entries.into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok())
    }

    fn stat(&self, pid: i32) -> Option<Stat> {
        Stat::from_read(self.read(&format!("{pid}/stat"))?.as_bytes()).ok()
    }

    /// A process can put any bytes in its name.
    fn read(&self, path: &str) -> Option<String> {
        let mut bytes = Vec::with_capacity(4096);
        File::from(self.open(path)?).read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn open(&self, path: &str) -> Option<OwnedFd> {
        openat(&self.proc, path, OFlags::CLOEXEC, Mode::empty()).ok()
    }

    /// A directory in `/proc` serves as a pidfd. Whichever process has the pid by now, it is one of the jail's.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn signal(&self, pid: i32, signal: Signal) {
        #[cfg(target_os = "linux")]
        if let Some(process) = self.open(&pid.to_string()) {
            let _ = rustix::process::pidfd_send_signal(process, signal);
        }
    }
}

struct AdmitForksOnDrop<'a>(&'a ProcessTree);

impl Drop for AdmitForksOnDrop<'_> {
    fn drop(&mut self) {
        self.0.has_refused_a_fork.store(false, SeqCst);
        self.0.is_being_killed.store(false, SeqCst);
    }
}

impl ProcessSet {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A process whose main thread has exited shows as a zombie while its other threads run.
fn is_running(process: &Stat) -> bool {
    !matches!(process.state, 'Z' | 'X') || process.num_threads > 1
}
