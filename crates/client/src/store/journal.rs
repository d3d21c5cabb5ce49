//! What has been done to the user's files. It is written before any is touched, so that a crash can be undone.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anvil_policy::Fingerprint;
use serde::{Deserialize, Serialize};

use crate::{
    ClientError,
    record::{self, StoredFile},
    target::Rights,
};

const FORMAT: u32 = 2;

#[derive(Deserialize, Serialize)]
pub struct Journal {
    format: u32,
    pub files: Vec<FileChange>,
    /// Those that were made for new files, the outermost first.
    #[serde(default)]
    pub directories: Vec<PathBuf>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct FileChange {
    pub target: PathBuf,
    /// What the target holds before. `None` if it is created.
    pub input: Option<StoredFile>,
    /// What it holds after. `None` if it is deleted.
    pub output: Option<StoredFile>,
    /// For undo, where the change does not keep them: in a deletion, and where a new file takes an old one's place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rights: Option<Rights>,
    #[serde(default)]
    pub state: State,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Format 1 knew no other.
    #[default]
    Done,
    /// An apply or an undo is at work, or was killed. Only the file can tell.
    InDoubt,
    NotDone,
}

impl FileChange {
    pub fn new(target: PathBuf, input: Option<StoredFile>, output: Option<StoredFile>) -> Self {
        Self { target, input, output, rights: None, state: State::NotDone }
    }

    /// In the jail.
    pub fn name(&self) -> &str {
        self.output.as_ref().or(self.input.as_ref()).map_or("", |file| &file.name)
    }

    pub fn is_done(&self) -> bool {
        self.state == State::Done
    }

    fn settle(&mut self) {
        let now = File::open(&self.target).and_then(Fingerprint::of).map(|content| content.sha256()).ok();
        let is_as_before = now.as_ref() == self.input.as_ref().map(|input| &input.sha256);
        self.state = if is_as_before { State::NotDone } else { State::Done };
    }
}

impl Journal {
    /// Nothing in what it gives is in doubt.
    pub fn load(path: &Path) -> Result<Self, ClientError> {
        let mut journal = match record::load(path, FORMAT, |journal: &Self| journal.format) {
            Err(ClientError::Stored { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => {
                Self { format: FORMAT, files: Vec::new(), directories: Vec::new() }
            }
            loaded => Self { format: FORMAT, ..loaded? },
        };
        journal.files.iter_mut().filter(|change| change.state == State::InDoubt).for_each(FileChange::settle);
        Ok(journal)
    }

    pub fn mark(&mut self, changes: &[FileChange], state: State) {
        let targets: HashSet<_> = changes.iter().map(|change| &change.target).collect();
        self.files.iter_mut().filter(|own| targets.contains(&own.target)).for_each(|own| own.state = state);
    }

    /// With nothing to undo, there is no file.
    pub fn save(&self, path: &Path) -> Result<(), ClientError> {
        let is_needed = self.files.iter().any(|change| change.state != State::NotDone);
        let saved = match is_needed {
            true => record::save(path, self, true),
            false if path.exists() => fs::remove_file(path),
            false => Ok(()),
        };
        saved.map_err(|cause| ClientError::Output { path: path.to_owned(), cause })
    }

    pub fn done(&self) -> impl DoubleEndedIterator<Item = &FileChange> {
        self.files.iter().filter(|change| change.is_done())
    }

    /// Whether an apply or an undo got only part of the way.
    pub fn is_partial(&self) -> bool {
        self.done().next().is_some() && !self.files.iter().all(FileChange::is_done)
    }
}
