//! Keeps the clock of a run or step, and turns each limit that it passes into a `StopCause`.
//! The measuring itself is in `anvil_jail::UsageMonitor`.

use std::time::{Duration, Instant};

use anvil_jail::{ExceededLimit, Sample, StepError, UsageMonitor, Worker};
use anvil_policy::{Limits, MB, Megabytes};
use anvil_protocol::{Outcome, Usage};
use tokio::time::{Interval, MissedTickBehavior, interval_at};

use crate::{queue::Slot, verdict::StopCause};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(20);

pub struct LimitMonitor {
    /// A session keeps one timer for all its steps, because setting a timer that is due so soon wakes another thread.
    pub ticks: Interval,
    limits: Limits,
    pub usage: UsageMonitor,
    started: Instant,
    /// How long the clock has stood still for host tools, and since when if it does now.
    stopped_for: Duration,
    stopped_at: Option<Instant>,
}

impl LimitMonitor {
    pub fn start(worker: &Worker, limits: Limits) -> Result<Self, StepError> {
        let usage = UsageMonitor::start(worker, &limits)?;
        let mut ticks = interval_at((Instant::now() + SAMPLE_INTERVAL).into(), SAMPLE_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self { ticks, limits, usage, started: Instant::now(), stopped_for: Duration::ZERO, stopped_at: None })
    }

    /// Each step of a session has its own time. The steps share the memory and the disk.
    pub fn start_next_step(&mut self, limits: Limits) {
        self.usage.reset_cpu_time();
        self.limits = limits;
        self.started = Instant::now();
        self.stopped_for = Duration::ZERO;
        self.stopped_at = None;
    }

    pub(super) fn deadline(&self) -> Instant {
        self.started + self.stopped_for + self.limits.timeout
    }

    pub(super) fn set_clock_stopped(&mut self, is_stopped: bool) {
        if let Some(since) = std::mem::replace(&mut self.stopped_at, is_stopped.then(Instant::now)) {
            self.stopped_for += since.elapsed();
        }
    }

    pub(super) fn timeout(&self) -> StopCause {
        StopCause::new(Outcome::Timeout, format!("timeout after {} s", self.limits.timeout.as_secs_f64()))
    }

    /// Checks a running worker, and holds it to its CPU share.
    pub fn tick(&mut self, worker: &Worker, slot: Option<&Slot>) -> Option<StopCause> {
        let exceeded = self.usage.tick(worker, &self.limits, self.started.elapsed());
        self.stop_cause(exceeded, slot)
    }

    /// Checks a worker whose code has ended.
    pub(super) fn check(&mut self, worker: &Worker, sample: Option<Sample>, slot: Option<&Slot>) -> Option<StopCause> {
        let exceeded = self.usage.check(worker, &self.limits, sample);
        self.stop_cause(exceeded, slot)
    }

    /// Whether the kernel killed the worker at its cgroup's limit.
    pub(super) fn check_cgroup(&mut self, worker: &Worker) -> Option<StopCause> {
        self.usage.check_cgroup(worker, &self.limits).map(|limit| self.describe(limit))
    }

    pub(super) fn usage(&self) -> Usage {
        let milliseconds = |seconds: f64| (seconds * 1e5).round() / 100.0;
        Usage {
            wall_ms: milliseconds((self.started.elapsed() - self.stopped_for).as_secs_f64()),
            cpu_ms: milliseconds(self.usage.cpu_seconds),
            peak_memory_bytes: self.usage.peak_memory_bytes,
        }
    }

    pub(super) fn peak_disk_bytes(&self) -> u64 {
        self.usage.peak_disk_bytes
    }

    /// Also reports the worker's memory to the queue, which may then stop it for the daemon's budget.
    fn stop_cause(&self, exceeded: Option<ExceededLimit>, slot: Option<&Slot>) -> Option<StopCause> {
        if let Some(slot) = slot {
            slot.update_memory(|_| self.usage.held_bytes);
        }
        let from_queue = slot.and_then(Slot::stop_cause);
        match exceeded {
            None => from_queue,
            // A session can survive its CPU limit, so that must not hide a stop from the queue.
            Some(ExceededLimit::CpuTime) if from_queue.is_some() => from_queue,
            Some(limit) => Some(self.describe(limit)),
        }
    }

    fn describe(&self, exceeded: ExceededLimit) -> StopCause {
        let limits = &self.limits;
        match exceeded {
            ExceededLimit::Memory => {
                // Rounded up, so that the peak never reads as equal to the cap.
                let peak = (self.usage.peak_memory_bytes as f64 / MB as f64 * 10.0).ceil() / 10.0;
                StopCause::new(
                    Outcome::MemoryLimit,
                    format!("peak {peak:.1} MB > {} cap", Megabytes(limits.memory_bytes)),
                )
            }
            ExceededLimit::DiskBytes => StopCause::past_disk_limit("files", limits),
            ExceededLimit::FileCount => {
                StopCause::new(Outcome::DiskLimit, format!("more than {} files and directories", limits.file_count))
            }
            ExceededLimit::Threads => StopCause::new(Outcome::Error, format!("more than {} threads", limits.threads)),
            ExceededLimit::Processes => {
                StopCause::new(Outcome::ProcessLimit, format!("more than {} processes", limits.processes))
            }
            ExceededLimit::CpuTime => {
                let (used, cap) = (self.usage.cpu_seconds, limits.cpu_time.as_secs_f64());
                StopCause::new(Outcome::CpuLimit, format!("CPU time {used:.2} s > {cap} s cap"))
            }
        }
    }
}
