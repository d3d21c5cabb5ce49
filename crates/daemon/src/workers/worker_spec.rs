//! What goes into a worker, however it is started: the paths that it sees, and the Python that it runs.

use std::time::Duration;

use anvil_jail::{Guest, VisiblePaths, Worker};
use anvil_policy::Profile;
use serde_json::Value;

use super::host::Host;

/// How long an interpreter may take to start and import the profile's libraries.
pub const START_DEADLINE: Duration = Duration::from_secs(300);

/// A worker that is locked in and waiting for code.
pub struct ReadyWorker {
    pub worker: Worker,
    /// Problems that its template had in preloading.
    pub notices: Vec<String>,
}

pub fn visible_paths(host: &Host, profile: &Profile) -> VisiblePaths {
    let readable = [host.interpreter.readable.as_slice(), &profile.files.read_only].concat();
    VisiblePaths::new(&readable, &host.interpreter.listable, profile.files.writable_subdirectory())
}

/// `plan` is the first argument of the guest's `main`.
pub fn guest(host: &Host, plan: Value) -> Guest<'_> {
    Guest {
        python: &host.interpreter.executable,
        executables: &host.interpreter.programs,
        modules: anvil_guest::MODULES,
        environment: anvil_guest::ENVIRONMENT_VARIABLES,
        plan,
    }
}
