//! Writes outputs where the user wants them. The jail chose their names, so nothing is replaced, no link is followed
//! and nothing is executable.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Write},
    os::fd::AsFd,
    path::{self, Path, PathBuf},
};

use anvil_policy::RelativePath;

use crate::{ClientError, file_kinds::is_active};

/// Where the user wants a run's files, besides the store.
#[derive(Clone)]
pub enum Destination {
    Store,
    Directory(PathBuf),
    /// A directory for each run, named by its id, within this one.
    PerRun(PathBuf),
}

impl Destination {
    /// Finds out before the run whether its files would have nowhere to go.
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
        let is_in_use = fs::read_dir(&directory).is_ok_and(|mut entries| entries.next().is_some());
        Some(Delivery { directory, is_in_use, current: None, failures: HashMap::new() })
    }
}

/// Takes the files as they arrive, so that they get there whatever becomes of the store.
pub(super) struct Delivery {
    directory: PathBuf,
    is_in_use: bool,
    /// The file that more pieces may come for.
    current: Option<(RelativePath, File)>,
    failures: HashMap<String, String>,
}

impl Delivery {
    pub fn begin_file(&mut self, name: &RelativePath) {
        self.close_file();
        if self.is_in_use && is_active(name.as_str()) {
            let place = self.directory.join(name.as_str());
            let why = format!("{} was not created, since tools may run such a file unasked", place.display());
            self.failures.insert(name.to_string(), why);
            return;
        }
        let created = fs::create_dir_all(&self.directory).and_then(|()| File::open(&self.directory));
        match created.and_then(|directory| anvil_jail::create_beneath(directory.as_fd(), &name)) {
            Ok(file) => self.current = Some((name.clone(), file)),
            Err(cause) => self.note_failure(name, &cause),
        }
    }

    pub fn write(&mut self, content: &[u8]) {
        if let Some((name, file)) = &mut self.current
            && let Err(cause) = file.write_all(content)
        {
            let name = name.clone();
            self.note_failure(&name, &cause);
            self.discard_file();
        }
    }

    pub fn close_file(&mut self) {
        self.current = None;
    }

    /// Where a file is, or why it is not there.
    pub fn place_of(&self, name: &str) -> Result<PathBuf, &str> {
        self.failures.get(name).map_or_else(|| Ok(self.directory.join(name)), |why| Err(why.as_str()))
    }

    fn note_failure(&mut self, name: &RelativePath, cause: &io::Error) {
        let why = format!("cannot write to {}: {cause}", self.directory.join(name.as_str()).display());
        self.failures.insert(name.to_string(), why);
    }

    fn discard_file(&mut self) {
        if let Some((name, _)) = self.current.take() {
            let _ =
                File::open(&self.directory).and_then(|directory| anvil_jail::remove_beneath(directory.as_fd(), &name));
        }
    }
}

/// A run that breaks off leaves no part of a file.
impl Drop for Delivery {
    fn drop(&mut self) {
        self.discard_file();
    }
}
