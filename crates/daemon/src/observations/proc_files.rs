//! Writes the files in `/proc` that describe a machine, so that they describe one jail. psutil reads these.

use std::{
    path::Path,
    time::{Duration, Instant, SystemTime},
};

use anvil_jail::{Sample, read_status};
use nix::{time::ClockId, unistd::Pid};
use rustix::thread::sched_getaffinity;

/// The unit of `/proc/stat`, which is the same on every architecture that Anvil supports.
const TICKS_PER_SECOND: f64 = 100.0;

pub struct ProcFiles {
    memory_limit_bytes: u64,
    /// What the worker had used before any code ran. That does not count against its limits.
    baseline: Sample,
    started: Instant,
}

impl ProcFiles {
    pub fn new(memory_limit_bytes: u64, baseline: Sample) -> Self {
        Self { memory_limit_bytes, baseline, started: Instant::now() }
    }

    /// The content of `path` for the worker that has this `thread`, if it is one of the generated files.
    pub fn content(&self, path: &Path, thread: u32) -> Option<String> {
        match path.to_str()? {
            "/proc/cpuinfo" => Some(processors(processor_count()?)),
            "/proc/meminfo" => Some(self.memory(read_status(thread)?.vmrss?)),
            "/proc/stat" => self.processor_times(read_status(thread)?.tgid),
            "/proc/loadavg" => Some("0.00 0.00 0.00 1/1 2\n".into()),
            // A process's start time is counted from the boot.
            "/proc/uptime" => Some(format!("{}.00 0.00\n", ClockId::CLOCK_BOOTTIME.now().ok()?.tv_sec() + 1)),
            "/proc/vmstat" => Some("pswpin 0\npswpout 0\n".into()),
            _ => None,
        }
    }

    fn memory(&self, resident_kb: u64) -> String {
        let total = self.memory_limit_bytes / 1024;
        let used = resident_kb.saturating_sub(self.baseline.resident_bytes / 1024).min(total);
        let sizes = [("MemTotal", total), ("MemFree", total - used), ("MemAvailable", total - used), ("Active", used)];
        let zeros = ["Inactive", "Buffers", "Cached", "Shmem", "Slab", "SReclaimable", "SwapTotal", "SwapFree"];
        sizes.into_iter().chain(zeros.map(|name| (name, 0))).map(|(name, kb)| format!("{name}: {kb} kB\n")).collect()
    }

    /// The worker's time counts as user time, spread evenly over the processors. The rest is idle.
    fn processor_times(&self, pid: i32) -> Option<String> {
        let count = processor_count()?;
        let cpu_time = Duration::from(ClockId::pid_cpu_clock_id(Pid::from_raw(pid)).ok()?.now().ok()?);
        let used = cpu_time.as_secs_f64();
        let idle = self.baseline.cpu_seconds + self.started.elapsed().as_secs_f64() * f64::from(count) - used;
        let line = |name: &str, shared_by: u32| {
            let [used, idle] = [used, idle].map(|seconds| (seconds * TICKS_PER_SECOND / f64::from(shared_by)) as u64);
            format!("cpu{name} {used} 0 0 {idle} 0 0 0 0 0 0\n")
        };
        let each: String = (0..count).map(|number| line(&number.to_string(), count)).collect();
        // A process's start time is counted from the boot. Any process can read these two clocks.
        let since_boot = Duration::from(ClockId::CLOCK_BOOTTIME.now().ok()?);
        let booted = SystemTime::UNIX_EPOCH.elapsed().ok()?.saturating_sub(since_boot).as_secs();
        Some(format!("{}{each}intr 0\nctxt 0\nbtime {booted}\nsoftirq 0\n", line(" ", 1)))
    }
}

/// A worker inherits the daemon's processors, and cannot change them. libc counts the lines of `/proc/stat`, so this
/// is also `os.cpu_count()`.
fn processor_count() -> Option<u32> {
    Some(sched_getaffinity(None).ok()?.count())
}

fn processors(count: u32) -> String {
    let describe =
        |number| format!("processor\t: {number}\nphysical id\t: 0\ncore id\t: {number}\ncpu cores\t: {count}\n\n");
    (0..count).map(describe).collect()
}
