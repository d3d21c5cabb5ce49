//! What goes into a worker, however it is started: the paths that it sees, and the Python that it runs.

use std::{path::PathBuf, time::Duration};

use anvil_jail::{Guest, VisiblePaths, Worker};
use anvil_policy::Profile;
use serde_json::Value;

use super::{generated_files::generated_files, host::Host};

/// How long an interpreter may take to start and import the profile's libraries.
pub const START_DEADLINE: Duration = Duration::from_secs(300);

/// A worker that is locked in and waiting for code.
pub struct ReadyWorker {
    pub worker: Worker,
    /// Problems that its template had in preloading.
    pub notices: Vec<String>,
}

/// The host paths that the interpreter needs in a jail of this profile.
pub fn interpreter_paths(host: &Host, profile: &Profile) -> Vec<PathBuf> {
    let interpreter = &host.interpreter;
    let for_programs = [&interpreter.scripts_directory, &interpreter.include_directory];
    interpreter.readable.iter().chain(for_programs.into_iter().filter(|_| profile.processes.allow)).cloned().collect()
}

pub fn visible_paths(host: &Host, profile: &Profile) -> VisiblePaths {
    let readable = [interpreter_paths(host, profile), profile.files.read_only.clone()].concat();
    let mut paths = VisiblePaths::new(&readable, &host.interpreter.listable, profile.files.writable_subdirectory());
    if host.isolation.has_namespaces() {
        generated_files(host, profile.processes.allow).into_iter().for_each(|(path, text)| paths.generate(path, text));
    }
    paths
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
