//! The private environment that Anvil builds for a user who has configured no interpreter.

mod base_python;
mod installer;
mod stock;
mod tool;

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    process::Command,
};

use nix::sys::stat::{Mode, umask};

pub use self::{
    installer::Package,
    tool::{Progress, ProgressLine},
};
use self::{
    installer::{Installer, normalized},
    stock::StockRecord,
    tool::ToolRunner,
};

#[derive(Debug, thiserror::Error)]
pub enum EnvironmentError {
    #[error("found no CPython 3.10 or later in PATH; install one, or name one with ANVIL_PYTHON")]
    NoPython,
    #[error("ANVIL_INSTALLER is '{0}', and must be pip or uv")]
    UnknownInstaller(String),
    #[error("there is no private environment yet; the first run builds it, and so does `anvil env add PACKAGE`")]
    NotBuilt,
    #[error("not installed: {}; `anvil env list` shows what is", .0.join(", "))]
    NotInstalled(Vec<String>),
    #[error("{package} is needed by {}; to remove it, name those too", dependents.join(", "))]
    StillNeeded { package: String, dependents: Vec<String> },
    #[error("pip cannot be removed, because Anvil manages the environment with it")]
    PipIsNeeded,
    #[error("cannot set up {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("cannot run {tool}: {cause}")]
    CannotRun { tool: &'static str, cause: io::Error },
    #[error("{tool} failed:\n{output}")]
    Tool { tool: &'static str, output: String },
}

impl EnvironmentError {
    /// Whether the user asked for something that cannot be done, and nothing has failed.
    pub fn is_bad_request(&self) -> bool {
        !matches!(self, Self::NoPython | Self::Io { .. } | Self::CannotRun { .. } | Self::Tool { .. })
    }
}

/// A virtual environment, which may not have been built yet.
pub struct Environment {
    directory: PathBuf,
}

impl Environment {
    pub fn at(directory: PathBuf) -> Self {
        Self { directory }
    }

    pub fn python(&self) -> PathBuf {
        self.directory.join("bin/python")
    }

    /// Whether `python` is this environment's, however its path is spelled.
    pub fn has_interpreter(&self, python: &Path) -> bool {
        // The file itself is a link to the base interpreter, which other environments share.
        let directory = |python: &Path| python.parent()?.canonicalize().ok();
        directory(python).is_some() && directory(python) == directory(&self.python())
    }

    /// Builds the environment, or gives one of an earlier release the stock packages that are new.
    pub fn prepare(&self, progress: Progress) -> Result<(), EnvironmentError> {
        if self.is_built() && self.stock().pending().is_empty() { Ok(()) } else { self.add(&[], progress) }
    }

    /// Prepares the environment, and installs `requirements` into it.
    pub fn add(&self, requirements: &[&str], progress: Progress) -> Result<(), EnvironmentError> {
        self.with_installer(progress, |installer| {
            if self.is_built() {
                self.add_new_stock(installer, progress)?;
            } else {
                self.build(installer, progress)?;
            }
            if requirements.is_empty() { Ok(()) } else { installer.install(requirements) }
        })
    }

    pub fn list(&self, progress: Progress) -> Result<Vec<Package>, EnvironmentError> {
        self.check_is_built()?;
        self.with_installer(progress, |installer| installer.list())
    }

    /// Removes all of the packages or none. What they depend on stays.
    pub fn remove(&self, names: &[&str], progress: Progress) -> Result<(), EnvironmentError> {
        self.check_is_built()?;
        let names = BTreeSet::from_iter(names.iter().map(|name| normalized(name)));
        self.with_installer(progress, |installer| {
            check_removable(&names, installer)?;
            self.stock().note_removed(&names).map_err(|cause| self.io_error(cause))?;
            installer.uninstall(&names)
        })
    }

    /// Whether the build finished, and the interpreter that it was built from still exists.
    fn is_built(&self) -> bool {
        self.stock().is_complete() && self.python().exists()
    }

    fn check_is_built(&self) -> Result<(), EnvironmentError> {
        if self.is_built() { Ok(()) } else { Err(EnvironmentError::NotBuilt) }
    }

    fn build(&self, installer: &Installer, progress: Progress) -> Result<(), EnvironmentError> {
        progress(ProgressLine::SlowStep(
            "Building a private Python environment with the data stack. This happens once",
        ));
        let (stock, removed) = (self.stock(), self.stock().removed());
        let mut venv = Command::new(base_python::find(installer.uv())?);
        venv.args(["-I", "-m", "venv", "--clear"]).args(installer.uv().map(|_| "--without-pip")).arg(&self.directory);
        installer.runner.run("venv", venv)?;
        // `--clear` has deleted the record.
        stock.note_removed(&removed).map_err(|cause| self.io_error(cause))?;
        // uv could do without pip, but it may be gone from the PATH next time.
        installer.install_stock(&[&stock.pending()[..], &["pip"]].concat())?;
        stock.note_complete().map_err(|cause| self.io_error(cause))
    }

    /// This is tried once. A working environment must stay usable without a network, and must not wait for one each time.
    fn add_new_stock(&self, installer: &Installer, progress: Progress) -> Result<(), EnvironmentError> {
        let pending = self.stock().pending();
        if pending.is_empty() {
            return Ok(());
        }
        let names = pending.join(" ");
        progress(ProgressLine::SlowStep(&format!("Adding this release's new packages: {names}")));
        if installer.install_stock(&pending).is_err() {
            progress(ProgressLine::Warning(&format!(
                "the new packages could not be installed; to try again, run `anvil env add {names}`"
            )));
        }
        self.stock().note_complete().map_err(|cause| self.io_error(cause))
    }

    fn with_installer<T>(
        &self,
        progress: Progress,
        work: impl FnOnce(&Installer) -> Result<T, EnvironmentError>,
    ) -> Result<T, EnvironmentError> {
        let lock = self.lock(progress).map_err(|cause| self.io_error(cause))?;
        let installer = Installer::choose(self.python(), ToolRunner { lock, progress })?;
        // Root's jails run as another account, which has to read what is installed.
        let mask = umask(Mode::from_bits_truncate(0o022));
        let result = work(&installer);
        umask(mask);
        result
    }

    /// Waits until no other process is changing this environment. Closing the file releases the lock.
    fn lock(&self, progress: Progress) -> io::Result<File> {
        fs::create_dir_all(self.directory.parent().unwrap_or(Path::new("/")))?;
        let lock = File::options().create(true).read(true).append(true).open(self.directory.with_extension("lock"))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            progress(ProgressLine::SlowStep("Waiting for another anvil to finish installing"));
        }
        lock.lock()?;
        Ok(lock)
    }

    fn stock(&self) -> StockRecord<'_> {
        StockRecord { directory: &self.directory }
    }

    fn io_error(&self, cause: io::Error) -> EnvironmentError {
        EnvironmentError::Io { path: self.directory.clone(), cause }
    }
}

/// pip and uv only warn of a package that is not installed, and remove one that others need.
fn check_removable(names: &BTreeSet<String>, installer: &Installer) -> Result<(), EnvironmentError> {
    if names.contains("pip") {
        return Err(EnvironmentError::PipIsNeeded);
    }
    let installed = BTreeSet::from_iter(installer.list()?.into_iter().map(|package| package.name));
    if !names.is_subset(&installed) {
        return Err(EnvironmentError::NotInstalled(names.difference(&installed).cloned().collect()));
    }
    for package in names {
        let dependents = Vec::from_iter(&installer.dependents(package)? - names);
        if !dependents.is_empty() {
            return Err(EnvironmentError::StillNeeded { package: package.clone(), dependents });
        }
    }
    Ok(())
}
