//! Writes a run into the store as it happens, and its outputs also to the user's destination.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
};

use anvil_inspector::Comparison;
use anvil_policy::{Fingerprint, RelativePath};
use anvil_protocol::{self as v1, RunRequest};
use anvil_sheets::MAX_FILE_BYTES;
use bytes::Bytes;
use tempfile::TempDir;

use super::{
    Destination, Draft, Store, StoredFile, StoredRun,
    delivery::Delivery,
    directory::{CODE, ORIGINALS, OUTPUTS, RECORD, RunDirectory},
    record::{ResultSummary, RunRecord, StoredDiffOptions},
};
use crate::{ClientError, Inputs, RunReport};

/// Takes a run's inputs and outputs piece by piece. Dropping it before `finish` leaves nothing in the store.
pub struct Recorder {
    directory: RunDirectory,
    location: Location,
    /// Failing to store an original is no error, since the user still has that file.
    originals: IncomingFiles,
    outputs: IncomingFiles,
    delivery: Option<Delivery>,
    cleanup: RemoveOnDrop,
}

enum Location {
    Store(Store),
    /// The store is unusable. The run goes to a temporary directory, so that it can still be compared.
    Temporary {
        directory: TempDir,
        store_error: ClientError,
    },
}

/// A run whose outputs have been saved, but not yet compared with its inputs.
pub struct RecordedRun {
    run: StoredRun,
    /// These two remove a run that could not be stored, once it has been compared.
    _cleanup: RemoveOnDrop,
    _temporary: Option<TempDir>,
}

impl Recorder {
    pub fn begin(run_id: &str, destination: &Destination) -> Result<Self, ClientError> {
        let run_id = RelativePath::new(run_id)?;
        let delivery = destination.begin(run_id.as_str());
        let (directory, location) = create_directory(run_id.as_str(), destination)?;
        Ok(Self {
            cleanup: RemoveOnDrop(Some(directory.path.clone())),
            directory,
            location,
            originals: IncomingFiles::new(ORIGINALS, MAX_FILE_BYTES),
            outputs: IncomingFiles::new(OUTPUTS, u64::MAX),
            delivery,
        })
    }

    pub fn add_original(&mut self, piece: &v1::File) -> Result<(), ClientError> {
        if !piece.path.is_empty() {
            self.originals.begin_file(&self.directory, RelativePath::new(&piece.path)?);
        }
        self.originals.write(&self.directory, &piece.content);
        Ok(())
    }

    pub fn add_output(&mut self, piece: &v1::File) -> Result<(), ClientError> {
        if !piece.path.is_empty() {
            let name = RelativePath::new(&piece.path)?;
            if let Some(delivery) = &mut self.delivery {
                delivery.begin_file(&name);
            }
            self.outputs.begin_file(&self.directory, name);
        }
        if let Some(delivery) = &mut self.delivery {
            delivery.write(&piece.content);
        }
        self.outputs.write(&self.directory, &piece.content);
        Ok(())
    }

    /// Writes the record, and notes in `report` where each output is. Fails if an output could be saved neither in
    /// the store nor at the destination.
    pub fn finish(
        mut self,
        request: &RunRequest,
        inputs: &Inputs,
        report: &mut RunReport,
    ) -> Result<RecordedRun, ClientError> {
        if let Some(delivery) = &mut self.delivery {
            delivery.close_file();
        }
        self.report_saved_paths(report);
        let record = self.build_record(request, inputs, report);
        let Self { directory, location, outputs, mut cleanup, .. } = self;
        let run = StoredRun::new(directory, record);
        let (saved, temporary) = match location {
            Location::Store(store) => {
                remove_needless_originals(&run);
                // A request has code or a command, and never both.
                let command = shlex::try_join(request.command.iter().map(String::as_str)).unwrap_or_default();
                let saved = save_run(&store, &run, &[request.code.as_str(), &command].concat(), report);
                (saved.map_err(|cause| ClientError::Output { path: run.directory.path.clone(), cause }), None)
            }
            Location::Temporary { directory, store_error } => (Err(store_error), Some(directory)),
        };
        let undelivered: Vec<_> = run.record.outputs.iter().filter(|output| output.delivered_to.is_none()).collect();
        match saved {
            Ok(()) => cleanup.cancel(),
            Err(error) if undelivered.is_empty() => {
                report.result.notices.push(format!("this run was not kept: {error}"))
            }
            Err(error) => return Err(error),
        }
        if let Some(lost) = undelivered.iter().find(|output| outputs.discarded.contains(&output.name))
            && let Some(cause) = outputs.first_error
        {
            return Err(ClientError::Output { path: run.directory.path_in(OUTPUTS, &lost.name), cause });
        }
        Ok(RecordedRun { run, _cleanup: cleanup, _temporary: temporary })
    }

    /// Like `finish` and then `compare`, but writes no record. Fails unless every output is in the store.
    pub async fn into_draft(
        self,
        request: &RunRequest,
        inputs: &Inputs,
        mut report: RunReport,
        resave: impl AsyncFn(Vec<u8>, &str) -> Option<Bytes>,
    ) -> Result<Draft, ClientError> {
        self.report_saved_paths(&mut report);
        let record = self.build_record(request, inputs, &report);
        let Self { directory, location, outputs, cleanup, .. } = self;
        match (location, outputs.first_error) {
            (Location::Temporary { store_error, .. }, _) => Err(store_error),
            (_, Some(cause)) => Err(ClientError::Output { path: directory.path.join(OUTPUTS), cause }),
            _ => Draft::compare(StoredRun::new(directory, record), report, cleanup, resave).await,
        }
    }

    fn report_saved_paths(&self, report: &mut RunReport) {
        for artifact in &report.result.artifacts {
            let name = &artifact.path;
            let stored = (!self.outputs.discarded.contains(name)).then(|| self.directory.path_in(OUTPUTS, name));
            let path = match self.delivery.as_ref().map(|delivery| delivery.path_of(name)) {
                Some(Ok(delivered)) => Some(delivered),
                Some(Err(reason)) => {
                    report.result.notices.push(format!("{reason}; the new file is saved elsewhere"));
                    stored
                }
                None => stored,
            };
            if let Some(path) = path {
                report.saved_to.insert(name.clone(), path.display().to_string());
            }
        }
    }

    fn build_record(&self, request: &RunRequest, inputs: &Inputs, report: &RunReport) -> RunRecord {
        let result = &report.result;
        let with_origin = |file: StoredFile| StoredFile { origin: inputs.origin(&file.name), ..file };
        let with_delivery = |file: StoredFile| {
            let path = self.delivery.as_ref().and_then(|delivery| delivery.path_of(&file.name).ok());
            StoredFile { delivered_to: path.filter(|path| path.to_str().is_some()), ..file }
        };
        RunRecord {
            format: RunRecord::FORMAT,
            run_id: result.run_id.clone(),
            created: format!("{:.0}", jiff::Timestamp::now()),
            script_name: request.script_name.clone(),
            args: request.args.clone(),
            profile: request.profile.clone(),
            inputs: self.originals.files().map(with_origin).collect(),
            outputs: self.outputs.files().map(with_delivery).collect(),
            diff_options: StoredDiffOptions {
                requested: request.diff.clone().unwrap_or_default(),
                output_directory: result.output_directory.clone(),
            },
            pairs: None,
            origins: inputs.origins.clone(),
            unfinished: report.unfinished.clone(),
            result: ResultSummary { outcome: result.outcome(), artifacts: Vec::new(), deleted: result.deleted.clone() },
        }
    }
}

impl RecordedRun {
    /// Merges and compares the outputs with the inputs, which stores the diffs, and adds those to `report`. `resave` is
    /// given a workbook and the run's output directory, and saves the workbook again with openpyxl.
    pub async fn compare(
        mut self,
        report: &mut RunReport,
        resave: impl AsyncFn(Vec<u8>, &str) -> Option<Bytes>,
    ) -> Result<(), ClientError> {
        let Comparison { diffs, splits, .. } = self.run.first_comparison(resave).await?;
        if self.run.record.has_files_to_compare() {
            // If this fails, a later command can pair the files again.
            let _ = self.run.record.save(&self.run.directory.path.join(RECORD), report);
        }
        (report.result.diffs, report.result.splits) = (diffs, splits);
        Ok(())
    }
}

/// Creates the run's directory in the store, or in a temporary directory if that fails.
fn create_directory(run_id: &str, destination: &Destination) -> Result<(RunDirectory, Location), ClientError> {
    let create =
        |path: PathBuf| RunDirectory::create(path.clone()).map_err(|cause| ClientError::Output { path, cause });
    let in_store = Store::open().and_then(|store| Ok((create(store.root.join(run_id))?, Location::Store(store))));
    let Err(store_error) = in_store else { return in_store };
    match tempfile::tempdir().ok().or_else(|| tempfile::tempdir_in(destination.root()?).ok()) {
        Some(directory) => Ok((create(directory.path().join(run_id))?, Location::Temporary { directory, store_error })),
        None => Err(store_error),
    }
}

/// The originals serve only for diffs and for undo, and a run that changed nothing has neither.
fn remove_needless_originals(StoredRun { directory, record, .. }: &StoredRun) {
    if !record.has_changed_files() && !record.inputs.is_empty() {
        let _ = fs::remove_dir_all(directory.path.join(ORIGINALS));
    }
}

pub(super) fn save_run(store: &Store, run: &StoredRun, code: &str, report: &RunReport) -> io::Result<()> {
    let StoredRun { directory, record, .. } = run;
    directory.create_file(CODE)?.write_all(code.as_bytes())?;
    record.save(&directory.path.join(RECORD), report)?;
    // A failure to count or evict is no reason to lose this run.
    let _ = store.add_usage_of(&directory.path);
    Ok(())
}

/// Files that arrive in pieces, for one subdirectory of a run. Every file is hashed, even one that is not stored.
struct IncomingFiles {
    subdirectory: &'static str,
    /// A larger file is discarded.
    max_file_bytes: u64,
    fingerprints: Vec<(RelativePath, Fingerprint)>,
    /// The file that is being written. `None` if it has been discarded.
    current: Option<File>,
    /// The names of the files that were too large, or could not be written.
    discarded: HashSet<String>,
    first_error: Option<io::Error>,
}

impl IncomingFiles {
    fn new(subdirectory: &'static str, max_file_bytes: u64) -> Self {
        Self {
            subdirectory,
            max_file_bytes,
            fingerprints: Vec::new(),
            current: None,
            discarded: HashSet::new(),
            first_error: None,
        }
    }

    fn begin_file(&mut self, directory: &RunDirectory, name: RelativePath) {
        let created = directory.create_file_in(self.subdirectory, &name);
        self.fingerprints.push((name, Fingerprint::default()));
        match created {
            Ok(file) => self.current = Some(file),
            Err(error) => self.discard_current(directory, Some(error)),
        }
    }

    fn write(&mut self, directory: &RunDirectory, content: &[u8]) {
        let Some((_, fingerprint)) = self.fingerprints.last_mut() else { return };
        fingerprint.update(content);
        let Some(file) = &mut self.current else { return };
        if fingerprint.size > self.max_file_bytes {
            self.discard_current(directory, None);
        } else if let Err(error) = file.write_all(content) {
            self.discard_current(directory, Some(error));
        }
    }

    fn discard_current(&mut self, directory: &RunDirectory, error: Option<io::Error>) {
        self.current = None;
        self.first_error = self.first_error.take().or(error);
        if let Some((name, _)) = self.fingerprints.last() {
            let _ = fs::remove_file(directory.path_in(self.subdirectory, name.as_str()));
            self.discarded.insert(name.to_string());
        }
    }

    fn files(&self) -> impl Iterator<Item = StoredFile> {
        self.fingerprints.iter().map(|(name, content)| StoredFile::new(name.as_str(), content.finish()))
    }
}

/// Removes a directory when it is dropped, unless that has been cancelled.
pub(super) struct RemoveOnDrop(Option<PathBuf>);

impl RemoveOnDrop {
    pub fn cancel(&mut self) {
        self.0 = None;
    }
}

impl Drop for RemoveOnDrop {
    fn drop(&mut self) {
        if let Some(path) = &self.0 {
            let _ = fs::remove_dir_all(path);
        }
    }
}
