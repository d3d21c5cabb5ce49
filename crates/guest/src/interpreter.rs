//! Asks an interpreter which files it needs, and which modules it has.

use std::{collections::HashSet, path::PathBuf, process::Output};

use serde::Deserialize;

/// What `python/locate.py` reports.
#[derive(Debug, Deserialize)]
pub struct Interpreter {
    pub executable: PathBuf,
    /// The files that are executed when the interpreter starts, with links resolved.
    pub programs: Vec<PathBuf>,
    pub version: String,
    /// The installed top-level modules. Those that only a custom import hook provides are missing.
    pub modules: HashSet<String>,
    /// The top-level modules of the standard library.
    pub standard_modules: HashSet<String>,
    /// The paths that the interpreter needs to read. Their parents may hold secrets, and stay hidden from a jail.
    pub readable: Vec<PathBuf>,
    /// Directories on `sys.path` of which only the importable part is in `readable`.
    pub listable: Vec<PathBuf>,
    /// Where the interpreter finds modules: `sys.path`, and editable packages.
    pub import_path: Vec<PathBuf>,
    /// Where its packages have put their programs, such as `pytest`.
    pub scripts_directory: PathBuf,
    /// The headers that building an extension module takes.
    pub include_directory: PathBuf,
}

impl Interpreter {
    /// The arguments that make an interpreter print what `from_output` reads.
    pub const LOCATE_ARGS: [&str; 4] = ["-I", "-B", "-c", include_str!("../python/locate.py")];

    /// Parses the output of a run with `LOCATE_ARGS`. The error is the last line of the interpreter's stderr.
    pub fn from_output(output: &Output) -> Result<Self, String> {
        // The interpreter's start-up code may print before the report does.
        let stdout = String::from_utf8_lossy(&output.stdout);
        serde_json::from_str(stdout.lines().last().unwrap_or_default()).map_err(|_| {
            let stderr = String::from_utf8_lossy(&output.stderr);
            stderr.trim().lines().last().unwrap_or("it does not answer as CPython does").to_owned()
        })
    }
}
