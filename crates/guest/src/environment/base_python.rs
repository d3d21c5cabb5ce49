//! Finds the interpreter to build the private environment on.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use super::EnvironmentError;

const PYTHONS: &[&str] = &["python3", "python3.14", "python3.13", "python3.12", "python3.11", "python3.10"];

/// Prints the interpreter's path, if it is supported. For a virtual environment, it prints the path of the base: the one
/// that `uvx` puts on the PATH is temporary, and CPython 3.10 would link the new environment to it.
const PRINT_BASE: &str = "import os, sys
if sys.version_info < (3, 10) or sys.implementation.name != 'cpython': sys.exit(1)
base = sys._base_executable
print(os.path.realpath(base) if sys.prefix != sys.base_prefix and base == sys.executable else base)";

/// The first supported interpreter on the PATH, or else one that `uv` has installed.
pub fn find(uv: Option<&Path>) -> Result<PathBuf, EnvironmentError> {
    let base_of = |python| printed_path(Command::new(python).args(["-I", "-c", PRINT_BASE]));
    let find_with_uv = ["python", "find", "--system", "--no-project", "--no-config", "cpython>=3.10"];
    let on_path = PYTHONS.iter().filter_map(|name| which::which(name).ok()).find_map(base_of);
    on_path.or_else(|| printed_path(Command::new(uv?).args(find_with_uv))).ok_or(EnvironmentError::NoPython)
}

fn printed_path(command: &mut Command) -> Option<PathBuf> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    String::from_utf8(output.stdout).ok()?.lines().last().map(PathBuf::from)
}
