//! One stored run, and access to its files. A file's hash is checked each time that it is opened.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anvil_inspector::FileSource;
use anvil_policy::BadInput;
use anvil_protocol::DiffFile;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Journal, StoredFile,
    directory::{APPLIED, CODE, DISPLACED, MERGED, ORIGINALS, OUTPUTS, RECORD, RunDirectory, open_verified},
    json_file,
    record::RunRecord,
};
use crate::ClientError;

/// A run in the store. It is not evicted while this value exists.
pub struct StoredRun {
    pub directory: RunDirectory,
    pub record: RunRecord,
    /// Into `record.outputs`, by name. A run may have many thousands, and its review looks up each.
    output_indexes: HashMap<String, usize>,
}

impl StoredRun {
    pub(super) fn new(directory: RunDirectory, record: RunRecord) -> Self {
        let output_indexes = record.outputs.iter().map(|file| file.name.clone()).zip(0..).collect();
        Self { directory, record, output_indexes }
    }

    pub(super) fn open(path: PathBuf) -> Result<Self, ClientError> {
        let directory = RunDirectory::open(path.clone()).map_err(|cause| ClientError::Stored { path, cause })?;
        let record = RunRecord::load(&directory.path.join(RECORD))?;
        Ok(Self::new(directory, record))
    }

    pub fn code_path(&self) -> PathBuf {
        self.directory.path.join(CODE)
    }

    pub fn code(&self) -> Result<String, ClientError> {
        let path = self.code_path();
        fs::read_to_string(&path).map_err(|cause| ClientError::Stored { path, cause })
    }

    /// The run's result as `--json` printed it, except that `diffs` is empty.
    pub fn result_json(&self) -> Result<Value, ClientError> {
        #[derive(Deserialize)]
        struct OnlyResult {
            result: Value,
        }
        let path = self.directory.path.join(RECORD);
        json_file::read(&path).map(|OnlyResult { result }| result).map_err(|cause| ClientError::Stored { path, cause })
    }

    /// The run's entry in `anvil runs --json`.
    pub fn summary(&self) -> Result<Value, ClientError> {
        let record = &self.record;
        let [inputs, outputs] =
            [&record.inputs, &record.outputs].map(|files| Vec::from_iter(files.iter().map(|file| &file.name)));
        let journal = self.journal()?;
        let applied = Vec::from_iter(journal.done().map(|change| &change.target));
        Ok(json!({
            "run_id": record.run_id, "created": record.created, "script_name": record.script_name,
            "outcome": record.result.outcome, "inputs": inputs, "outputs": outputs, "applied": applied,
            "partly_applied": journal.is_partial(),
            "request": self.turns().unwrap_or_default().pop().map(|turn| turn.request),
        }))
    }

    pub fn outputs_directory(&self) -> PathBuf {
        self.directory.path.join(OUTPUTS)
    }

    /// The name in the jail of the user's file at `path`, if that was an input.
    pub fn input_name_of(&self, path: &Path) -> Option<String> {
        let origin = Some(path.canonicalize().ok()?);
        self.record.inputs.iter().find(|input| input.origin == origin).map(|input| input.name.clone())
    }

    /// What `apply` and `undo` have done with this run.
    pub fn journal(&self) -> Result<Journal, ClientError> {
        Journal::load(&self.directory.path.join(APPLIED))
    }

    pub(crate) fn save_journal(&self, journal: &Journal) -> Result<(), ClientError> {
        journal.save(&self.directory.path.join(APPLIED))
    }

    pub(super) fn input(&self, name: &str) -> Result<&StoredFile, BadInput> {
        self.record.inputs.iter().find(|file| file.name == name).ok_or_else(|| BadInput::NoSuchInput(name.to_owned()))
    }

    pub fn output(&self, name: &str) -> Result<&StoredFile, BadInput> {
        let output = self.output_indexes.get(name).and_then(|index| self.record.outputs.get(*index));
        output.ok_or_else(|| BadInput::NoSuchOutput(name.to_owned()))
    }

    /// Opens an output, provided that it still has the bytes that the run wrote.
    pub fn open_output(&self, name: &str) -> Result<File, ClientError> {
        let path = self.directory.path_in(OUTPUTS, name);
        self.open_stored_output(self.output(name)?).map_err(|cause| ClientError::Stored { path, cause })
    }

    pub fn read_output(&self, name: &str) -> Result<Vec<u8>, ClientError> {
        let mut content = Vec::new();
        let read = self.open_output(name)?.read_to_end(&mut content);
        read.map(|_| content)
            .map_err(|cause| ClientError::Stored { path: self.directory.path_in(OUTPUTS, name), cause })
    }

    /// Opens the new file of one of this run's diffs: an output, or that output merged into its original.
    pub fn open_reviewed(&self, file: &DiffFile) -> Result<File, ClientError> {
        let path = self.directory.path_in(OUTPUTS, &file.name);
        self.open_stored_output(&StoredFile::of(file)).map_err(|cause| ClientError::Stored { path, cause })
    }

    /// Opens an output, or a merged file, which has the name of its output and another hash.
    pub(crate) fn open_stored_output(&self, output: &StoredFile) -> io::Result<File> {
        let merged = self.directory.path_in(MERGED, &output.sha256);
        if merged.exists() && !self.has_output(&output.name, &output.sha256) {
            return open_verified(&merged, &output.sha256);
        }
        let stored = self.directory.path_in(OUTPUTS, &output.name);
        open_with_fallback(&stored, output.delivered_to.as_deref(), &output.sha256)
    }

    /// Whether the script wrote exactly this file. A merge may give the same bytes, which are then not stored twice.
    pub(super) fn has_output(&self, name: &str, sha256: &str) -> bool {
        self.output(name).is_ok_and(|output| output.sha256 == sha256)
    }

    /// Opens an input as the run was given it, or a file that `apply` displaced.
    pub(crate) fn open_original(&self, original: &StoredFile) -> io::Result<File> {
        open_with_fallback(&self.original_path(original), original.origin.as_deref(), &original.sha256)
    }

    pub(crate) fn original_path(&self, original: &StoredFile) -> PathBuf {
        if original.origin.is_some() || self.input(&original.name).is_ok() {
            self.directory.path_in(ORIGINALS, &original.name)
        } else {
            self.directory.path_in(DISPLACED, &original.sha256)
        }
    }

    pub(super) fn input_source<'a>(&'a self, input: &'a StoredFile) -> FileSource<'a> {
        input.source(|| self.open_original(input))
    }

    pub(super) fn output_source<'a>(&'a self, output: &'a StoredFile) -> FileSource<'a> {
        output.source(|| self.open_stored_output(output))
    }
}

/// Opens the stored copy of a file. If the store has none, the user's own copy will do, as long as its hash matches.
fn open_with_fallback(stored: &Path, users_copy: Option<&Path>, sha256: &str) -> io::Result<File> {
    match (open_verified(stored, sha256), users_copy) {
        (Err(error), Some(users_copy)) if !stored.exists() => open_verified(users_copy, sha256).map_err(|_| error),
        (opened, _) => opened,
    }
}
