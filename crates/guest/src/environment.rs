//! The private environment that Anvil builds for a user who has configured no interpreter.

use std::{
    fs::{self, File, TryLockError},
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    process::Command,
};

use nix::sys::stat::{Mode, umask};

const DATA_STACK: &[&str] = &[
    "numpy",
    "pandas",
    "matplotlib",
    "openpyxl",
    // Without these two, openpyxl drops cells of spaces and images.
    "lxml",
    "Pillow",
    "python-calamine",
    "scipy",
    "scikit-learn",
    "seaborn",
    "pyarrow",
    "PyYAML",
];

/// Written last: an environment without it was interrupted, and is built again.
const COMPLETE: &str = "anvil-complete";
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

pub struct Environment {
    directory: PathBuf,
}

/// Takes lines for a progress display.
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

    /// Also false once the interpreter that it was built from has been removed.
    pub fn is_ready(&self) -> bool {
        self.directory.join(COMPLETE).exists() && self.python().exists()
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
        let run = |tool, command| match run_with_progress(command, lock, progress) {
            Ok(Ok(())) => Ok(()),
            Ok(Err(output)) => Err(EnvironmentError::Tool { tool, output }),
            Err(cause) => Err(self.io_error(cause)),
        };
        let pip = |packages: &[&str]| {
            let mut pip = Command::new(self.python());
            pip.args(["-I", "-m", "pip", "install", "--prefer-binary", "--disable-pip-version-check", "--no-input"]);
            pip.arg("--").args(packages);
            run("pip", pip)
        };
        if !self.is_ready() {
            progress(ProgressLine::SlowStep(
                "Building a private Python environment with the data stack. This happens once",
            ));
            let mut venv = Command::new(base_python()?);
            venv.args(["-I", "-m", "venv", "--clear"]).arg(&self.directory);
            run("venv", venv)?;
            pip(DATA_STACK)?;
            fs::write(self.directory.join(COMPLETE), "").map_err(|cause| self.io_error(cause))?;
        }
        if packages.is_empty() { Ok(()) } else { pip(packages) }
    }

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
    let suits = |python: &PathBuf| {
        Command::new(python).args(["-I", "-c", check]).output().is_ok_and(|ran| ran.status.success())
    };
    PYTHONS.iter().filter_map(|name| which::which(name).ok()).find(suits).ok_or(EnvironmentError::NoPython)
}

/// The inner error is the end of what a failed command printed.
fn run_with_progress(mut command: Command, lock: &File, progress: Progress) -> io::Result<Result<(), String>> {
    let (reader, writer) = io::pipe()?;
    // With the lock as its stdin, an installer that outlives this process keeps the next one out until it ends.
    let mut child = command.stdin(lock.try_clone()?).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // The command holds the pipe open too.
    drop(command);
    let mut lines = Vec::new();
    for line in BufReader::new(reader).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        progress(ProgressLine::from_tool_output(line.trim()));
        lines.push(line);
    }
    let succeeded = child.wait()?.success();
    Ok(if succeeded { Ok(()) } else { Err(lines[lines.len().saturating_sub(LINES_IN_AN_ERROR)..].join("\n")) })
}
