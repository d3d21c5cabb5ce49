//! The format of `applied.json`, which records what `apply` and `undo` have done to the user's files.
//!
//! It is written before any of those files is touched, so that an apply that crashed can be finished or undone.

use std::{
    collections::HashSet,
    fs::{self, File, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anvil_policy::Fingerprint;
use serde::{Deserialize, Serialize};

use super::{
    StoredFile,
    json_file::{self, Durability},
};
use crate::ClientError;

const FORMAT: u32 = 2;

#[derive(Deserialize, Serialize)]
pub struct Journal {
    format: u32,
    pub files: Vec<FileChange>,
    /// The directories that `apply` created for new files, outermost first.
    #[serde(default)]
    pub directories: Vec<PathBuf>,
}

/// The replacement, creation or deletion of one of the user's files.
#[derive(Clone, Deserialize, Serialize)]
pub struct FileChange {
    pub target: PathBuf,
    /// The target's content before the change. `None` if the file is created.
    pub input: Option<StoredFile>,
    /// The target's content after the change. `None` if the file is deleted.
    pub output: Option<StoredFile>,
    /// The target's mode and owner, for `undo`. They are recorded only if the change loses them: when the file is
    /// deleted, or when it is displaced by a file that the script created.
    #[serde(rename = "rights", default, skip_serializing_if = "Option::is_none")]
    pub mode_and_owner: Option<ModeAndOwner>,
    #[serde(default)]
    pub state: ChangeState,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeState {
    /// The default, because format 1 had no states and listed only finished changes.
    #[default]
    Done,
    /// An apply or an undo is in progress, or was killed. Only the target's content shows whether the change was made.
    InDoubt,
    NotDone,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct ModeAndOwner {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
}

impl ModeAndOwner {
    pub fn of(file: &Metadata) -> Self {
        Self { mode: file.mode() & 0o7777, uid: file.uid(), gid: file.gid() }
    }

    /// `None` if there is no such file.
    pub fn of_path(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::of)
    }

    /// Keeps only the read and write bits.
    pub fn non_executable(self) -> Self {
        Self { mode: self.mode & 0o666, ..self }
    }
}

impl FileChange {
    pub fn new(target: PathBuf, input: Option<StoredFile>, output: Option<StoredFile>) -> Self {
        Self { target, input, output, mode_and_owner: None, state: ChangeState::NotDone }
    }

    /// The file's name in the jail.
    pub fn name(&self) -> &str {
        self.output.as_ref().or(self.input.as_ref()).map_or("", |file| &file.name)
    }

    pub fn is_done(&self) -> bool {
        self.state == ChangeState::Done
    }

    /// Decides from the target's content whether the change was made.
    fn resolve_doubt(&mut self) {
        let current_hash = File::open(&self.target).and_then(Fingerprint::of).map(|content| content.sha256()).ok();
        let is_as_before = current_hash.as_ref() == self.input.as_ref().map(|input| &input.sha256);
        self.state = if is_as_before { ChangeState::NotDone } else { ChangeState::Done };
    }
}

impl Journal {
    /// Reads the journal, and resolves every change that is in doubt. A missing file gives an empty journal.
    pub fn load(path: &Path) -> Result<Self, ClientError> {
        let mut journal = match json_file::load(path, FORMAT, |journal: &Self| journal.format) {
            Err(ClientError::Stored { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => {
                Self { format: FORMAT, files: Vec::new(), directories: Vec::new() }
            }
            loaded => Self { format: FORMAT, ..loaded? },
        };
        journal
            .files
            .iter_mut()
            .filter(|change| change.state == ChangeState::InDoubt)
            .for_each(FileChange::resolve_doubt);
        Ok(journal)
    }

    /// Sets the state of the entries that have the same targets as `changes`.
    pub fn mark(&mut self, changes: &[FileChange], state: ChangeState) {
        let targets: HashSet<_> = changes.iter().map(|change| &change.target).collect();
        for entry in self.files.iter_mut().filter(|entry| targets.contains(&entry.target)) {
            entry.state = state;
        }
    }

    /// Writes the journal, or removes its file if there is nothing to undo.
    pub fn save(&self, path: &Path) -> Result<(), ClientError> {
        let is_needed = self.files.iter().any(|change| change.state != ChangeState::NotDone);
        let saved = if is_needed {
            json_file::save(path, self, Durability::Synced)
        } else if path.exists() {
            fs::remove_file(path)
        } else {
            Ok(())
        };
        saved.map_err(|cause| ClientError::Output { path: path.to_owned(), cause })
    }

    /// The changes that are in effect.
    pub fn done(&self) -> impl DoubleEndedIterator<Item = &FileChange> {
        self.files.iter().filter(|change| change.is_done())
    }

    /// Whether an apply or an undo got only part of the way.
    pub fn is_partial(&self) -> bool {
        self.done().next().is_some() && !self.files.iter().all(FileChange::is_done)
    }
}
