//! Puts a run into the store as it happens.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
};

use tempfile::TempDir;

use super::{
    ClientError, Job, Store,
    record::{self, Pair, Record, StoredFile},
    store::{CODE, Entry, ORIGINALS, OUTPUTS, RECORD, StoredRun},
};
use crate::{
    api::v1,
    diff::MAX_FILE_BYTES,
    policy::{Fingerprint, RelativePath, RunResult},
};

/// Files that arrive in pieces.
#[derive(Default)]
struct Arrivals {
    fingerprints: Vec<(RelativePath, Fingerprint)>,
    last: Option<File>,
}

impl Arrivals {
    /// A file is not kept beyond `most_bytes`.
    fn add(&mut self, entry: &Entry, part: &str, piece: &v1::File, most_bytes: u64) -> io::Result<()> {
        if !piece.path.is_empty() {
            let name = RelativePath::new(&piece.path).map_err(io::Error::other)?;
            self.last = None;
            self.fingerprints.push((name.clone(), Fingerprint::default()));
            self.last = Some(entry.create_file(part, Some(&name))?);
        }
        let (name, fingerprint) = self.fingerprints.last_mut().ok_or(io::ErrorKind::InvalidData)?;
        fingerprint.update(&piece.content);
        if fingerprint.size > most_bytes && self.last.take().is_some() {
            fs::remove_file(entry.file(part, name.as_str()))?;
        }
        self.last.as_mut().map_or(Ok(()), |file| file.write_all(&piece.content))
    }

    fn files(&self) -> impl Iterator<Item = StoredFile> {
        let stored = |(name, content): &(RelativePath, Fingerprint)| StoredFile {
            name: name.to_string(),
            size: content.size,
            sha256: content.sha256(),
            origin: None,
        };
        self.fingerprints.iter().map(stored)
    }
}

pub struct Recorder {
    entry: Entry,
    /// Without a store the run goes to a directory that does not outlast it.
    home: Result<Store, (ClientError, TempDir)>,
    originals: Arrivals,
    outputs: Arrivals,
    /// A run that breaks off leaves nothing behind.
    unfinished: Unfinished,
}

struct Unfinished(Option<std::path::PathBuf>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.0.iter().for_each(|path| drop(fs::remove_dir_all(path)));
    }
}

impl Recorder {
    pub fn begin(run_id: &str) -> Result<Self, ClientError> {
        let name = RelativePath::new(run_id)?;
        let create =
            |path: std::path::PathBuf| Entry::create(path.clone()).map_err(|cause| ClientError::Output { path, cause });
        let (entry, home) = match Store::open().and_then(|store| Ok((create(store.root.join(name.as_str()))?, store))) {
            Ok((entry, store)) => (entry, Ok(store)),
            Err(error) => match tempfile::tempdir() {
                Ok(scratch) => (create(scratch.path().join(name.as_str()))?, Err((error, scratch))),
                Err(_) => return Err(error),
            },
        };
        let (unfinished, (originals, outputs)) = (Unfinished(Some(entry.path.clone())), Default::default());
        Ok(Self { entry, home, originals, outputs, unfinished })
    }

    pub fn add_original(&mut self, piece: &v1::File) -> Result<(), ClientError> {
        self.originals.add(&self.entry, ORIGINALS, piece, MAX_FILE_BYTES).map_err(|cause| self.unwritable(cause))
    }

    pub fn add_output(&mut self, piece: &v1::File) -> Result<(), ClientError> {
        self.outputs.add(&self.entry, OUTPUTS, piece, u64::MAX).map_err(|cause| self.unwritable(cause))
    }

    fn unwritable(&self, cause: io::Error) -> ClientError {
        ClientError::Output { path: self.entry.path.clone(), cause }
    }

    /// Hands the outputs over, adds the diffs to `result`, and writes the record.
    pub async fn finish(self, job: &Job, result: &mut RunResult) -> Result<(), ClientError> {
        let Self { entry, home, originals, outputs, mut unfinished } = self;
        let is_all_delivered = job.destination.deliver(&entry, result);
        let with_origin = |file: StoredFile| StoredFile { origin: job.inputs.origin(&file.name), ..file };
        let record = Record {
            run_id: result.run_id.clone(),
            created: format!("{:.0}", jiff::Timestamp::now()),
            script_name: job.spec.script_name.clone(),
            args: job.spec.args.clone(),
            profile: job.spec.profile.clone(),
            inputs: originals.files().map(with_origin).collect(),
            outputs: outputs.files().collect(),
            diff_options: job.spec.diff.clone().unwrap_or_default(),
            pairs: None,
            result: serde_json::to_value(&*result).unwrap_or_default(),
        };
        let mut run = StoredRun { entry, record };
        if job.spec.diff.is_some() {
            result.diffs = run.review(&BTreeMap::new()).await?;
            let pair = |diff: &crate::policy::Diff| Pair {
                input: diff.old.name.clone(),
                output: diff.new.name.clone(),
                paired_by: diff.paired_by.clone(),
            };
            run.record.pairs = Some(result.diffs.iter().map(pair).collect());
        }
        let kept = home.map_err(|(error, _scratch)| error).and_then(|store| {
            let path = run.entry.path.clone();
            keep(&store, &run, &job.spec.code).map_err(|cause| ClientError::Output { path, cause })
        });
        match kept {
            Ok(()) => unfinished.0 = None,
            Err(error) if is_all_delivered => result.notices.push(format!("this run was not kept: {error}")),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

fn keep(store: &Store, StoredRun { entry, record }: &StoredRun, code: &str) -> io::Result<()> {
    // With no outputs there is nothing to compare them with, or to undo.
    if record.outputs.is_empty() && !record.inputs.is_empty() {
        fs::remove_dir_all(entry.path.join(ORIGINALS))?;
    }
    entry.create_file(CODE, None)?.write_all(code.as_bytes())?;
    record::save(&entry.path.join(RECORD), record, false)?;
    // A store that is too large is no reason to lose this run.
    let _ = store.account_for(&entry.path);
    Ok(())
}
