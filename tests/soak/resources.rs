//! Counts the resources that a daemon holds, to detect leaks.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use tempfile::TempDir;
use tokio::time::sleep;
use walkdir::WalkDir;

use crate::support::{DEADLINE, Daemon, Setup, grpc, processes, world_writable_dir};

/// Growth that is not counted as a leak, because the allocator may keep freed memory.
const MEMORY_SLACK_MB: f64 = 4.0;
const MAX_IDLE_INSPECTORS: usize = 4;

/// A daemon with its own TMPDIR, so that its temporary files can be counted.
pub struct MonitoredDaemon {
    pub daemon: Daemon,
    pub temp_dir: TempDir,
}

#[derive(Debug, PartialEq)]
pub struct ResourceCounts {
    /// The names of the daemon's descendants. A zombie has an empty name.
    processes: Vec<String>,
    descriptors: usize,
    mounts: usize,
    cgroups: usize,
    files: usize,
    disk_bytes: u64,
}

pub struct Snapshot {
    resource_counts: ResourceCounts,
    memory_mb: f64,
}

impl MonitoredDaemon {
    pub fn start(level: &str, setup: Setup) -> Self {
        let temp_dir = world_writable_dir();
        let (args, environment) = (&["--isolation", level], &[("TMPDIR", temp_dir.path())]);
        Self { daemon: Daemon::with(Setup { args, environment, ..setup }), temp_dir }
    }

    pub fn pid(&self) -> u32 {
        self.daemon.process.id()
    }

    /// Takes a snapshot once the counts have been stable for a second.
    pub async fn snapshot(&self) -> Snapshot {
        loop {
            let resource_counts = self.resource_counts().await;
            sleep(Duration::from_secs(1)).await;
            if resource_counts == self.resource_counts().await {
                return Snapshot { resource_counts, memory_mb: self.memory_mb() };
            }
        }
    }

    /// Waits until the daemon holds the same resources as in `before`, and fails if it never does.
    pub async fn assert_returns_to(&self, before: &Snapshot) {
        let started = Instant::now();
        loop {
            let (resource_counts, memory_mb) = (self.resource_counts().await, self.memory_mb());
            let memory = format!("the daemon went from {:.1} MB to {memory_mb:.1} MB", before.memory_mb);
            if resource_counts == before.resource_counts && memory_mb < before.memory_mb + MEMORY_SLACK_MB {
                println!("{memory}, and is back at {resource_counts:?}");
                break;
            }
            assert!(
                started.elapsed() < DEADLINE,
                "{memory}, and from\n{:?} to\n{resource_counts:?}",
                before.resource_counts
            );
            sleep(Duration::from_millis(200)).await;
        }
        assert!(!self.daemon.log().contains("panicked"));
    }

    pub fn memory_mb(&self) -> f64 {
        processes::megabytes(self.pid(), "VmRSS")
    }

    async fn resource_counts(&self) -> ResourceCounts {
        self.fill_inspector_pool().await;
        let pid = self.pid();
        let mut processes: Vec<_> = processes::descendants(pid).into_iter().map(processes::name).collect();
        processes.sort();
        let files = WalkDir::new(&self.temp_dir).into_iter().flatten().filter(|file| file.file_name() != "log");
        let sizes: Vec<_> = files
            .map(|file| file.metadata().map_or(0, |metadata| metadata.len() * u64::from(metadata.is_file())))
            .collect();
        ResourceCounts {
            processes,
            descriptors: fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(),
            mounts: fs::read_to_string(format!("/proc/{pid}/mountinfo")).unwrap().lines().count(),
            cgroups: cgroups(pid).len(),
            files: sizes.len(),
            disk_bytes: sizes.iter().sum(),
        }
    }

    /// Fills the pool of idle inspectors. Otherwise its size would depend on how many had been needed at once, and two
    /// snapshots would differ without a leak.
    async fn fill_inspector_pool(&self) {
        let (client, code) = (self.daemon.client().await, "x = 1\n".repeat(100));
        let check = |_| async { client.clone().check(grpc::request(&code, &[])).await.unwrap() };
        join_all((0..2 * MAX_IDLE_INSPECTORS).map(check)).await;
        drop(client);
        sleep(Duration::from_millis(100)).await;
    }
}

/// The cgroups created by the daemon with this pid, which may have exited.
pub fn cgroups(pid: u32) -> Vec<PathBuf> {
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap();
    let parents = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    let parents = parents.map(|(controllers, path)| Path::new("/sys/fs/cgroup").join(controllers).join(path));
    let entries = parents.flat_map(fs::read_dir).flatten().flatten();
    let belongs_to_daemon =
        |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with(&format!("anvil-{pid}-"));
    entries.filter(belongs_to_daemon).map(|entry| entry.path()).collect()
}
