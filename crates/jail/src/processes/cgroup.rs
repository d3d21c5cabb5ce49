//! A memory cgroup for each jail: the hard stop behind the watchdog's sampling.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process,
    sync::atomic::{AtomicU64, Ordering},
};

/// The names that differ between the two cgroup interfaces.
struct Version {
    name: &'static str,
    mount: &'static str,
    /// The controller's name in `/proc/self/cgroup`.
    controller: &'static str,
    /// Joining by `tasks` takes a twentieth of the time of `cgroup.procs`, and a new worker has one thread.
    members: &'static str,
    limit: &'static str,
    events: &'static str,
    no_swap: &'static str,
}

const V1: Version = Version {
    name: "cgroup v1",
    mount: "/sys/fs/cgroup/memory",
    controller: "memory",
    members: "tasks",
    limit: "memory.limit_in_bytes",
    events: "memory.oom_control",
    no_swap: "memory.swappiness",
};

const V2: Version = Version {
    name: "cgroup v2",
    mount: "/sys/fs/cgroup",
    controller: "",
    members: "cgroup.procs",
    limit: "memory.max",
    events: "memory.events",
    no_swap: "memory.swap.max",
};

/// The daemon's own cgroup, below which it makes the jails'.
pub struct Cgroups {
    version: &'static Version,
    own: PathBuf,
    created: AtomicU64,
}

impl Cgroups {
    /// `None` where the daemon may not make memory cgroups. Call it before any child is started.
    pub fn find() -> Option<Self> {
        let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
        let cgroups = [&V1, &V2].into_iter().find_map(|version| {
            let own = Path::new(version.mount).join(own_path(&memberships, version.controller)?);
            Some(Self { version, own, created: AtomicU64::new(0) })
        })?;
        cgroups.remove_abandoned();
        if cgroups.version.controller.is_empty() {
            cgroups.delegate_memory().ok()?;
        }
        cgroups.create().and_then(|trial| trial.set_limit(1 << 30)).ok()?;
        Some(cgroups)
    }

    pub fn name(&self) -> &'static str {
        self.version.name
    }

    pub fn create(&self) -> io::Result<Cgroup> {
        let directory =
            self.own.join(format!("anvil-{}-{}", process::id(), self.created.fetch_add(1, Ordering::Relaxed)));
        fs::create_dir(&directory)?;
        // The file is missing where the kernel does not account for swap.
        let _ = fs::write(directory.join(self.version.no_swap), "0");
        Ok(Cgroup { version: self.version, directory, limit_bytes: u64::MAX.into() })
    }

    /// Under v2 a cgroup may give a controller to its children only while it holds no process itself.
    fn delegate_memory(&self) -> io::Result<()> {
        let id = process::id().to_string();
        if fs::read_to_string(self.own.join(V2.members))?.trim() != id {
            return Err(io::Error::other("the cgroup is shared with other processes"));
        }
        let leaf = self.own.join(format!("anvil-{id}-daemon"));
        fs::create_dir(&leaf)?;
        fs::write(leaf.join(V2.members), id)?;
        fs::write(self.own.join("cgroup.subtree_control"), "+memory")
    }

    /// Removes the empty cgroups of daemons that were killed.
    fn remove_abandoned(&self) {
        for entry in fs::read_dir(&self.own).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let owner =
                name.to_str().and_then(|name| name.strip_prefix("anvil-")?.split_once('-')?.0.parse::<u32>().ok());
            if owner.is_some_and(|pid| pid == process::id() || !Path::new(&format!("/proc/{pid}")).exists()) {
                let _ = fs::remove_dir(entry.path());
            }
        }
    }
}

fn own_path<'a>(memberships: &'a str, controller: &str) -> Option<&'a str> {
    memberships.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        controllers.split(',').any(|listed| listed == controller).then_some(path)
    })
}

/// One jail's cgroup. It is removed when dropped, which works once its process has been reaped.
pub struct Cgroup {
    version: &'static Version,
    directory: PathBuf,
    limit_bytes: AtomicU64,
}

impl Cgroup {
    /// A process joins by writing `0` to this.
    pub fn door(&self) -> io::Result<File> {
        File::options().write(true).open(self.directory.join(self.version.members))
    }

    pub fn set_limit(&self, bytes: u64) -> io::Result<()> {
        if self.limit_bytes.load(Ordering::Relaxed) != bytes {
            fs::write(self.directory.join(self.version.limit), bytes.to_string())?;
            self.limit_bytes.store(bytes, Ordering::Relaxed);
        }
        Ok(())
    }

    pub fn has_killed(&self) -> bool {
        let events = fs::read_to_string(self.directory.join(self.version.events)).unwrap_or_default();
        events.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.directory);
    }
}
