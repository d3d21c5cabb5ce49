//! Fills a jail's working directory with the caller's inputs.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, ErrorKind, Write},
    os::fd::{AsFd, OwnedFd},
};

use sha2::{Digest, Sha256};

use super::RunError;
use crate::{
    jail::{Jail, JailUser, Step, StepError},
    policy::{BadInput, Limits, RelativePath},
};

const STEP: &str = "copy the inputs into the jail";

/// The state of a jail's file system, which has one page and one file more than its limits allow.
pub struct Disk {
    pub used_bytes: u64,
    pub has_too_many_bytes: bool,
    pub has_too_many_files: bool,
}

impl Disk {
    pub fn measure(directory: &OwnedFd) -> io::Result<Self> {
        let disk = rustix::fs::fstatvfs(directory)?;
        Ok(Self {
            used_bytes: (disk.f_blocks - disk.f_bfree) * disk.f_frsize,
            has_too_many_bytes: disk.f_bfree == 0,
            has_too_many_files: disk.f_ffree == 0,
        })
    }
}

/// A file's content, for telling whether it changed. Times would miss a write through `mmap`.
#[derive(Clone, Default)]
pub struct Fingerprint {
    pub size: u64,
    hasher: Sha256,
}

impl Fingerprint {
    pub fn update(&mut self, bytes: &[u8]) {
        self.size += bytes.len() as u64;
        self.hasher.update(bytes);
    }

    pub fn sha256(&self) -> String {
        hex::encode(self.hasher.clone().finalize())
    }
}

pub struct Workspace {
    pub user: JailUser,
    pub directory: OwnedFd,
    pub limits: Limits,
    pub inputs: BTreeMap<RelativePath, Fingerprint>,
    last_input: Option<(RelativePath, File)>,
}

impl Workspace {
    pub fn new(jail: &Jail, limits: Limits) -> Result<Self, StepError> {
        let directory = jail.work.try_clone().step(STEP)?;
        Ok(Self { user: jail.user, directory, limits, inputs: BTreeMap::new(), last_input: None })
    }

    /// Begins a file, or with no path continues the last one.
    pub fn write(&mut self, path: Option<RelativePath>, content: &[u8]) -> Result<(), RunError> {
        let _ids = self.user.for_files();
        if let Some(path) = path {
            if self.inputs.insert(path.clone(), Fingerprint::default()).is_some() {
                return Err(BadInput::DuplicateInput(path).into());
            }
            match path.create_in(self.directory.as_fd()) {
                Err(error) if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotADirectory) => {
                    return Err(BadInput::FileAndDirectory(path).into());
                }
                created => self.last_input = Some((path, self.unless_full(created)?)),
            }
        }
        let (path, file) = self.last_input.as_mut().ok_or(BadInput::OutOfOrder("the first file has no name"))?;
        self.inputs.entry(path.clone()).or_default().update(content);
        let written = file.write_all(content);
        self.unless_full(written)
    }

    fn unless_full<T>(&self, result: io::Result<T>) -> Result<T, RunError> {
        let disk = Disk::measure(&self.directory).step(STEP)?;
        if disk.has_too_many_bytes {
            return Err(BadInput::InputsTooLarge(self.limits.disk_bytes).into());
        }
        if disk.has_too_many_files {
            return Err(BadInput::TooManyInputs(self.limits.file_count).into());
        }
        Ok(result.step(STEP)?)
    }
}
