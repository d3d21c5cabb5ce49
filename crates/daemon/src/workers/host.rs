//! What all of a daemon's jails have in common.

use std::sync::Arc;

use anvil_guest::Interpreter;
use anvil_inspector::Inspectors;
use anvil_jail::{Cgroups, HostDirs, JailUser};
use anvil_policy::Isolation;
use tokio_util::task::TaskTracker;

#[derive(Clone)]
pub struct Host {
    pub isolation: Isolation,
    pub user: JailUser,
    pub interpreter: Arc<Interpreter>,
    pub cgroups: Option<Arc<Cgroups>>,
    pub inspectors: Arc<Inspectors>,
    pub host_dirs: Arc<HostDirs>,
    /// The tasks that build and reap workers. The daemon waits for them before it exits.
    pub cleanup: TaskTracker,
}
