//! Asks an interpreter where it lives.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;

use crate::jail::{self, JailUser, Step, StepError};

const DEADLINE: Duration = Duration::from_secs(60);

/// What `guest/locate.py` reports.
#[derive(Debug, Deserialize)]
pub struct Interpreter {
    pub executable: PathBuf,
    /// What starting it executes, with links resolved.
    pub programs: Vec<PathBuf>,
    pub version: String,
    /// The top-level modules that it was seen to have.
    pub modules: HashSet<String>,
    /// What it needs to read, and no more of the directories that hold these.
    pub readable: Vec<PathBuf>,
    /// Directories on `sys.path` of which only the importable part is in `readable`.
    pub listable: Vec<PathBuf>,
    /// Where it finds modules: `sys.path`, and editable packages.
    pub import_path: Vec<PathBuf>,
}

impl Interpreter {
    /// `python` is a path, or a name to look up in `PATH`.
    pub async fn locate(python: &Path, user: JailUser) -> Result<Self, StepError> {
        let step = format!("ask the interpreter {} where it lives", python.display());
        let path = which::which(python).map_err(|_| "there is no such program").step(&step)?;
        let asked = jail::run_unprivileged(user, &path, &["-I", "-B", "-c", include_str!("guest/locate.py")]);
        let output = tokio::time::timeout(DEADLINE, asked).await.step(&step)??;
        // Start-up code may print before the answer does.
        let answer = String::from_utf8_lossy(&output.stdout);
        serde_json::from_str(answer.lines().last().unwrap_or_default()).map_err(|_| {
            let complaint = String::from_utf8_lossy(&output.stderr);
            let complaint = complaint.trim().lines().last().unwrap_or("it does not answer as CPython does");
            StepError::new(&step, complaint)
        })
    }
}
