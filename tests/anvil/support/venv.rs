//! An empty virtual environment, into which a test can write modules of its own.

use std::{path::PathBuf, process::Command};

use tempfile::TempDir;

use super::{run_ok, tools};

/// A venv in a home directory under /tmp. A jail mounts its own /tmp, so this also tests that the venv stays visible.
pub struct Venv {
    pub home: TempDir,
    pub site_packages: PathBuf,
}

impl Venv {
    pub fn new() -> Self {
        Self::created_by(Command::new(tools::python()).args(["-m", "venv", "--without-pip"]))
    }

    /// Creates the venv with `command`, which gets the venv's path as its last argument.
    pub fn created_by(command: &mut Command) -> Self {
        let home = tempfile::tempdir_in("/tmp").unwrap();
        run_ok(command.arg(home.path().join("venv")));
        let print_path = ["-c", "import site; print(site.getsitepackages()[0])"];
        let site_packages = run_ok(Command::new(home.path().join("venv/bin/python")).args(print_path)).trim().into();
        Self { home, site_packages }
    }

    pub fn python(&self) -> PathBuf {
        self.home.path().join("venv/bin/python")
    }
}
