//! Puts a run into the store as it happens, and its outputs also where the user wants them.

use std::{
    collections::{BTreeSet, HashSet},
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
};

use anvil_policy::{Fingerprint, RelativePath};
use anvil_protocol as v1;
use anvil_protocol::{Diff, mirrors::RunResult};
use anvil_sheets::MAX_FILE_BYTES;
use tempfile::TempDir;

use crate::{
    ClientError, Destination, Job, Store,
    outputs::Delivery,
    record::{Ending, Pair, Record, StoredDiffOptions, StoredFile},
    store::{CODE, Entry, ORIGINALS, OUTPUTS, RECORD, StoredRun},
};

/// Files that arrive in pieces, for one part of the store.
struct Arrivals {
    part: &'static str,
    /// A file is not kept beyond this size.
    most_bytes: u64,
    fingerprints: Vec<(RelativePath, Fingerprint)>,
    last: Option<File>,
    unkept: HashSet<String>,
    failure: Option<io::Error>,
}

impl Arrivals {
    fn new(part: &'static str, most_bytes: u64) -> Self {
        Self { part, most_bytes, fingerprints: Vec::new(), last: None, unkept: HashSet::new(), failure: None }
    }

    fn begin_file(&mut self, entry: &Entry, name: RelativePath) {
        let created = entry.create_file(self.part, Some(&name));
        self.fingerprints.push((name, Fingerprint::default()));
        match created {
            Ok(file) => self.last = Some(file),
            Err(cause) => self.discard_file(entry, Some(cause)),
        }
    }

    fn write(&mut self, entry: &Entry, content: &[u8]) {
        let Some((_, fingerprint)) = self.fingerprints.last_mut() else { return };
        fingerprint.update(content);
        let Some(file) = &mut self.last else { return };
        if fingerprint.size > self.most_bytes {
            self.discard_file(entry, None);
        } else if let Err(cause) = file.write_all(content) {
            self.discard_file(entry, Some(cause));
        }
    }

    fn discard_file(&mut self, entry: &Entry, cause: Option<io::Error>) {
        (self.last, self.failure) = (None, self.failure.take().or(cause));
        if let Some((name, _)) = self.fingerprints.last() {
            let _ = fs::remove_file(entry.file(self.part, name.as_str()));
            self.unkept.insert(name.to_string());
        }
    }

    fn files(&self) -> impl Iterator<Item = StoredFile> {
        self.fingerprints.iter().map(|(name, content)| StoredFile::new(name.as_str(), content.finish()))
    }
}

pub struct Recorder {
    entry: Entry,
    /// Without a store the run goes to a directory that does not outlast it.
    home: Result<Store, (ClientError, TempDir)>,
    /// One that cannot be stored is still where the user has it.
    originals: Arrivals,
    outputs: Arrivals,
    delivery: Option<Delivery>,
    /// A run that breaks off leaves nothing behind.
    removal: Removal,
}

struct Removal(Option<PathBuf>);

impl Drop for Removal {
    fn drop(&mut self) {
        self.0.iter().for_each(|path| drop(fs::remove_dir_all(path)));
    }
}

/// A run whose outputs are safe, and that has not been compared yet.
pub struct Recorded {
    run: StoredRun,
    /// Of a run that could not be kept.
    _removal: Removal,
    _scratch: Option<TempDir>,
}

impl Recorder {
    pub fn begin(run_id: &str, destination: &Destination) -> Result<Self, ClientError> {
        let name = RelativePath::new(run_id)?;
        let delivery = destination.begin(name.as_str());
        let create = |path: PathBuf| Entry::create(path.clone()).map_err(|cause| ClientError::Output { path, cause });
        let (entry, home) = match Store::open().and_then(|store| Ok((create(store.root.join(name.as_str()))?, store))) {
            Ok((entry, store)) => (entry, Ok(store)),
            Err(error) => match tempfile::tempdir().ok().or_else(|| tempfile::tempdir_in(destination.root()?).ok()) {
                Some(scratch) => (create(scratch.path().join(name.as_str()))?, Err((error, scratch))),
                None => return Err(error),
            },
        };
        let (originals, outputs) = (Arrivals::new(ORIGINALS, MAX_FILE_BYTES), Arrivals::new(OUTPUTS, u64::MAX));
        Ok(Self { removal: Removal(Some(entry.path.clone())), entry, home, originals, outputs, delivery })
    }

    pub fn add_original(&mut self, piece: &v1::File) -> Result<(), ClientError> {
        if !piece.path.is_empty() {
            self.originals.begin_file(&self.entry, RelativePath::new(&piece.path)?);
        }
        self.originals.write(&self.entry, &piece.content);
        Ok(())
    }

    pub fn add_output(&mut self, piece: &v1::File) -> Result<(), ClientError> {
        if !piece.path.is_empty() {
            let name = RelativePath::new(&piece.path)?;
            self.delivery.iter_mut().for_each(|delivery| delivery.begin_file(&name));
            self.outputs.begin_file(&self.entry, name);
        }
        self.delivery.iter_mut().for_each(|delivery| delivery.write(&piece.content));
        self.outputs.write(&self.entry, &piece.content);
        Ok(())
    }

    /// Writes the record, and says in `result` where each output is. Fails if one is nowhere.
    pub fn finish(
        mut self,
        job: &Job,
        result: &mut RunResult,
        unfinished: BTreeSet<String>,
    ) -> Result<Recorded, ClientError> {
        self.delivery.iter_mut().for_each(Delivery::close_file);
        self.note_places(result, &unfinished);
        let record = self.record(job, result, unfinished);
        let Self { entry, home, outputs, mut removal, .. } = self;
        let run = StoredRun { entry, record };
        let unwritable = |cause| ClientError::Output { path: run.entry.path.clone(), cause };
        let mut undelivered = run.record.outputs.iter().filter(|output| output.delivered_to.is_none());
        let (kept, _scratch) = match home {
            Ok(store) => (keep(&store, &run, &job.spec.code, result).map_err(unwritable), None),
            Err((error, scratch)) => (Err(error), Some(scratch)),
        };
        match kept {
            Ok(()) => removal.0 = None,
            Err(error) if undelivered.clone().next().is_some() => return Err(error),
            Err(error) => result.notices.push(format!("this run was not kept: {error}")),
        }
        match (undelivered.find(|output| outputs.unkept.contains(&output.name)), outputs.failure) {
            (Some(lost), Some(cause)) => Err(ClientError::Output { path: run.entry.file(OUTPUTS, &lost.name), cause }),
            _ => Ok(Recorded { run, _removal: removal, _scratch }),
        }
    }

    fn note_places(&self, result: &mut RunResult, unfinished: &BTreeSet<String>) {
        for artifact in &mut result.artifacts {
            let name = artifact.path.as_str();
            let stored = (!self.outputs.unkept.contains(name)).then(|| self.entry.file(OUTPUTS, name));
            let place = match self.delivery.as_ref().map(|delivery| delivery.place_of(name)) {
                Some(Ok(delivered)) => Some(delivered),
                Some(Err(why)) => {
                    result.notices.push(format!("{why}; the new file is saved elsewhere"));
                    stored
                }
                None => stored,
            };
            artifact.unfinished = unfinished.contains(name);
            artifact.saved_to = place.map(|place| place.display().to_string());
        }
    }

    fn record(&self, job: &Job, result: &RunResult, unfinished: BTreeSet<String>) -> Record {
        let with_origin = |file: StoredFile| StoredFile { origin: job.inputs.origin(&file.name), ..file };
        let with_delivery = |file: StoredFile| {
            let place = self.delivery.as_ref().and_then(|delivery| delivery.place_of(&file.name).ok());
            StoredFile { delivered_to: place.filter(|place| place.to_str().is_some()), ..file }
        };
        let output_directory = result.output_directory.clone();
        Record {
            format: Record::FORMAT,
            run_id: result.run_id.clone(),
            created: format!("{:.0}", jiff::Timestamp::now()),
            script_name: job.spec.script_name.clone(),
            args: job.spec.args.clone(),
            profile: job.spec.profile.clone(),
            inputs: self.originals.files().map(with_origin).collect(),
            outputs: self.outputs.files().map(with_delivery).collect(),
            diff_options: StoredDiffOptions { output_directory, requested: job.spec.diff.clone().unwrap_or_default() },
            pairs: None,
            origins: job.inputs.origins.clone(),
            unfinished,
            result: Ending { outcome: result.outcome, artifacts: Vec::new(), deleted: result.deleted.clone() },
        }
    }
}

impl Recorded {
    /// Adds the diffs to `result`.
    pub async fn compare(mut self, result: &mut RunResult) -> Result<(), ClientError> {
        let diffs = self.run.review(&Default::default()).await?;
        if !(self.run.record.inputs.is_empty() || self.run.record.outputs.is_empty()) {
            let pair = |diff: &Diff| Pair {
                input: diff.old.name.clone(),
                output: diff.new.name.clone(),
                paired_by: diff.paired_by.clone(),
            };
            self.run.record.pairs = Some(diffs.iter().map(pair).collect());
            // Without the pairs, the next command finds them again.
            let _ = self.run.record.save(&self.run.entry.path.join(RECORD), result);
        }
        result.diffs = diffs;
        Ok(())
    }
}

fn keep(store: &Store, StoredRun { entry, record }: &StoredRun, code: &str, result: &RunResult) -> io::Result<()> {
    // With no changes there is nothing to compare them with, or to undo.
    if record.outputs.is_empty() && record.result.deleted.is_empty() && !record.inputs.is_empty() {
        let _ = fs::remove_dir_all(entry.path.join(ORIGINALS));
    }
    entry.create_file(CODE, None)?.write_all(code.as_bytes())?;
    record.save(&entry.path.join(RECORD), result)?;
    // A store that is too large is no reason to lose this run.
    let _ = store.account_for(&entry.path);
    Ok(())
}
