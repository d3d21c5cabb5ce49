//! Writes the caller's inputs into a jail's working directory, and remembers which files the caller has.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, ErrorKind, Write},
    mem,
    sync::Arc,
};

use anvil_inspector::FileSource;
use anvil_jail::{ChangeStamp, Disk, Jail, STAMP_SETTLING_TIME, Step, StepError, WorkDir};
use anvil_policy::{BadInput, Fingerprint, Limits, RelativePath};
use anvil_protocol::Artifact;

use crate::error::RunError;

const STEP: &str = "copy the inputs into the jail";
/// Reading a smaller file again is quicker than waiting for its stamp to settle.
const LARGE_INPUT_BYTES: u64 = 16 << 20;

/// A file as the caller last sent or received it.
#[derive(Clone, Default)]
pub struct KnownFile {
    pub content: Fingerprint,
    /// While a file still has this stamp, it is unchanged and need not be read.
    pub stamp: Option<ChangeStamp>,
}

pub struct Workspace {
    pub(super) work_dir: Arc<WorkDir>,
    pub(super) disk: Arc<Disk>,
    pub(super) limits: Limits,
    pub(super) files: BTreeMap<RelativePath, KnownFile>,
    /// The inputs since the last step. A path may appear only once in a batch.
    batch: BTreeSet<RelativePath>,
    /// The input that more pieces may come for.
    last_input: Option<(RelativePath, File)>,
}

impl Workspace {
    pub fn new(jail: &Jail, limits: Limits) -> Self {
        Self::empty(jail.work_dir.clone(), jail.disk.clone(), limits)
    }

    fn empty(work_dir: Arc<WorkDir>, disk: Arc<Disk>, limits: Limits) -> Self {
        Self { work_dir, disk, limits, files: BTreeMap::new(), batch: BTreeSet::new(), last_input: None }
    }

    /// Moves the contents out, for another thread to use and hand back.
    pub(super) fn take(&mut self) -> Self {
        mem::replace(self, Self::empty(self.work_dir.clone(), self.disk.clone(), self.limits))
    }

    pub fn paths(&self) -> impl Iterator<Item = &RelativePath> {
        self.files.keys()
    }

    pub fn fingerprints(&self) -> impl Iterator<Item = (&RelativePath, &Fingerprint)> {
        self.files.iter().map(|(path, file)| (path, &file.content))
    }

    /// An output, for the inspector to read.
    pub fn output_source<'a>(&'a self, artifact: &'a Artifact) -> FileSource<'a> {
        let open = move || self.work_dir.open(&RelativePath::new(&artifact.path).map_err(io::Error::other)?);
        FileSource::new(&artifact.path, (artifact.size, artifact.sha256.clone()), open)
    }

    /// Begins a file, or with no path continues the previous one.
    pub(super) fn write(&mut self, piece: &anvil_protocol::File) -> Result<(), RunError> {
        let content = &piece.content;
        if !piece.path.is_empty() {
            self.last_input = None;
            self.begin_file(RelativePath::new(&piece.path)?, piece.executable)?;
        }
        let (path, file) = self.last_input.as_mut().ok_or(BadInput::OutOfOrder("the first file has no name"))?;
        self.files.entry(path.clone()).or_default().content.update(content);
        let written = file.write_all(content);
        // A full disk is the caller's error, so it is checked first.
        self.check_disk()?;
        Ok(written.step(STEP)?)
    }

    fn begin_file(&mut self, path: RelativePath, is_executable: bool) -> Result<(), RunError> {
        if self.batch.contains(&path) {
            return Err(BadInput::DuplicateInput(path.to_string()).into());
        }
        // If something is in the way and cannot be removed, creating the file fails below.
        let _ = self.work_dir.remove(&path);
        self.files.remove(&path);
        let file = self.work_dir.create(&path).map_err(|error| self.explain_failure(&path, error))?;
        if is_executable {
            self.work_dir.make_executable(&file).step(STEP)?;
        }
        self.batch.insert(path.clone());
        self.last_input = Some((path, file));
        Ok(())
    }

    pub fn create_directory(&mut self, name: &str) -> Result<(), RunError> {
        let path = RelativePath::new(name)?;
        self.work_dir.create_directory(&path).map_err(|error| self.explain_failure(&path, error))?;
        self.check_disk()
    }

    /// Says why `path` could not be created.
    fn explain_failure(&self, path: &RelativePath, error: io::Error) -> RunError {
        let name = path.to_string();
        match error.kind() {
            ErrorKind::AlreadyExists | ErrorKind::NotADirectory => BadInput::FileAndDirectory(name).into(),
            ErrorKind::PermissionDenied => BadInput::FileName { name, problem: "is in a locked directory" }.into(),
            _ => self.check_disk().err().unwrap_or_else(|| StepError::new(STEP, error).into()),
        }
    }

    /// Notes that the caller knows that all at or below `path` is gone.
    pub fn forget(&mut self, path: &RelativePath) {
        self.files.retain(|known, _| !known.is_within(path));
    }

    /// Removes what was written of a file that could not be written whole.
    pub fn discard_last_input(&mut self) {
        if let Some((path, _)) = self.last_input.take() {
            let _ = self.work_dir.remove(&path);
            self.files.remove(&path);
            self.batch.remove(&path);
        }
    }

    /// Returns the number of inputs in the batch. Later inputs may replace them.
    pub fn end_batch_of_inputs(&mut self) -> usize {
        self.last_input = None;
        mem::take(&mut self.batch).len()
    }

    /// Without namespaces the disk is only sampled, so the last inputs may not have been counted yet.
    pub fn check_inputs_fit(&self) -> Result<(), RunError> {
        if self.batch.is_empty() {
            return Ok(());
        }
        self.disk.measure().step(STEP)?;
        self.check_disk()
    }

    /// Saves reading large inputs again to see that they are unchanged. Call it only before any code has run.
    pub async fn stamp_large_inputs(&mut self) {
        let is_large = |file: &KnownFile| file.content.size >= LARGE_INPUT_BYTES;
        if !self.files.values().any(is_large) {
            return;
        }
        tokio::time::sleep(STAMP_SETTLING_TIME).await;
        for listed in self.work_dir.list().files {
            if let Some(file) = self.files.get_mut(&listed.path).filter(|file| is_large(file)) {
                file.stamp = Some(listed.stamp);
            }
        }
    }

    pub(super) fn forget_stamps(&mut self) {
        self.files.values_mut().for_each(|file| file.stamp = None);
    }

    fn check_disk(&self) -> Result<(), RunError> {
        let disk = self.disk.sample().step(STEP)?;
        if disk.has_too_many_bytes {
            return Err(BadInput::InputsTooLarge(self.limits.disk_bytes).into());
        }
        if disk.has_too_many_files {
            return Err(BadInput::TooManyInputs(self.limits.file_count).into());
        }
        Ok(())
    }
}
