//! Compares files, each pair in a new inspector. Every comparison in the daemon and in the client goes through here.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashSet},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use anvil_jail::{JailUser, Step, StepError};
use anvil_policy::MB;
use anvil_protocol::{Dialect, Diff, DiffOptions, Split};
use anvil_sheets::{
    BestMatch, Candidates, CompareRequest, MAX_FILE_BYTES, MergeRequest, PairedBy, SplitRequest, render::with_overview,
};
use futures_util::{StreamExt, stream::FuturesOrdered};
use serde::de::DeserializeOwned;
use tokio::{sync::Mutex, time::Instant};

use crate::{
    FileSource, Merging, change_groups,
    child::{DIFFER, DifferRequest},
    differ_server::DifferServer,
    merging::raise_group_ids,
    process::{FILE_TIMEOUT, FileRequest, InspectorProcess},
};

const STEP: &str = "compare the files";
/// Each diff may list this much, however many diffs share the budget.
const MIN_LISTED_BYTES: usize = 4096;
/// An allowance for the parts of a diff outside the budget: the warnings, and the headings of sheets and groups.
const UNLISTED_BYTES: usize = 32 * MB as usize;
/// JSON can escape one byte as six, as in `\u001b`.
const JSON_EXPANSION: usize = 6;
/// Each input that may have been split costs a reading of all the new tables, so only the largest few are tried.
const MAX_SPLIT_INPUTS: usize = 4;
/// A baseline costs a run in a jail. So if many inputs could be an output's original, only the first few get one.
const MAX_BASELINE_GUESSES: usize = 4;
/// The id of the first group of changes.
const FIRST_ID: u32 = 1;
/// A comparison of files with no more bytes than this is small. It needs no threads, and may run beside others.
const SMALL_BYTES: u64 = 256 * 1024;
const SMALL_COMPARISONS_AT_ONCE: usize = 4;
/// Starting the server takes as long as starting this many inspectors.
const COMPARISONS_BEFORE_SERVER: usize = 8;

/// Compares files under one set of options and one deadline.
pub struct Differ<'a> {
    user: JailUser,
    options: &'a DiffOptions,
    max_listed_bytes: usize,
    deadline: Instant,
    server: Arc<DifferServer>,
    /// How many more small comparisons there must be before it pays to start the server.
    comparisons_before_server: AtomicUsize,
    /// Large files are compared one pair at a time, because each pair takes much memory and every processor.
    large_files: Mutex<()>,
    merging: Option<&'a Merging<'a>>,
}

/// The result of comparing a run's outputs with its inputs.
#[derive(Default)]
pub struct Comparison {
    /// A diff for each output that is a new version of an input.
    pub diffs: Vec<Diff>,
    /// The inputs whose rows were divided among several outputs.
    pub splits: Vec<Split>,
    /// True if a file could not be read, or an inspector died or ran out of time. Another attempt may then give a
    /// different result, so this one should not be stored.
    pub is_incomplete: bool,
}

impl<'a> Differ<'a> {
    /// The diffs of one call together list about `max_listed_bytes` of cells and lines. They only count the rest.
    pub fn new(user: JailUser, options: &'a DiffOptions, max_listed_bytes: usize) -> Self {
        Self {
            user,
            options,
            max_listed_bytes,
            deadline: Instant::now() + FILE_TIMEOUT,
            server: Arc::default(),
            comparisons_before_server: COMPARISONS_BEFORE_SERVER.into(),
            large_files: Mutex::default(),
            merging: None,
        }
    }

    pub(crate) fn with_server(self, server: Arc<DifferServer>) -> Self {
        Self { server, comparisons_before_server: 0.into(), ..self }
    }

    /// Makes the differ merge each new file into its old one, where it can. The diff is then that of the merged file.
    pub fn merging(self, merging: &'a Merging<'a>) -> Self {
        Self { merging: Some(merging), ..self }
    }

    /// The inputs whose merge needs a baseline, each with the workbook to make that baseline from.
    pub async fn baseline_inputs<'f>(
        &self,
        inputs: &[FileSource<'f>],
        outputs: &[FileSource<'f>],
        output_directory: &str,
    ) -> Vec<(String, Vec<u8>)> {
        let is_workbook = |file: &FileSource| {
            ["xlsx", "xlsm"].contains(&anvil_sheets::extension(&file.metadata.name).as_str())
                && file.metadata.size <= MAX_FILE_BYTES
        };
        let pairings =
            anvil_sheets::candidates(&names(inputs), &names(outputs), &self.options.against, output_directory);
        let of_workbooks = pairings.iter().filter(|pairing| is_workbook(&outputs[pairing.output]));
        let indexes: BTreeSet<_> =
            of_workbooks.flat_map(|pairing| pairing.inputs.iter().take(MAX_BASELINE_GUESSES)).collect();
        let mut found = Vec::new();
        for input in Vec::from_iter(indexes.into_iter().map(|index| &inputs[*index]).filter(|input| is_workbook(input)))
        {
            if let Ok(((), Some(bytes))) =
                self.ask(DifferRequest::BaselineInput(input.metadata.clone()), &[input], 0).await
            {
                found.push((input.metadata.name.clone(), bytes));
            }
        }
        found
    }

    /// Compares two given files. A failure is reported in the diff's `error`.
    pub async fn compare_pair<'f>(&self, old: &FileSource<'f>, new: &FileSource<'f>) -> Diff {
        match self.compare_with_closest(&[old], new, PairedBy::Named, self.max_listed_bytes, FIRST_ID).await {
            Ok(Some(diff)) => diff,
            Ok(None) => failed_diff(old, new, &StepError::new("ask the inspector", "it gave no answer")),
            Err(error) => failed_diff(old, new, &error),
        }
    }

    /// Pairs each output with the input that it is a new version of, if there is one, and compares the two.
    ///
    /// `output_directory` is as in `RunResult`. If it is `artifacts`, then `artifacts/b.csv` is paired with `b.csv`.
    pub async fn compare_outputs<'f>(
        &self,
        inputs: &[FileSource<'f>],
        outputs: &[FileSource<'f>],
        output_directory: &str,
    ) -> Comparison {
        let against = &self.options.against;
        let mut pairings = anvil_sheets::candidates(&names(inputs), &names(outputs), against, output_directory);
        let mut comparison = Comparison::default();
        let replacing: HashSet<_> =
            pairings.iter().filter(|pairing| !pairing.paired_by.is_guess()).map(|pairing| pairing.output).collect();
        let new_files = outputs.iter().enumerate().filter(|(index, _)| !replacing.contains(index));
        self.find_splits(inputs, new_files.map(|(_, file)| file), &mut comparison).await;
        // The diff of one share would only list the rows that went to the others.
        let shares = comparison.splits.iter().flat_map(|split| &split.files).filter(|file| file.rows_new == 0);
        let shares: HashSet<_> = shares.map(|file| &file.name).collect();
        pairings.retain(|pairing| !shares.contains(&outputs[pairing.output].metadata.name));
        let max_listed_bytes = (self.max_listed_bytes / pairings.len().max(1)).max(MIN_LISTED_BYTES);
        // A selection names groups by their ids, which depend on the diffs before. So those must be finished first.
        let has_selection = self.merging.is_some_and(|merging| !merging.selection.is_everything());
        let at_once = if has_selection { 1 } else { SMALL_COMPARISONS_AT_ONCE };
        let (mut waiting, mut running, mut next_id) = (pairings.into_iter(), FuturesOrdered::new(), FIRST_ID);
        loop {
            for pairing in waiting.by_ref().take(at_once - running.len()) {
                let first_id = next_id;
                running.push_back(async move {
                    (first_id, self.compare_candidates(pairing, [inputs, outputs], max_listed_bytes, first_id).await)
                });
            }
            let Some((first_id, (diff, has_failed))) = running.next().await else { return comparison };
            comparison.is_incomplete |= has_failed;
            if let Some(mut diff) = diff {
                raise_group_ids(&mut diff, next_id - first_id);
                next_id += change_groups(&diff).len() as u32;
                comparison.diffs.push(diff);
            }
        }
    }

    /// Also returns whether the inspector failed.
    async fn compare_candidates<'f>(
        &self,
        Candidates { output, inputs: indexes, paired_by }: Candidates,
        [inputs, outputs]: [&[FileSource<'f>]; 2],
        max_listed_bytes: usize,
        first_id: u32,
    ) -> (Option<Diff>, bool) {
        let (old, new) = (Vec::from_iter(indexes.iter().map(|&index| &inputs[index])), &outputs[output]);
        let compared = self.compare_with_closest(&old, new, paired_by, max_listed_bytes, first_id).await;
        let has_failed = compared.is_err();
        // If only their content could have paired the files, there is no pair to report the error for.
        let diff =
            compared.unwrap_or_else(|error| (paired_by < PairedBy::Content).then(|| failed_diff(old[0], new, &error)));
        (diff.map(|diff| Diff { paired_by: paired_by.name().to_owned(), ..diff }), has_failed)
    }

    /// Adds to `comparison` each input whose rows were divided among some of the `new_files`.
    pub async fn find_splits<'s, 'f: 's>(
        &self,
        inputs: &[FileSource<'f>],
        new_files: impl Iterator<Item = &'s FileSource<'f>>,
        comparison: &mut Comparison,
    ) {
        let is_table = |file: &&FileSource| anvil_sheets::is_table(&file.metadata.name);
        let mut outputs: Vec<_> = new_files.filter(is_table).collect();
        let mut inputs: Vec<_> = inputs.iter().filter(is_table).collect();
        inputs.sort_by_key(|input| Reverse(input.metadata.size));
        for input in inputs.into_iter().take(MAX_SPLIT_INPUTS) {
            if outputs.len() < 2 {
                return;
            }
            let request = SplitRequest {
                input: input.metadata.clone(),
                outputs: outputs.iter().map(|file| file.metadata.clone()).collect(),
                dialects: self.dialects(),
            };
            let files = [&[input], &outputs[..]].concat();
            match self.ask::<Option<Split>>(DifferRequest::FindSplit(request), &files, 0).await {
                Ok((None, _)) => {}
                Ok((Some(split), _)) => {
                    let taken: HashSet<_> = split.files.iter().map(|file| &file.name).collect();
                    outputs.retain(|file| !taken.contains(&file.metadata.name));
                    comparison.splits.push(split);
                }
                Err(_) => comparison.is_incomplete = true,
            }
        }
    }

    /// Compares `new` with the file in `old` that is most like it. Returns `None` if no file is similar enough.
    async fn compare_with_closest<'f>(
        &self,
        old: &[&FileSource<'f>],
        new: &FileSource<'f>,
        paired_by: PairedBy,
        max_listed_bytes: usize,
        first_id: u32,
    ) -> Result<Option<Diff>, StepError> {
        let request = CompareRequest {
            old: old.iter().map(|file| file.metadata.clone()).collect(),
            new: new.metadata.clone(),
            paired_by,
            dialects: self.dialects(),
            max_listed_bytes,
        };
        let merging = self.merging.filter(|_| anvil_sheets::is_table(&new.metadata.name));
        let baselines = Vec::from_iter(old.iter().map(|old| {
            Some(FileSource::of_bytes(&old.metadata.name, merging?.baselines.get(&old.metadata.name)?.clone()))
        }));
        let files = [&[new], old, &Vec::from_iter(baselines.iter().flatten())].concat();
        let message = match merging {
            Some(Merging { selection, guessed, .. }) => DifferRequest::Merge(MergeRequest {
                is_new_file: paired_by.is_guess() || guessed.contains(&new.metadata.name),
                pair: request,
                baselines: baselines.iter().map(|baseline| Some(baseline.as_ref()?.metadata.clone())).collect(),
                selection: selection.clone(),
                first_id,
            }),
            None => DifferRequest::Compare(request),
        };
        let (reply, merged) = self.ask(message, &files, max_listed_bytes).await?;
        let Some(BestMatch { old_index, mut diff }) = reply else { return Ok(None) };
        let chosen = old.get(old_index).ok_or("it chose a file that it was not given").step(STEP)?;
        chosen.restore_identity(&mut diff.old);
        new.restore_identity(&mut diff.new);
        let merged = merged.zip(merging).filter(|_| diff.error.is_empty());
        diff.merge.iter_mut().for_each(|report| report.merged = merged.is_some());
        if let Some((bytes, merging)) = merged {
            FileSource::of_bytes(&new.metadata.name, &bytes).restore_identity(&mut diff.new);
            (merging.save)(&diff.new, bytes).step("keep the merged file")?;
        }
        Ok(Some(diff))
    }

    fn dialects(&self) -> [Dialect; 2] {
        [self.options.old.clone(), self.options.new.clone()]
    }

    /// Sends a request, and the bytes of its files, to a new inspector.
    async fn ask<T: DeserializeOwned>(
        &self,
        message: DifferRequest,
        files: &[&FileSource<'_>],
        max_listed_bytes: usize,
    ) -> Result<(T, Option<Vec<u8>>), StepError> {
        let max_reply_bytes = JSON_EXPANSION * max_listed_bytes + UNLISTED_BYTES;
        let request = FileRequest { step: STEP, message, files, max_reply_bytes, deadline: self.deadline };
        if files.iter().map(|file| file.metadata.size).sum::<u64>() > SMALL_BYTES {
            let _turn = self.large_files.lock().await;
            return request.send(InspectorProcess::start(DIFFER, self.user)).await;
        }
        let is_early =
            self.comparisons_before_server.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)).is_ok();
        if !is_early && let Ok(reply) = request.send(self.server.start_inspector(self.user)).await {
            return Ok(reply);
        }
        // If a forked inspector has failed, this tells whether the files were the cause. Only its server saw how it ended.
        request.send(InspectorProcess::start(DIFFER, self.user)).await
    }
}

fn names<'a>(files: &'a [FileSource]) -> Vec<&'a str> {
    files.iter().map(|file| file.metadata.name.as_str()).collect()
}

fn failed_diff(old: &FileSource, new: &FileSource, error: &StepError) -> Diff {
    let error = format!("cannot {}: {}", error.step, error.cause);
    with_overview(Diff { old: old.metadata.clone(), new: new.metadata.clone(), error, ..Diff::default() })
}
