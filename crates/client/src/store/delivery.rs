//! Copies a run's outputs to the directory that the user named with `--out`.
//!
//! The jail chose their names. So no existing file is replaced, no link is followed and nothing is made executable.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Write},
    os::fd::AsFd,
    path::{self, Path, PathBuf},
};

use anvil_policy::RelativePath;

use crate::{ClientError, file_kinds::is_auto_run};

/// Where the user wants a run's files, besides the store.
#[derive(Clone)]
pub enum Destination {
    /// Nowhere else.
    Store,
    /// In this directory.
    Directory(PathBuf),
    /// In a subdirectory of this one, named by the run's id.
    PerRun(PathBuf),
}

impl Destination {
    /// Creates the directory, so that a bad path is reported before the run and not after it.
    pub fn prepare(&self) -> Result<(), ClientError> {
        let create = |path: &Path| {
            fs::create_dir_all(path).map_err(|cause| ClientError::Output { path: path.to_owned(), cause })
        };
        self.root().map_or(Ok(()), create)
    }

    pub(super) fn root(&self) -> Option<&Path> {
        match self {
            Self::Store => None,
            Self::Directory(path) | Self::PerRun(path) => Some(path),
        }
    }

    pub(super) fn begin(&self, run_id: &str) -> Option<Delivery> {
        let root = path::absolute(self.root()?).ok()?;
        let directory = if matches!(self, Self::PerRun(_)) { root.join(run_id) } else { root };
        let had_entries = fs::read_dir(&directory).is_ok_and(|mut entries| entries.next().is_some());
        Some(Delivery { directory, had_entries, current: None, failures: HashMap::new() })
    }
}

/// Writes the outputs as they arrive from the daemon, so that they are delivered even if the store fails.
pub(super) struct Delivery {
    directory: PathBuf,
    /// A directory that was not empty may be a project, where tools would run a new `conftest.py` or the like.
    had_entries: bool,
    /// The file that is being written.
    current: Option<(RelativePath, File)>,
    /// Why a file was not delivered, by its name.
    failures: HashMap<String, String>,
}

impl Delivery {
    pub fn begin_file(&mut self, name: &RelativePath) {
        self.close_file();
        if self.had_entries && is_auto_run(name.as_str()) {
            let path = self.directory.join(name.as_str());
            let reason = format!("{} was not created, since tools may run such a file unasked", path.display());
            self.failures.insert(name.to_string(), reason);
            return;
        }
        let created = fs::create_dir_all(&self.directory).and_then(|()| File::open(&self.directory));
        match created.and_then(|directory| anvil_jail::create_beneath(directory.as_fd(), name)) {
            Ok(file) => self.current = Some((name.clone(), file)),
            Err(cause) => self.record_failure(name, &cause),
        }
    }

    pub fn write(&mut self, content: &[u8]) {
        if let Some((name, file)) = &mut self.current
            && let Err(cause) = file.write_all(content)
        {
            let name = name.clone();
            self.record_failure(&name, &cause);
            self.discard_file();
        }
    }

    pub fn close_file(&mut self) {
        self.current = None;
    }

    /// Where a file was delivered, or the reason why it was not.
    pub fn path_of(&self, name: &str) -> Result<PathBuf, &str> {
        self.failures.get(name).map_or_else(|| Ok(self.directory.join(name)), |reason| Err(reason.as_str()))
    }

    fn record_failure(&mut self, name: &RelativePath, cause: &io::Error) {
        let reason = format!("cannot write to {}: {cause}", self.directory.join(name.as_str()).display());
        self.failures.insert(name.to_string(), reason);
    }

    fn discard_file(&mut self) {
        if let Some((name, _)) = self.current.take() {
            let _ =
                File::open(&self.directory).and_then(|directory| anvil_jail::remove_beneath(directory.as_fd(), &name));
        }
    }
}

/// If the run is interrupted, removes the partly written file.
impl Drop for Delivery {
    fn drop(&mut self) {
        self.discard_file();
    }
}
