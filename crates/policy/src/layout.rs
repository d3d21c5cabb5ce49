//! Where a jail's own directories are, as its code sees them.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Isolation;

/// Where a jail with namespaces sees its working directory.
pub const WORK_DIR: &str = "/anvil/work";
/// Another name for the working directory. Models write it because hosted code interpreters keep their files there.
pub const WORK_ALIAS: &str = "/mnt/data";
/// The temporary directories of a jail with namespaces.
pub const TEMPORARY_DIRECTORIES: [&str; 2] = ["/tmp", "/dev/shm"];
/// The virtual environment of a jail that may start processes. `pip install` writes there.
pub const JAIL_VENV: &str = "/tmp/.python";
/// Holds a wrapper for each of the interpreter's scripts, such as `pytest`, which runs it in `JAIL_VENV`.
pub const SCRIPT_WRAPPERS: &str = "/anvil/bin";
/// The files in which programs look up users, groups and hosts. A jail that may start processes has its own.
pub const ACCOUNT_FILES: [&str; 3] = ["/etc/passwd", "/etc/group", "/etc/hosts"];

/// Whether `WORK_ALIAS` can stand for the working directory. A host path that the jail sees there takes precedence.
pub fn is_work_alias_free<'a>(host_paths: impl IntoIterator<Item = &'a PathBuf>) -> bool {
    !host_paths.into_iter().any(|path| path.starts_with(WORK_ALIAS) || Path::new(WORK_ALIAS).starts_with(path))
}

/// The paths of one jail. `_anvil/paths.py` reads this as JSON.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Layout {
    pub work: PathBuf,
    pub temporary: Vec<PathBuf>,
    /// The worker's own directory in `/proc`, which is the target of `/proc/self`.
    pub own_proc: PathBuf,
    /// With namespaces, `WORK_ALIAS` is a symbolic link. Without them, `_anvil/work_alias.py` rewrites paths.
    pub is_alias_a_link: bool,
}

impl Layout {
    /// The layout of every jail with namespaces. Without namespaces, it is a placeholder until the run has a jail.
    pub fn default_for(isolation: Isolation) -> Self {
        let temporary =
            TEMPORARY_DIRECTORIES.iter().filter(|_| isolation.has_namespaces()).map(PathBuf::from).collect();
        // A worker is the second process of its jail.
        Self {
            work: WORK_DIR.into(),
            temporary,
            own_proc: "/proc/2".into(),
            is_alias_a_link: isolation.has_namespaces(),
        }
    }

    /// The layout of a jail without namespaces, whose files are in `directory` on the host.
    pub fn on_host(directory: &Path) -> Self {
        Self {
            work: directory.join("work"),
            temporary: vec![directory.join("tmp")],
            own_proc: "/proc/self".into(),
            is_alias_a_link: false,
        }
    }

    /// The part of the working directory that code may change, and then the temporary directories.
    pub fn writable(&self, subdirectory: Option<&str>) -> Vec<PathBuf> {
        let work = subdirectory.map_or(self.work.clone(), |name| self.work.join(name));
        [work].into_iter().chain(self.temporary.iter().cloned()).collect()
    }

    /// The path that tracebacks show for the script called `name`.
    pub fn script_path(&self, name: &str) -> String {
        format!("{}/{name}", self.work.display())
    }
}
