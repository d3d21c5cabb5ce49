//! Counts all that a daemon holds.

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

/// What the allocator may keep back.
const MEMORY_SLACK_MB: f64 = 4.0;
const MAX_IDLE_INSPECTORS: usize = 4;

/// A daemon with a temporary directory of its own.
pub struct Subject {
    pub daemon: Daemon,
    pub temporary: TempDir,
}

#[derive(Debug, PartialEq)]
pub struct Holdings {
    /// By name. One that has not been reaped has none.
    processes: Vec<String>,
    descriptors: usize,
    mounts: usize,
    cgroups: usize,
    files: usize,
    disk_bytes: u64,
}

pub struct Census {
    holdings: Holdings,
    memory_mb: f64,
}

impl Subject {
    pub fn start(level: &str, setup: Setup) -> Self {
        let temporary = world_writable_dir();
        let (args, environment) = (&["--isolation", level], &[("TMPDIR", temporary.path())]);
        Self { daemon: Daemon::with(Setup { args, environment, ..setup }), temporary }
    }

    pub fn pid(&self) -> u32 {
        self.daemon.process.id()
    }

    /// Once nothing has changed for a second.
    pub async fn census(&self) -> Census {
        loop {
            let holdings = self.holdings().await;
            sleep(Duration::from_secs(1)).await;
            if holdings == self.holdings().await {
                return Census { holdings, memory_mb: self.memory_mb() };
            }
        }
    }

    pub async fn assert_back_at(&self, before: &Census) {
        let started = Instant::now();
        loop {
            let (holdings, memory_mb) = (self.holdings().await, self.memory_mb());
            let memory = format!("the daemon went from {:.1} MB to {memory_mb:.1} MB", before.memory_mb);
            if holdings == before.holdings && memory_mb < before.memory_mb + MEMORY_SLACK_MB {
                println!("{memory}, and is back at {holdings:?}");
                break;
            }
            assert!(started.elapsed() < DEADLINE, "{memory}, and from\n{:?} to\n{holdings:?}", before.holdings);
            sleep(Duration::from_millis(200)).await;
        }
        assert!(!self.daemon.log().contains("panicked"));
    }

    pub fn memory_mb(&self) -> f64 {
        processes::megabytes(self.pid(), "VmRSS")
    }

    async fn holdings(&self) -> Holdings {
        self.start_every_inspector().await;
        let pid = self.pid();
        let mut processes: Vec<_> = processes::descendants(pid).into_iter().map(processes::name).collect();
        processes.sort();
        let files = WalkDir::new(&self.temporary).into_iter().flatten().filter(|file| file.file_name() != "log");
        let sizes: Vec<_> =
            files.map(|file| file.metadata().map_or(0, |found| found.len() * u64::from(found.is_file()))).collect();
        Holdings {
            processes,
            descriptors: fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(),
            mounts: fs::read_to_string(format!("/proc/{pid}/mountinfo")).unwrap().lines().count(),
            cgroups: cgroups(pid).len(),
            files: sizes.len(),
            disk_bytes: sizes.iter().sum(),
        }
    }

    /// How many stay depends on how many were needed at once.
    async fn start_every_inspector(&self) {
        let (client, code) = (self.daemon.client().await, "x = 1\n".repeat(100));
        let check = |_| async { client.clone().check(grpc::request(&code, &[])).await.unwrap() };
        join_all((0..2 * MAX_IDLE_INSPECTORS).map(check)).await;
        drop(client);
        sleep(Duration::from_millis(100)).await;
    }
}

/// Those of the daemon that has or had this pid.
pub fn cgroups(pid: u32) -> Vec<PathBuf> {
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap();
    let parents = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    let parents = parents.map(|(controllers, path)| Path::new("/sys/fs/cgroup").join(controllers).join(path));
    let entries = parents.flat_map(fs::read_dir).flatten().flatten();
    let is_its = |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with(&format!("anvil-{pid}-"));
    entries.filter(is_its).map(|entry| entry.path()).collect()
}
