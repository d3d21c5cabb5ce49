//! Fills a jail's working directory with the caller's inputs, and remembers which files the caller has.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, ErrorKind, Write},
    mem,
    os::fd::{AsFd, OwnedFd},
    sync::Arc,
    time::Duration,
};

use anvil_jail::{Disk, Jail, JailUser, Step, StepError};
use anvil_policy::{BadInput, Fingerprint, Limits, RelativePath};

use crate::supervisor::RunError;

const STEP: &str = "copy the inputs into the jail";

/// A file's inode, and when that last changed.
pub type Stamp = (u64, Duration);

#[derive(Clone, Default)]
pub struct KnownFile {
    pub content: Fingerprint,
    /// Saves a session from reading every file again after every step.
    pub stamp: Option<Stamp>,
}

pub struct Workspace {
    pub user: JailUser,
    pub directory: Arc<OwnedFd>,
    pub disk: Arc<Disk>,
    pub limits: Limits,
    /// As the caller last sent or received them.
    pub files: BTreeMap<RelativePath, KnownFile>,
    /// The inputs since the last code ran.
    fresh: BTreeSet<RelativePath>,
    last_input: Option<(RelativePath, File)>,
}

impl Workspace {
    pub fn new(jail: &Jail, limits: Limits) -> Result<Self, StepError> {
        Ok(Self::empty(jail.user, jail.work.try_clone().step(STEP)?.into(), jail.disk.clone(), limits))
    }

    fn empty(user: JailUser, directory: Arc<OwnedFd>, disk: Arc<Disk>, limits: Limits) -> Self {
        Self { user, directory, disk, limits, files: BTreeMap::new(), fresh: BTreeSet::new(), last_input: None }
    }

    /// Gives all that it knows to a copy, for another thread to use and hand back.
    pub fn lend(&mut self) -> Self {
        mem::replace(self, Self::empty(self.user, self.directory.clone(), self.disk.clone(), self.limits))
    }

    /// Later inputs may replace these. Says how many there were.
    pub fn close_inputs(&mut self) -> usize {
        self.last_input = None;
        mem::take(&mut self.fresh).len()
    }

    pub fn forget_stamps(&mut self) {
        self.files.values_mut().for_each(|file| file.stamp = None);
    }

    /// Leaves no part of a file that could not be written whole.
    pub fn discard_last_input(&mut self) {
        if let Some((path, _)) = self.last_input.take() {
            let _ids = self.user.for_files();
            let _ = anvil_jail::remove_beneath(self.directory.as_fd(), &path);
            self.files.remove(&path);
            self.fresh.remove(&path);
        }
    }

    /// Begins a file, or with no path continues the last one.
    pub fn write(&mut self, path: Option<&str>, content: &[u8]) -> Result<(), RunError> {
        let _ids = self.user.for_files();
        if let Some(path) = path {
            self.last_input = None;
            let path = RelativePath::new(path)?;
            if self.fresh.contains(&path) {
                return Err(BadInput::DuplicateInput(path).into());
            }
            // Whatever is in the way and cannot be removed makes the creation fail.
            let _ = anvil_jail::remove_beneath(self.directory.as_fd(), &path);
            self.files.remove(&path);
            match anvil_jail::create_beneath(self.directory.as_fd(), &path) {
                Err(error) if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotADirectory) => {
                    return Err(BadInput::FileAndDirectory(path).into());
                }
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    return Err(
                        BadInput::FileName { name: path.to_string(), problem: "is in a locked directory" }.into()
                    );
                }
                created => {
                    let file = created.or_else(|error| self.unless_full(Err(error)))?;
                    self.fresh.insert(path.clone());
                    self.last_input = Some((path, file));
                }
            }
        }
        let (path, file) = self.last_input.as_mut().ok_or(BadInput::OutOfOrder("the first file has no name"))?;
        self.files.entry(path.clone()).or_default().content.update(content);
        let written = file.write_all(content);
        self.unless_full(written)
    }

    /// Where the disk is only sampled, the last inputs may not have been counted yet.
    pub fn check_inputs(&self) -> Result<(), RunError> {
        if self.fresh.is_empty() {
            return Ok(());
        }
        self.disk.measure().step(STEP)?;
        self.unless_full(Ok(()))
    }

    fn unless_full<T>(&self, result: io::Result<T>) -> Result<T, RunError> {
        let disk = self.disk.sample().step(STEP)?;
        if disk.has_too_many_bytes {
            return Err(BadInput::InputsTooLarge(self.limits.disk_bytes).into());
        }
        if disk.has_too_many_files {
            return Err(BadInput::TooManyInputs(self.limits.file_count).into());
        }
        Ok(result.step(STEP)?)
    }
}
