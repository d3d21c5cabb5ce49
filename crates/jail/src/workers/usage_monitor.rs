//! Measures a worker from outside, and finds the limits that it has passed. The daemon calls it every 20 ms.

use std::time::Duration;

use anvil_policy::{Limits, MB};

use super::{tree_monitor::TreeMonitor, worker::Worker};
use crate::{
    error::{Step, StepError},
    files::DiskUse,
    processes::Sample,
};

/// A cgroup also counts kernel memory, copied pages of the template, and files written since the last sample.
const CGROUP_MARGIN_BYTES: u64 = 64 * MB;
/// How far a worker may get ahead of its CPU share before it is paused.
const BURST_SECONDS: f64 = 0.05;

#[derive(Clone, Copy, PartialEq)]
pub enum ExceededLimit {
    Memory,
    DiskBytes,
    FileCount,
    Threads,
    Processes,
    CpuTime,
}

#[derive(Default)]
pub struct UsageMonitor {
    /// Since the start, or since `reset_cpu_time`.
    pub cpu_seconds: f64,
    /// The largest growth of resident memory.
    pub peak_memory_bytes: u64,
    pub peak_disk_bytes: u64,
    /// Memory and files together, at the last sample.
    pub held_bytes: u64,
    /// What the worker and its inputs had used before any code ran. That does not count against the limits.
    baseline: Sample,
    /// `peak_memory_bytes` without any other processes. Unlike them, the worker cannot be killed and the session go on.
    worker_peak_bytes: u64,
    tree: Option<TreeMonitor>,
    input_bytes: u64,
    cgroup_limit_bytes: u64,
    /// What a session's frozen copies may hold. They share the cgroup, but do not count against the limits.
    copies_bytes: u64,
    earlier_oom_kills: u64,
    /// The time from which the CPU time used so far is within the share, in seconds from the start.
    share_met_at: f64,
    throttled_cpu_seconds: f64,
}

impl UsageMonitor {
    /// Calling this once while the worker waits makes the later call quicker: it opens `/proc` and sets the cgroup.
    pub fn start(worker: &Worker, limits: &Limits) -> Result<Self, StepError> {
        const STEP: &str = "measure the worker";
        let cgroup_limit_bytes = limits.memory_bytes + CGROUP_MARGIN_BYTES + worker.prefaulted_bytes;
        if let Some(cgroup) = &worker.cgroup {
            cgroup.set_limit(cgroup_limit_bytes).step("set the cgroup's memory limit")?;
        }
        let baseline = worker.process.sample().ok_or("the worker has died").step(STEP)?;
        let input_bytes = worker.jail.disk.sample().step(STEP)?.used_bytes;
        let tree =
            worker.jail.tree.as_ref().map(|tree| TreeMonitor::start(tree, limits.processes, baseline.anonymous_bytes));
        Ok(Self { baseline, tree, input_bytes, cgroup_limit_bytes, ..Self::default() })
    }

    /// Each step of a session has its own CPU time. The steps share the limits on memory and disk.
    pub fn reset_cpu_time(&mut self) {
        self.baseline.cpu_seconds += std::mem::take(&mut self.cpu_seconds);
        (self.share_met_at, self.throttled_cpu_seconds) = (0.0, 0.0);
        self.peak_memory_bytes = self.worker_peak_bytes;
    }

    /// Goes on with a frozen copy that has replaced the worker. Its clock and its peak start anew.
    pub fn follow_copy(&mut self, worker: &Worker) {
        (self.baseline.cpu_seconds, self.cpu_seconds) = (0.0, 0.0);
        (self.peak_memory_bytes, self.worker_peak_bytes) = (0, 0);
        self.earlier_oom_kills = worker.cgroup.as_ref().map_or(0, |cgroup| cgroup.count_oom_kills());
    }

    /// Keeps the time that the worker has taken to fork from counting as the next step's.
    pub fn skip_cpu_time(&mut self, worker: &Worker) {
        if let Some(sample) = worker.process.sample() {
            (self.baseline.cpu_seconds, self.cpu_seconds) = (sample.cpu_seconds, 0.0);
        }
    }

    pub fn growth_bytes(&self, sample: &Sample) -> u64 {
        sample.resident_bytes.saturating_sub(self.baseline.resident_bytes)
    }

    pub fn allow_for_copies(&mut self, worker: &Worker, bytes: u64) {
        let growth = bytes.saturating_sub(self.copies_bytes);
        self.copies_bytes += growth;
        self.raise_cgroup_limit(worker, self.cgroup_limit_bytes + growth);
    }

    /// Checks a running worker, and pauses or resumes it to hold it to its CPU share.
    pub fn tick(&mut self, worker: &Worker, limits: &Limits, elapsed: Duration) -> Option<ExceededLimit> {
        let sample = worker.process.sample();
        if sample.is_none() {
            // The worker is exiting, or it ended its main thread so that the other threads cannot be measured.
            worker.process.kill();
        }
        worker.jail.disk.find_mapped_files();
        let exceeded = self.record(worker, limits, sample, worker.jail.disk.sample().ok()?);
        let now = elapsed.as_secs_f64();
        let used = self.cpu_seconds - std::mem::replace(&mut self.throttled_cpu_seconds, self.cpu_seconds);
        self.share_met_at = self.share_met_at.max(now - BURST_SECONDS) + used / limits.cpu_share;
        let is_being_measured = self.tree.as_ref().is_some_and(TreeMonitor::needs_pause);
        worker.set_paused(is_being_measured || self.share_met_at > now + BURST_SECONDS);
        exceeded
    }

    /// Checks a worker whose code has ended. Unlike `tick`, it never reuses a recent count of the disk.
    pub fn check(&mut self, worker: &Worker, limits: &Limits, sample: Option<Sample>) -> Option<ExceededLimit> {
        self.record(worker, limits, sample, worker.jail.disk.measure().ok()?)
    }

    /// The cgroup also sees memory that sampling misses, so the kernel may have killed a worker that seemed to fit.
    pub fn check_cgroup(&mut self, worker: &Worker, limits: &Limits) -> Option<ExceededLimit> {
        let kills = worker.cgroup.as_ref()?.count_oom_kills();
        if kills <= std::mem::replace(&mut self.earlier_oom_kills, kills) {
            return None;
        }
        self.peak_memory_bytes = self.peak_memory_bytes.max(limits.memory_bytes + CGROUP_MARGIN_BYTES);
        Some(ExceededLimit::Memory)
    }

    fn raise_cgroup_limit(&mut self, worker: &Worker, wanted: u64) {
        if wanted > self.cgroup_limit_bytes
            && worker.cgroup.as_ref().is_some_and(|cgroup| cgroup.set_limit(wanted).is_ok())
        {
            self.cgroup_limit_bytes = wanted;
        }
    }

    fn record(
        &mut self,
        worker: &Worker,
        limits: &Limits,
        sample: Option<Sample>,
        disk: DiskUse,
    ) -> Option<ExceededLimit> {
        let tree = self.tree.as_mut().map(|tree| tree.sample(limits.memory_bytes));
        let tree_bytes = tree.as_ref().map_or(0, |tree| tree.memory_bytes);
        let cgroup_seconds = tree.as_ref().and(worker.cgroup.as_ref()).and_then(|cgroup| cgroup.cpu_seconds());
        let cpu_times = [sample.map(|it| it.cpu_seconds), tree.as_ref().map(|it| it.cpu_seconds), cgroup_seconds];
        for seconds in cpu_times.into_iter().flatten() {
            self.cpu_seconds = self.cpu_seconds.max(seconds - self.baseline.cpu_seconds);
        }
        if let Some(sample) = sample {
            let growth = sample.peak_resident_bytes.saturating_sub(self.baseline.peak_resident_bytes);
            self.worker_peak_bytes = self.worker_peak_bytes.max(growth);
            self.held_bytes = self.growth_bytes(&sample).max(tree_bytes) + disk.used_bytes;
        }
        let memory_bytes = self.worker_peak_bytes.max(tree_bytes);
        self.peak_memory_bytes = self.peak_memory_bytes.max(memory_bytes);
        // The kernel may have killed one child for the cgroup's sake, and left the others running.
        let was_child_killed = tree.is_some() && self.check_cgroup(worker, limits).is_some();
        self.peak_disk_bytes = self.peak_disk_bytes.max(disk.used_bytes);
        // The cgroup counts a tmpfs as memory, but files must count against the disk limit alone.
        let file_bytes = disk.used_bytes.saturating_sub(self.input_bytes);
        let uncounted_bytes = worker.prefaulted_bytes + self.copies_bytes + file_bytes;
        self.raise_cgroup_limit(worker, limits.memory_bytes + CGROUP_MARGIN_BYTES + uncounted_bytes);
        // In its own user namespace, RLIMIT_NPROC stops a worker's threads instead.
        let threads = tree.as_ref().map(|tree| tree.threads).or(sample.map(|sample| sample.threads));
        let threads = threads.filter(|_| !worker.jail.has_own_user_namespace).unwrap_or(0);
        let checks = [
            (tree.is_some_and(|tree| tree.has_too_many_processes), ExceededLimit::Processes),
            (memory_bytes > limits.memory_bytes || was_child_killed, ExceededLimit::Memory),
            (disk.has_too_many_bytes, ExceededLimit::DiskBytes),
            (disk.has_too_many_files, ExceededLimit::FileCount),
            (threads > limits.threads, ExceededLimit::Threads),
            (self.cpu_seconds > limits.cpu_time.as_secs_f64(), ExceededLimit::CpuTime),
        ];
        checks.into_iter().find_map(|(is_exceeded, limit)| is_exceeded.then_some(limit))
    }
}
