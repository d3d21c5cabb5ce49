//! Measures a run from outside, and says when it has passed a limit.

use std::time::{Duration, Instant};

use anvil_jail::{DiskUse, Sample, Step, StepError};
use anvil_policy::{Limits, MB, Megabytes};
use anvil_protocol::{Outcome, Usage};
use tokio::time::{Interval, MissedTickBehavior, interval_at};

use crate::{queue::Ticket, workers::Worker};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(20);

/// A cgroup also counts kernel memory, copied pages of the template, and files written since the last sample.
const HARD_STOP_MARGIN_BYTES: u64 = 64 * MB;

/// How far ahead of its CPU share a run may get, in seconds on the clock.
const BURST_SECONDS: f64 = 0.05;

/// An outcome, and why.
#[derive(Clone, Debug)]
pub struct Verdict(pub Outcome, pub String);

impl Verdict {
    pub fn cancelled() -> Self {
        Self(Outcome::Cancelled, "killed: cancelled by the caller".into())
    }

    /// For a step whose session has outlived it.
    pub fn survived(self) -> Self {
        match (self.0, self.1.strip_prefix("killed")) {
            (Outcome::Timeout | Outcome::CpuLimit | Outcome::Cancelled, Some(why)) => {
                Self(self.0, format!("interrupted{why}"))
            }
            _ => self,
        }
    }

    pub fn file_size(limits: &Limits) -> Self {
        Self(Outcome::DiskLimit, format!("killed: a file grew past the {} cap", Megabytes(limits.file_size_bytes)))
    }

    /// It may be on its way to the caller's disk.
    pub fn stdout(limits: &Limits) -> Self {
        Self(Outcome::DiskLimit, format!("killed: stdout grew past the {} disk cap", Megabytes(limits.disk_bytes)))
    }

    pub fn disk(limits: &Limits) -> Self {
        Self(Outcome::DiskLimit, format!("killed: files grew past the {} disk cap", Megabytes(limits.disk_bytes)))
    }
}

pub struct Watchdog {
    pub limits: Limits,
    /// One for all of a session: setting a timer that is due this soon wakes another thread.
    pub ticks: Interval,
    ticket: Option<Ticket>,
    started: Instant,
    /// How long the clock has stood still, and since when it does now.
    stopped_for: Duration,
    stopped_at: Option<Instant>,
    /// What the worker and its inputs had used before any code ran.
    baseline: Sample,
    input_bytes: u64,
    cpu_seconds: f64,
    peak_bytes: u64,
    pub peak_disk_bytes: u64,
    hard_stop_bytes: u64,
    /// When the CPU time used so far will have been earned at the run's share, in seconds from the start.
    earned_at: f64,
    charged_cpu_seconds: f64,
}

impl Watchdog {
    /// Does the slow part of starting while the worker still waits. With other limits it is done again.
    pub fn anticipate(worker: &Worker, limits: &Limits) -> Result<(), StepError> {
        worker.process.sample();
        set_hard_stop(worker, limits).map(drop)
    }

    pub fn start(worker: &Worker, limits: Limits, ticket: Option<Ticket>) -> Result<Self, StepError> {
        const STEP: &str = "start the watchdog";
        let hard_stop_bytes = set_hard_stop(worker, &limits)?;
        let mut ticks = interval_at((Instant::now() + SAMPLE_INTERVAL).into(), SAMPLE_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            limits,
            ticks,
            ticket,
            baseline: worker.process.sample().ok_or("the worker has died").step(STEP)?,
            input_bytes: worker.jail.disk.sample().step(STEP)?.used_bytes,
            started: Instant::now(),
            stopped_for: Duration::ZERO,
            stopped_at: None,
            cpu_seconds: 0.0,
            peak_bytes: 0,
            peak_disk_bytes: 0,
            hard_stop_bytes,
            earned_at: 0.0,
            charged_cpu_seconds: 0.0,
        })
    }

    /// For a session's next step, which has time of its own and shares the memory and the disk.
    pub fn restart(&mut self, limits: Limits) -> &mut Self {
        self.baseline.cpu_seconds += std::mem::take(&mut self.cpu_seconds);
        (self.limits, self.started, self.stopped_for, self.stopped_at) = (limits, Instant::now(), Duration::ZERO, None);
        (self.earned_at, self.charged_cpu_seconds) = (0.0, 0.0);
        self
    }

    pub fn deadline(&self) -> Instant {
        self.started + self.stopped_for + self.limits.timeout
    }

    /// True when the clock has just started again, and so the deadline has moved.
    pub fn stop_clock(&mut self, is_stopped: bool) -> bool {
        if is_stopped {
            self.stopped_at.get_or_insert_with(Instant::now);
            return false;
        }
        self.stopped_at.take().map(|since| self.stopped_for += since.elapsed()).is_some()
    }

    pub fn timeout(&self) -> Verdict {
        Verdict(Outcome::Timeout, format!("killed: timeout after {} s", self.limits.timeout.as_secs_f64()))
    }

    /// Samples a running worker and holds it to its CPU share.
    pub fn tick(&mut self, worker: &mut Worker) -> Option<Verdict> {
        let sample = worker.process.sample();
        if sample.is_none() {
            // It is exiting, or its main thread has left so that the others cannot be measured.
            worker.process.kill();
        }
        let verdict = self.judge_by(worker, sample, worker.jail.disk.sample().ok()?);
        self.pace(worker);
        verdict
    }

    pub fn judge(&mut self, worker: &Worker, sample: Option<Sample>) -> Option<Verdict> {
        self.judge_by(worker, sample, worker.jail.disk.measure().ok()?)
    }

    fn judge_by(&mut self, worker: &Worker, sample: Option<Sample>, disk: DiskUse) -> Option<Verdict> {
        if let Some(sample) = sample {
            self.cpu_seconds = self.cpu_seconds.max(sample.cpu_seconds - self.baseline.cpu_seconds);
            let growth = sample.peak_resident_bytes.saturating_sub(self.baseline.peak_resident_bytes);
            self.peak_bytes = self.peak_bytes.max(growth);
            let held = sample.resident_bytes.saturating_sub(self.baseline.resident_bytes) + disk.used_bytes;
            self.ticket.iter().for_each(|ticket| ticket.charge(|_| held));
        }
        let has_too_many_threads = sample.is_some_and(|sample| sample.threads > self.limits.threads);
        self.peak_disk_bytes = self.peak_disk_bytes.max(disk.used_bytes);
        self.allow_for_files(worker, disk.used_bytes.saturating_sub(self.input_bytes));
        let (limits, cpu_cap) = (&self.limits, self.limits.cpu_time.as_secs_f64());
        if self.peak_bytes > limits.memory_bytes {
            Some(self.memory_verdict())
        } else if disk.has_too_many_bytes {
            Some(Verdict::disk(limits))
        } else if disk.has_too_many_files {
            Some(Verdict(Outcome::DiskLimit, format!("killed: more than {} files and directories", limits.file_count)))
        } else if has_too_many_threads && !worker.jail.has_own_user_namespace {
            Some(Verdict(Outcome::Error, format!("killed: more than {} threads", limits.threads)))
        } else if let Some(from_outside) = self.ticket.as_ref().and_then(Ticket::verdict) {
            Some(from_outside)
        } else if self.cpu_seconds > cpu_cap {
            Some(Verdict(Outcome::CpuLimit, format!("killed: CPU time {:.2} s > {cpu_cap} s cap", self.cpu_seconds)))
        } else {
            None
        }
    }

    /// For a worker that the kernel killed at its cgroup's limit, with memory that sampling does not see.
    pub fn hard_stop(&mut self) -> Verdict {
        self.peak_bytes = self.peak_bytes.max(self.limits.memory_bytes + HARD_STOP_MARGIN_BYTES);
        self.memory_verdict()
    }

    pub fn usage(&self) -> Usage {
        let milliseconds = |seconds: f64| (seconds * 1e5).round() / 100.0;
        Usage {
            wall_ms: milliseconds((self.started.elapsed() - self.stopped_for).as_secs_f64()),
            cpu_ms: milliseconds(self.cpu_seconds),
            peak_memory_bytes: self.peak_bytes,
        }
    }

    fn memory_verdict(&self) -> Verdict {
        let (peak, cap) = (self.peak_bytes as f64 / MB as f64, Megabytes(self.limits.memory_bytes));
        Verdict(Outcome::MemoryLimit, format!("killed: peak {:.1} MB > {cap} cap", (peak * 10.0).ceil() / 10.0))
    }

    /// A jail's files are memory to its cgroup, but they count against the disk limit alone.
    fn allow_for_files(&mut self, worker: &Worker, written_bytes: u64) {
        let wanted = self.limits.memory_bytes + HARD_STOP_MARGIN_BYTES + written_bytes;
        if wanted > self.hard_stop_bytes
            && worker.cgroup.as_ref().is_some_and(|cgroup| cgroup.set_limit(wanted).is_ok())
        {
            self.hard_stop_bytes = wanted;
        }
    }

    fn pace(&mut self, worker: &mut Worker) {
        let now = self.started.elapsed().as_secs_f64();
        let used = self.cpu_seconds - std::mem::replace(&mut self.charged_cpu_seconds, self.cpu_seconds);
        self.earned_at = self.earned_at.max(now - BURST_SECONDS) + used / self.limits.cpu_share;
        worker.set_paused(self.earned_at > now + BURST_SECONDS);
    }
}

fn set_hard_stop(worker: &Worker, limits: &Limits) -> Result<u64, StepError> {
    let bytes = limits.memory_bytes + HARD_STOP_MARGIN_BYTES;
    worker.cgroup.iter().try_for_each(|cgroup| cgroup.set_limit(bytes)).step("set the cgroup's memory limit")?;
    Ok(bytes)
}
