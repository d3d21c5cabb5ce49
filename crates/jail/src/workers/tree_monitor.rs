//! Adds up what all the processes of a jail use.
//!
//! A page that several of them share counts once. Finding those pages is slow, so it is done on another thread, and only
//! when their resident sizes together could be a new peak.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anvil_policy::MB;
use futures_util::FutureExt;
use procfs_core::process::Stat;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::processes::{ProcessTree, WORKER_PID, status_number};

/// The unit of times in `/proc`, which is the same on every architecture that Anvil supports.
const TICKS_PER_SECOND: f64 = 100.0;
/// Closer bounds than this are not worth a scan, unless the limit lies between them.
const MIN_SCAN_GAIN_BYTES: u64 = 16 * MB;
/// After a scan, the next one waits this many times as long as it took.
const SCAN_PAUSE_FACTOR: u32 = 3;

pub struct TreeMonitor {
    tree: Arc<ProcessTree>,
    /// What the worker held before any code ran.
    baseline_bytes: u64,
    cpu_ticks: u64,
    /// At the last sample: each process's own ticks, and their sum with those of the children that they have reaped.
    own_ticks: HashMap<i32, u64>,
    total_ticks: u64,
    scan: Option<Scan>,
    scanned_bytes: u64,
    next_scan_at: Instant,
}

struct Scan {
    result: JoinHandle<(u64, Duration)>,
    /// A page counts too often if processes that share it end during a scan. So a result above the limit is confirmed by
    /// a second scan, for which the processes are paused.
    is_confirming: bool,
}

pub struct TreeUsage {
    /// Since the worker started.
    pub cpu_seconds: f64,
    pub memory_bytes: u64,
    /// The worker's main thread, and every thread that is not the first of its process.
    pub threads: u64,
    pub has_too_many_processes: bool,
}

impl TreeMonitor {
    pub fn start(tree: &Arc<ProcessTree>, max_processes: u64, baseline_bytes: u64) -> Self {
        tree.set_limit(max_processes);
        Self {
            tree: tree.clone(),
            baseline_bytes,
            cpu_ticks: 0,
            own_ticks: HashMap::new(),
            total_ticks: 0,
            scan: None,
            scanned_bytes: 0,
            next_scan_at: Instant::now(),
        }
    }

    pub fn needs_pause(&self) -> bool {
        self.scan.as_ref().is_some_and(|scan| scan.is_confirming)
    }

    pub fn sample(&mut self, memory_limit_bytes: u64) -> TreeUsage {
        let processes = self.tree.list();
        self.add_cpu_time(&processes);
        let others = processes.iter().filter(|process| process.pid != WORKER_PID).count();
        TreeUsage {
            cpu_seconds: self.cpu_ticks as f64 / TICKS_PER_SECOND,
            has_too_many_processes: self.tree.has_passed_limit(others),
            // A worker that is alone is measured as in any jail.
            memory_bytes: self.memory_bytes(if others == 0 { &[] } else { &processes }, memory_limit_bytes),
            threads: 1 + processes.iter().map(|process| (process.num_threads - 1).max(0) as u64).sum::<u64>(),
        }
    }

    /// The total misses the time of a child that nobody waits for. Own times miss a child that ends between two samples.
    fn add_cpu_time(&mut self, processes: &[Stat]) {
        let own: HashMap<_, _> = processes.iter().map(|process| (process.pid, process.utime + process.stime)).collect();
        let reaped: u64 = processes.iter().map(|process| (process.cutime + process.cstime) as u64).sum();
        let total = own.values().sum::<u64>() + reaped;
        let growth = |(pid, ticks): (&i32, &u64)| ticks.saturating_sub(self.own_ticks.get(pid).copied().unwrap_or(0));
        self.cpu_ticks += total.saturating_sub(self.total_ticks).max(own.iter().map(growth).sum());
        (self.own_ticks, self.total_ticks) = (own, total);
    }

    /// The truth lies between the size of the largest process and the sum of all. Never more than the truth is returned.
    fn memory_bytes(&mut self, processes: &[Stat], limit_bytes: u64) -> u64 {
        let sizes = Vec::from_iter(processes.iter().map(|process| resident_bytes(&self.tree, process)));
        let [least, most] = [sizes.iter().copied().max().unwrap_or(0), sizes.iter().sum()]
            .map(|bytes| bytes.saturating_sub(self.baseline_bytes));
        if let Some(Scan { result, is_confirming }) = self.scan.take_if(|scan| scan.result.is_finished())
            && let Some(Ok((bytes, duration))) = tokio::task::unconstrained(result).now_or_never()
        {
            let bytes = bytes.saturating_sub(self.baseline_bytes);
            if bytes > limit_bytes && !is_confirming {
                self.start_scan(true);
            } else {
                (self.scanned_bytes, self.next_scan_at) = (bytes, Instant::now() + duration * SCAN_PAUSE_FACTOR);
            }
        }
        // Once processes have ended, the last scan is out of date.
        self.scanned_bytes = self.scanned_bytes.min(most);
        let known = least.max(self.scanned_bytes);
        let is_worth_a_scan = most > (known + MIN_SCAN_GAIN_BYTES).min(limit_bytes) && known <= limit_bytes;
        if is_worth_a_scan && self.scan.is_none() && Instant::now() >= self.next_scan_at {
            self.start_scan(false);
        }
        known
    }

    fn start_scan(&mut self, is_confirming: bool) {
        if is_confirming {
            self.tree.set_paused(true);
        }
        let tree = self.tree.clone();
        let result = spawn_blocking(move || {
            let started = Instant::now();
            (proportional_bytes(&tree), started.elapsed())
        });
        self.scan = Some(Scan { result, is_confirming });
    }
}

/// Pages of the host's files are left out here and below. Every process maps libc, and the kernel can drop them.
fn resident_bytes(tree: &ProcessTree, process: &Stat) -> u64 {
    sum_of(tree.read_memory_file(process, "status"), ["RssAnon:", "RssShmem:"]).unwrap_or(0)
}

fn proportional_bytes(tree: &ProcessTree) -> u64 {
    let processes = tree.list();
    // Between `vfork` and `execve`, a child shows its parent's memory. After a plain fork, the resident sizes differ.
    let mirrors_parent = |child: &Stat| {
        let layout = |process: &Stat| (process.vsize, process.rss, process.startstack);
        child.vsize > 0 && processes.iter().any(|parent| parent.pid == child.ppid && layout(parent) == layout(child))
    };
    let size = |process: &Stat| {
        let shared_out = sum_of(tree.read_memory_file(process, "smaps_rollup"), ["Pss_Anon:", "Pss_Shmem:"]);
        shared_out.unwrap_or_else(|| resident_bytes(tree, process))
    };
    processes.iter().filter(|process| !mirrors_parent(process)).map(size).sum()
}

fn sum_of(text: Option<String>, labels: [&str; 2]) -> Option<u64> {
    let text = text?;
    labels.into_iter().map(|label| Some(status_number(&text, label)? * 1024)).sum()
}
