//! The private environment that Anvil builds for a user who has configured no interpreter.

use std::{
    fs::{self, File, TryLockError},
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    process::Command,
};

use nix::sys::stat::{Mode, umask};

/// The packages that a new environment gets.
const DATA_STACK: &[&str] = &[
    "numpy",
    "pandas",
    "matplotlib",
    "openpyxl",
    // Without these two, openpyxl drops images, and cells that hold only spaces.
    "lxml",
    "Pillow",
    "python-calamine",
    "scipy",
    "scikit-learn",
    "seaborn",
    "pyarrow",
    "PyYAML",
    // pandas needs it for `df.style`.
    "Jinja2",
];

/// This file is written last. If it is missing, the build was interrupted and must be done again.
const COMPLETE_MARKER: &str = "anvil-complete";
const PYTHONS: &[&str] = &["python3", "python3.14", "python3.13", "python3.12", "python3.11", "python3.10"];
const LINES_IN_AN_ERROR: usize = 12;

#[derive(Debug, thiserror::Error)]
pub enum EnvironmentError {
    #[error("found no CPython 3.10 or later in PATH; install one, or name one with ANVIL_PYTHON")]
    NoPython,
    #[error("cannot set up {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{tool} failed:\n{output}")]
    Tool { tool: &'static str, output: String },
}

/// A virtual environment, which may not have been built yet.
pub struct Environment {
    directory: PathBuf,
}

/// A callback that receives each line of progress.
pub type Progress<'a> = &'a dyn Fn(ProgressLine);

#[derive(Clone, Copy)]
pub enum ProgressLine<'a> {
    /// Something slow has begun. The user should be told even if there is no terminal to show a spinner on.
    SlowStep(&'a str),
    /// Anything else.
    Detail(&'a str),
}

impl<'a> ProgressLine<'a> {
    /// pip announces its slow steps only in its ordinary output.
    fn from_tool_output(line: &'a str) -> Self {
        let is_slow_step = ["Building", "Installing"].iter().any(|verb| line.starts_with(verb));
        if is_slow_step { Self::SlowStep(line) } else { Self::Detail(line) }
    }
}

impl Environment {
    pub fn at(directory: PathBuf) -> Self {
        Self { directory }
    }

    pub fn python(&self) -> PathBuf {
        self.directory.join("bin/python")
    }

    /// Whether the build finished, and the interpreter that it was built from still exists.
    pub fn is_ready(&self) -> bool {
        self.directory.join(COMPLETE_MARKER).exists() && self.python().exists()
    }

    /// Builds the environment unless it is ready, and installs `packages` into it.
    pub fn install(&self, packages: &[&str], progress: Progress) -> Result<(), EnvironmentError> {
        let lock = self.lock(progress).map_err(|cause| self.io_error(cause))?;
        // Root's jails run as another account, which has to read what is installed.
        let mask = umask(Mode::from_bits_truncate(0o022));
        let installed = self.install_locked(packages, &lock, progress);
        umask(mask);
        installed
    }

    fn install_locked(&self, packages: &[&str], lock: &File, progress: Progress) -> Result<(), EnvironmentError> {
        let pip = |packages: &[&str]| {
            let mut pip = Command::new(self.python());
            pip.args(["-I", "-m", "pip", "install", "--prefer-binary", "--disable-pip-version-check", "--no-input"]);
            pip.arg("--").args(packages);
            self.run_tool("pip", pip, lock, progress)
        };
        if !self.is_ready() {
            progress(ProgressLine::SlowStep(
                "Building a private Python environment with the data stack. This happens once",
            ));
            let mut venv = Command::new(base_python()?);
            venv.args(["-I", "-m", "venv", "--clear"]).arg(&self.directory);
            self.run_tool("venv", venv, lock, progress)?;
            pip(DATA_STACK)?;
            fs::write(self.directory.join(COMPLETE_MARKER), "").map_err(|cause| self.io_error(cause))?;
        }
        if packages.is_empty() { Ok(()) } else { pip(packages) }
    }

    fn run_tool(
        &self,
        tool: &'static str,
        command: Command,
        lock: &File,
        progress: Progress,
    ) -> Result<(), EnvironmentError> {
        let output = run_with_progress(command, lock, progress).map_err(|cause| self.io_error(cause))?;
        if output.succeeded {
            return Ok(());
        }
        let last_lines = &output.lines[output.lines.len().saturating_sub(LINES_IN_AN_ERROR)..];
        Err(EnvironmentError::Tool { tool, output: last_lines.join("\n") })
    }

    /// Waits until no other process is installing into this environment. Closing the file releases the lock.
    fn lock(&self, progress: Progress) -> io::Result<File> {
        fs::create_dir_all(self.directory.parent().unwrap_or(Path::new("/")))?;
        let lock = File::options().create(true).read(true).append(true).open(self.directory.with_extension("lock"))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            progress(ProgressLine::SlowStep("Waiting for another anvil to finish installing"));
        }
        lock.lock()?;
        Ok(lock)
    }

    fn io_error(&self, cause: io::Error) -> EnvironmentError {
        EnvironmentError::Io { path: self.directory.clone(), cause }
    }
}

fn base_python() -> Result<PathBuf, EnvironmentError> {
    let check = "import sys; sys.exit(sys.version_info < (3, 10) or sys.implementation.name != 'cpython')";
    let is_supported = |python: &PathBuf| {
        Command::new(python).args(["-I", "-c", check]).output().is_ok_and(|output| output.status.success())
    };
    PYTHONS.iter().filter_map(|name| which::which(name).ok()).find(is_supported).ok_or(EnvironmentError::NoPython)
}

struct CommandOutput {
    succeeded: bool,
    /// Both stdout and stderr.
    lines: Vec<String>,
}

fn run_with_progress(mut command: Command, lock: &File, progress: Progress) -> io::Result<CommandOutput> {
    let (reader, writer) = io::pipe()?;
    // The installer inherits the lock as its stdin. If it outlives this process, the next installer still waits for it.
    let mut child = command.stdin(lock.try_clone()?).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // `command` holds the pipe's write end, so the loop below would never reach the end of the output.
    drop(command);
    let mut lines = Vec::new();
    for line in BufReader::new(reader).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        progress(ProgressLine::from_tool_output(line.trim()));
        lines.push(line);
    }
    Ok(CommandOutput { succeeded: child.wait()?.success(), lines })
}
