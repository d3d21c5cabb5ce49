//! Merges a run's outputs into its inputs and compares them, once, and stores the results with the run.
//!
//! The stored file is a cache of what the run's files determine. So it may be deleted at any time, and a file that is
//! missing, damaged or in an unknown format is simply made again.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs, io,
    path::Path,
    sync::Arc,
};

use anvil_inspector::{Comparison, FileSource, Merging, check_diff_options, check_selection, is_merged};
use anvil_protocol::{Diff, DiffFile, DiffOptions, Split};
use anvil_sheets::{MAX_FILE_BYTES, PairedBy, Selection};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    Store, StoredFile, StoredRun,
    directory::{BASELINES, DIFFS, MERGED, open_verified},
    json_file::{self, Durability},
    record::{DiffPair, StoredDiffOptions},
};
use crate::{ClientError, compare::differ};

const FORMAT: u32 = 3;

/// How the user wants a run reviewed. The default is the run's own review, with all its edits merged.
#[derive(Clone, Default)]
pub struct ReviewOptions {
    /// As in `DiffOptions`.
    pub against: BTreeMap<String, String>,
    /// Merge nothing.
    pub as_written: bool,
    pub selection: Selection,
}

/// The content of `diffs.json`.
#[derive(Deserialize, Serialize)]
struct StoredDiffs {
    format: u32,
    diffs: Vec<Diff>,
    splits: Vec<Split>,
}

impl StoredRun {
    /// How the outputs differ from the inputs. Everything that shows or applies a run calls this.
    ///
    /// The first call compares the files and stores the result. Later calls read that result, after checking that the
    /// files still have the hashes in it. So a diff is always of the bytes that `apply` would write.
    pub async fn comparison(&self) -> Result<Comparison, ClientError> {
        if !self.record.has_files_to_compare() {
            return Ok(Comparison::default());
        }
        // If a file is no longer intact, comparing again gives a diff whose `error` says so.
        if let Some(StoredDiffs { diffs, splits, .. }) =
            self.load_diffs().filter(|stored| self.files_match(&stored.diffs))
        {
            return Ok(Comparison { diffs, splits, is_incomplete: false });
        }
        let Comparison { diffs, splits, is_incomplete } = self.compare_anew(&ReviewOptions::default()).await?;
        let stored = StoredDiffs { format: FORMAT, diffs, splits };
        if !is_incomplete {
            self.save_diffs(&stored);
        }
        Ok(Comparison { diffs: stored.diffs, splits: stored.splits, is_incomplete })
    }

    /// Like `comparison`, but as the user asks. If that is not the run's own review, its diffs are not stored.
    pub async fn comparison_for(&self, review: &ReviewOptions) -> Result<Comparison, ClientError> {
        let is_own = review.against.is_empty() && !review.as_written && review.selection.is_everything();
        let comparison = if is_own || !self.record.has_files_to_compare() {
            self.comparison().await?
        } else {
            self.compare_anew(review).await?
        };
        check_selection(&review.selection, &comparison.diffs)?;
        Ok(comparison)
    }

    async fn compare_anew(&self, review: &ReviewOptions) -> Result<Comparison, ClientError> {
        let mut options = self.record.diff_options.requested.clone();
        if !review.against.is_empty() {
            options.against.clone_from(&review.against);
            check_diff_options(&options, self.record.inputs.iter().map(|input| input.name.as_str()))?;
            for name in options.against.keys().filter(|name| !name.is_empty()) {
                self.output(name)?;
            }
        } else if let Some(pairs) = &self.record.pairs {
            return self.compare_recorded_pairs(pairs, review).await;
        }
        self.compare(&options, self.record.outputs.iter(), HashSet::new(), review).await
    }

    /// Compares a new run, and notes its pairs in `record`. `resave` is as for `make_baselines`.
    pub(super) async fn first_comparison(
        &mut self,
        resave: impl AsyncFn(Vec<u8>, &str) -> Option<Bytes>,
    ) -> Result<Comparison, ClientError> {
        if !self.record.has_files_to_compare() {
            return Ok(Comparison::default());
        }
        self.make_baselines(resave).await?;
        let comparison = self.comparison().await?;
        self.record.pairs = Some(comparison.diffs.iter().map(DiffPair::of).collect());
        Ok(comparison)
    }

    /// Stores the baselines that the merges need. `resave` is given a workbook, and saves it again with openpyxl.
    async fn make_baselines(&self, resave: impl AsyncFn(Vec<u8>, &str) -> Option<Bytes>) -> Result<(), ClientError> {
        let StoredDiffOptions { requested, output_directory } = &self.record.diff_options;
        let outputs: Vec<_> = self.record.outputs.iter().map(|file| self.output_source(file)).collect();
        for (name, workbook) in
            differ(requested)?.baseline_inputs(&self.input_sources(), &outputs, output_directory).await
        {
            // A merge can do without its baseline, so a failure is no error.
            if let Some(baseline) = resave(workbook, output_directory).await {
                let _ = self.save_file(BASELINES, &self.input(&name)?.sha256, &baseline);
            }
        }
        Ok(())
    }

    fn save_file(&self, subdirectory: &str, name: &str, bytes: &[u8]) -> io::Result<()> {
        let is_new = !self.directory.path_in(subdirectory, name).exists();
        let path = self.directory.save_in(subdirectory, name, bytes)?;
        if is_new {
            let _ = Store::containing(self).add_usage_of(&path);
        }
        Ok(())
    }

    fn baselines(&self) -> HashMap<String, Arc<[u8]>> {
        let read = |input: &StoredFile| {
            Some((input.name.clone(), fs::read(self.directory.path_in(BASELINES, &input.sha256)).ok()?.into()))
        };
        self.record.inputs.iter().filter(|input| anvil_sheets::is_table(&input.name)).filter_map(read).collect()
    }

    /// Compares an output with `existing`, the user's file at `path`, which was not an input of the run.
    pub(crate) async fn diff_with_existing(
        &self,
        path: &Path,
        existing: &StoredFile,
        output: &StoredFile,
    ) -> Result<Diff, ClientError> {
        let old = existing.source(|| open_verified(path, &existing.sha256));
        Ok(differ(&self.record.diff_options.requested)?.compare_pair(&old, &self.output_source(output)).await)
    }

    async fn compare(
        &self,
        options: &DiffOptions,
        outputs: impl Iterator<Item = &StoredFile>,
        guessed: HashSet<String>,
        review: &ReviewOptions,
    ) -> Result<Comparison, ClientError> {
        let inputs = self.input_sources();
        let outputs: Vec<_> = outputs.map(|file| self.output_source(file)).collect();
        let as_written: HashSet<_> = self.record.outputs.iter().map(|file| (&file.name, &file.sha256)).collect();
        let save = &|file: &DiffFile, bytes: Vec<u8>| match as_written.contains(&(&file.name, &file.sha256)) {
            true => Ok(()),
            false => self.save_file(MERGED, &file.sha256, &bytes),
        };
        let merging = Merging { selection: review.selection.clone(), baselines: self.baselines(), guessed, save };
        let differ = if review.as_written { differ(options)? } else { differ(options)?.merging(&merging) };
        Ok(differ.compare_outputs(&inputs, &outputs, &self.record.diff_options.output_directory).await)
    }

    /// Compares exactly the pairs that the user was first shown, even if this version would pair the files otherwise.
    async fn compare_recorded_pairs(
        &self,
        pairs: &[DiffPair],
        review: &ReviewOptions,
    ) -> Result<Comparison, ClientError> {
        let by_output: HashMap<_, _> = pairs.iter().map(|pair| (&pair.output, pair)).collect();
        let against = pairs.iter().map(|pair| (pair.output.clone(), pair.input.clone())).collect();
        let options = DiffOptions { against, ..self.record.diff_options.requested.clone() };
        let outputs = self.record.outputs.iter().filter(|file| by_output.contains_key(&file.name));
        let input_names: HashSet<_> = self.record.inputs.iter().map(|input| input.name.as_str()).collect();
        let is_new = |output: &str| !input_names.contains(self.record.input_path_for(output));
        let guessed = pairs.iter().filter(|pair| pair.paired_by != PairedBy::Named.name() && is_new(&pair.output));
        let guessed = guessed.map(|pair| pair.output.clone()).collect();
        let mut comparison = self.compare(&options, outputs, guessed, review).await?;
        // The differ reports each pair as named by the user, which would let a guessed output replace its input.
        for diff in &mut comparison.diffs {
            if let Some(pair) = by_output.get(&diff.new.name) {
                diff.paired_by.clone_from(&pair.paired_by);
            }
        }
        let new_files: Vec<_> =
            self.record.outputs.iter().filter(|file| is_new(&file.name)).map(|file| self.output_source(file)).collect();
        differ(&options)?.find_splits(&self.input_sources(), new_files.iter(), &mut comparison).await;
        Ok(comparison)
    }

    fn input_sources(&self) -> Vec<FileSource<'_>> {
        self.record.inputs.iter().map(|file| self.input_source(file)).collect()
    }

    fn load_diffs(&self) -> Option<StoredDiffs> {
        let stored: StoredDiffs = serde_json::from_slice(&fs::read(self.directory.path.join(DIFFS)).ok()?).ok()?;
        (stored.format == FORMAT).then_some(stored)
    }

    /// A failure is ignored. It only means that the next command compares the files again.
    fn save_diffs(&self, stored: &StoredDiffs) {
        let path = self.directory.path.join(DIFFS);
        if json_file::save(&path, stored, Durability::Unsynced).is_ok() {
            let _ = Store::containing(self).add_usage_of(&path);
        }
    }

    /// Whether both sides of each diff are files of this run, and can still be opened with the hashes in the diff.
    fn files_match(&self, diffs: &[Diff]) -> bool {
        let inputs: HashMap<_, _> = self.record.inputs.iter().map(|file| (&file.name, file)).collect();
        let outputs: HashMap<_, _> = self.record.outputs.iter().map(|file| (&file.name, file)).collect();
        diffs.iter().all(|diff @ Diff { old, new, .. }| {
            let is_output_intact = |file: &&StoredFile| match is_merged(diff) {
                true => self.open_stored_output(file).is_ok() && self.open_reviewed(new).is_ok(),
                false => is_intact(new, file, || self.open_stored_output(file).is_ok()),
            };
            inputs.get(&old.name).is_some_and(|file| is_intact(old, file, || self.open_original(file).is_ok()))
                && outputs.get(&new.name).is_some_and(is_output_intact)
        })
    }
}

/// A file above `MAX_FILE_BYTES` is compared by its recorded hash alone, so it is not opened here either.
fn is_intact(compared: &DiffFile, recorded: &StoredFile, can_open: impl FnOnce() -> bool) -> bool {
    compared.sha256 == recorded.sha256 && (recorded.size > MAX_FILE_BYTES || can_open())
}
