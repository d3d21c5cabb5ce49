//! Compares files with the user's own rights and no daemon.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{self, Read, Seek},
    path::Path,
};

use anvil_inspector::{Differ, FileSource, check_diff_options};
use anvil_jail::JailUser;
use anvil_policy::{Fingerprint, MB, Megabytes};
use anvil_protocol::{Diff, DiffOptions};
use anvil_sheets::MAX_FILE_BYTES;

use crate::{
    ClientError,
    record::StoredFile,
    store::{StoredRun, open_unchanged},
};

/// About a million cells.
const ROOM_BYTES: usize = 200 * MB as usize;

pub async fn diff_files(old: &Path, new: &Path, options: &DiffOptions) -> Result<Diff, ClientError> {
    check_diff_options(options, [])?;
    let [old, new] =
        [old, new].map(|path| subject(path).map_err(|cause| ClientError::Input { path: path.to_owned(), cause }));
    Ok(Differ::new(JailUser::choose(None)?, options, ROOM_BYTES).compare_pair(&old?, &new?).await)
}

fn subject(path: &Path) -> io::Result<FileSource<'static>> {
    let mut file = File::open(path)?;
    let found = file.metadata()?;
    let is_too_large = || io::Error::other(format!("it is larger than the limit of {}", Megabytes(MAX_FILE_BYTES)));
    let fingerprint = if found.is_file() {
        if found.len() > MAX_FILE_BYTES && anvil_sheets::is_table(&path.to_string_lossy()) {
            return Err(is_too_large());
        }
        Fingerprint::of(&file)?
    } else {
        // A pipe can be read only once.
        let copy = tempfile::tempfile()?;
        let fingerprint = Fingerprint::of_copy(file.take(MAX_FILE_BYTES + 1), &copy)?;
        file = copy;
        Some(fingerprint).filter(|content| content.size <= MAX_FILE_BYTES).ok_or_else(is_too_large)?
    };
    Ok(FileSource::new(&path.to_string_lossy(), fingerprint.finish(), move || {
        let mut file = file.try_clone()?;
        file.rewind().map(|()| file)
    }))
}

impl StoredRun {
    /// The diffs that were shown, or with `against` others.
    pub async fn review(&self, against: &BTreeMap<String, String>) -> Result<Vec<Diff>, ClientError> {
        let (record, mut options) = (&self.record, self.record.diff_options.requested.clone());
        if record.inputs.is_empty() || record.outputs.is_empty() {
            return Ok(Vec::new());
        }
        let shown = record.pairs.as_ref().filter(|_| against.is_empty());
        let shown: Option<HashMap<_, _>> = shown.map(|pairs| pairs.iter().map(|pair| (&pair.output, pair)).collect());
        if let Some(shown) = &shown {
            options.against = shown.values().map(|pair| (pair.output.clone(), pair.input.clone())).collect();
        } else if !against.is_empty() {
            options.against = against.clone();
            check_diff_options(&options, record.inputs.iter().map(|input| input.name.as_str()))?;
            against.keys().filter(|name| !name.is_empty()).try_for_each(|name| self.output(name).map(drop))?;
        }
        let outputs =
            record.outputs.iter().filter(|file| shown.as_ref().is_none_or(|shown| shown.contains_key(&file.name)));
        let outputs: Vec<_> = outputs.map(|file| self.output_subject(file)).collect();
        let inputs: Vec<_> = record.inputs.iter().map(|file| self.input_subject(file)).collect();
        let mut diffs = Differ::new(JailUser::choose(None)?, &options, ROOM_BYTES)
            .compare_outputs(&inputs, &outputs, &record.diff_options.output_directory)
            .await
            .diffs;
        for diff in &mut diffs {
            if let Some(pair) = shown.as_ref().and_then(|shown| shown.get(&diff.new.name)) {
                diff.paired_by.clone_from(&pair.paired_by);
            }
        }
        Ok(diffs)
    }

    /// Compares an output with a file of the user's that the run was not given.
    pub(super) async fn compare_with_existing(
        &self,
        (path, existing): (&Path, &StoredFile),
        output: &StoredFile,
    ) -> Result<Diff, ClientError> {
        let old = stored_subject(existing, || open_unchanged(path, &existing.sha256));
        let differ = Differ::new(JailUser::choose(None)?, &self.record.diff_options.requested, ROOM_BYTES);
        Ok(differ.compare_pair(&old, &self.output_subject(output)).await)
    }

    pub(super) fn input_subject<'a>(&'a self, input: &'a StoredFile) -> FileSource<'a> {
        stored_subject(input, || self.open_original(input))
    }

    pub(super) fn output_subject<'a>(&'a self, output: &'a StoredFile) -> FileSource<'a> {
        stored_subject(output, || self.open_stored_output(output))
    }
}

fn stored_subject<'a>(file: &StoredFile, open: impl Fn() -> io::Result<File> + Send + Sync + 'a) -> FileSource<'a> {
    FileSource::new(&file.name, (file.size, file.sha256.clone()), open)
}
