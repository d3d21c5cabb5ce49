//! A cgroup for each jail. It stops a worker that allocates faster than the daemon samples. It also counts the CPU time of
//! processes that end between two samples.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process,
    sync::atomic::{AtomicU64, Ordering},
};

use procfs_core::{FromRead, ProcessCGroups};

/// The names that differ between the two cgroup interfaces.
struct CgroupVersion {
    name: &'static str,
    mount: &'static str,
    /// The controller by which `/proc/self/cgroup` lists the hierarchy. v2 has one hierarchy, listed with none.
    controller: Option<&'static str>,
    /// Under v1 this is `tasks`, which moves one thread in a twentieth of the time. A new worker has only one.
    procs_file: &'static str,
    limit_file: &'static str,
    events_file: &'static str,
    swap_file: &'static str,
}

const V1: CgroupVersion = CgroupVersion {
    name: "cgroup v1",
    mount: "/sys/fs/cgroup/memory",
    controller: Some("memory"),
    procs_file: "tasks",
    limit_file: "memory.limit_in_bytes",
    events_file: "memory.oom_control",
    swap_file: "memory.swappiness",
};

const V2: CgroupVersion = CgroupVersion {
    name: "cgroup v2",
    mount: "/sys/fs/cgroup",
    controller: None,
    procs_file: "cgroup.procs",
    limit_file: "memory.max",
    events_file: "memory.events",
    swap_file: "memory.swap.max",
};

const CPUACCT_MOUNT: &str = "/sys/fs/cgroup/cpuacct";

/// The daemon's own cgroup, below which it makes the jails'.
pub struct Cgroups {
    version: &'static CgroupVersion,
    own: PathBuf,
    /// Under v1, CPU time is counted in a hierarchy of its own.
    own_cpuacct: Option<PathBuf>,
    created: AtomicU64,
}

impl Cgroups {
    /// Returns `None` if the daemon cannot create memory cgroups, as on macOS. Call it before any child is started.
    pub fn find() -> Option<Self> {
        let ProcessCGroups(memberships) = ProcessCGroups::from_file("/proc/self/cgroup").ok()?;
        let own_in = |mount, controller: Option<&str>| {
            let membership = memberships.iter().find(|membership| match controller {
                Some(controller) => membership.controllers.iter().any(|listed| listed == controller),
                None => membership.controllers.is_empty(),
            })?;
            Some(Path::new(mount).join(membership.pathname.strip_prefix('/')?))
        };
        let cgroups = [&V1, &V2].into_iter().find_map(|version| {
            let (own, own_cpuacct) =
                (own_in(version.mount, version.controller)?, own_in(CPUACCT_MOUNT, Some("cpuacct")));
            Some(Self { version, own, own_cpuacct, created: AtomicU64::new(0) })
        })?;
        cgroups.remove_abandoned();
        if cgroups.version.controller.is_none() {
            cgroups.delegate_memory().ok()?;
        }
        cgroups.create(false).and_then(|trial| trial.set_limit(1 << 30)).ok()?;
        Some(cgroups)
    }

    pub fn name(&self) -> &'static str {
        self.version.name
    }

    pub(crate) fn create(&self, counts_cpu_time: bool) -> io::Result<Cgroup> {
        let name = format!("anvil-{}-{}", process::id(), self.created.fetch_add(1, Ordering::Relaxed));
        let directory = self.own.join(&name);
        fs::create_dir(&directory)?;
        // The file is missing where the kernel does not account for swap.
        let _ = fs::write(directory.join(self.version.swap_file), "0");
        let cpuacct = self.own_cpuacct.as_ref().filter(|_| counts_cpu_time).map(|own| own.join(name));
        let cpuacct = cpuacct.filter(|directory| fs::create_dir(directory).is_ok());
        Ok(Cgroup { version: self.version, directory, cpuacct, limit_bytes: u64::MAX.into() })
    }

    /// Under v2 a cgroup may give a controller to its children only while it holds no process itself.
    fn delegate_memory(&self) -> io::Result<()> {
        let id = process::id().to_string();
        if fs::read_to_string(self.own.join(V2.procs_file))?.trim() != id {
            return Err(io::Error::other("the cgroup is shared with other processes"));
        }
        let leaf = self.own.join(format!("anvil-{id}-daemon"));
        fs::create_dir(&leaf)?;
        fs::write(leaf.join(V2.procs_file), id)?;
        fs::write(self.own.join("cgroup.subtree_control"), "+memory")
    }

    /// Removes the empty cgroups of daemons that were killed.
    fn remove_abandoned(&self) {
        for entry in [&self.own].into_iter().chain(&self.own_cpuacct).flat_map(fs::read_dir).flatten().flatten() {
            let name = entry.file_name();
            let owner =
                name.to_str().and_then(|name| name.strip_prefix("anvil-")?.split_once('-')?.0.parse::<u32>().ok());
            if owner.is_some_and(|pid| pid == process::id() || !Path::new(&format!("/proc/{pid}")).exists()) {
                let _ = fs::remove_dir(entry.path());
            }
        }
    }
}

/// One jail's cgroup. It is removed when dropped, which works once its processes have been reaped.
pub struct Cgroup {
    version: &'static CgroupVersion,
    directory: PathBuf,
    cpuacct: Option<PathBuf>,
    limit_bytes: AtomicU64,
}

impl Cgroup {
    /// A process joins the cgroup by writing `0` to each of these files.
    #[cfg(target_os = "linux")]
    pub fn open_procs_files(&self) -> io::Result<Vec<std::os::fd::OwnedFd>> {
        let open = |directory: &PathBuf| fs::File::options().write(true).open(directory.join(self.version.procs_file));
        [&self.directory].into_iter().chain(&self.cpuacct).map(|directory| Ok(open(directory)?.into())).collect()
    }

    /// The CPU time of all processes that have been in the cgroup.
    pub fn cpu_seconds(&self) -> Option<f64> {
        if let Some(cpuacct) = &self.cpuacct {
            return Some(fs::read_to_string(cpuacct.join("cpuacct.usage")).ok()?.trim().parse::<f64>().ok()? / 1e9);
        }
        let stat = fs::read_to_string(self.directory.join("cpu.stat")).ok()?;
        Some(stat.lines().find_map(|line| line.strip_prefix("usage_usec "))?.parse::<f64>().ok()? / 1e6)
    }

    pub fn set_limit(&self, bytes: u64) -> io::Result<()> {
        if self.limit_bytes.load(Ordering::Relaxed) != bytes {
            fs::write(self.directory.join(self.version.limit_file), bytes.to_string())?;
            self.limit_bytes.store(bytes, Ordering::Relaxed);
        }
        Ok(())
    }

    pub fn count_oom_kills(&self) -> u64 {
        let events = fs::read_to_string(self.directory.join(self.version.events_file)).unwrap_or_default();
        events.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or_default()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        for directory in [&self.directory].into_iter().chain(&self.cpuacct) {
            let _ = fs::remove_dir(directory);
        }
    }
}
