//! Where a jail's own directories are, as its code sees them.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Isolation;

/// Where a jail with namespaces sees its working directory.
pub const WORK_DIR: &str = "/anvil/work";
pub const TEMPORARY_DIRECTORIES: [&str; 2] = ["/tmp", "/dev/shm"];

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Layout {
    pub work: PathBuf,
    pub temporary: Vec<PathBuf>,
    /// Where `/proc/self` leads.
    pub own_proc: PathBuf,
}

impl Layout {
    /// With namespaces this is every jail's. Without, it stands in until a run has its own.
    pub fn default_for(isolation: Isolation) -> Self {
        let temporary =
            TEMPORARY_DIRECTORIES.iter().filter(|_| isolation.has_namespaces()).map(PathBuf::from).collect();
        // A worker is the second process of its jail.
        Self { work: WORK_DIR.into(), temporary, own_proc: "/proc/2".into() }
    }

    pub fn on_host(directory: &Path) -> Self {
        Self { work: directory.join("work"), temporary: vec![directory.join("tmp")], own_proc: "/proc/self".into() }
    }

    /// The part of the working directory that code may change, and then the temporary directories.
    pub fn writable(&self, subdirectory: Option<&str>) -> Vec<PathBuf> {
        let work = subdirectory.map_or(self.work.clone(), |name| self.work.join(name));
        [work].into_iter().chain(self.temporary.iter().cloned()).collect()
    }

    pub fn script_path(&self, name: &str) -> String {
        format!("{}/{name}", self.work.display())
    }
}
