//! Compares files, each pair in a new inspector. Every comparison in the daemon and in the client goes through here.

use anvil_jail::{JailUser, Step, StepError};
use anvil_policy::MB;
use anvil_protocol::{Diff, DiffOptions};
use anvil_sheets::{BestMatch, Candidates, CompareRequest, PairedBy};
use tokio::time::Instant;

use crate::{
    FileSource,
    child::DIFFER,
    prestarted::PrestartedDiffer,
    process::{FILE_TIMEOUT, FileRequest, InspectorProcess},
};

const STEP: &str = "compare the files";
/// Each diff may list this much, however many diffs share the budget.
const MIN_LISTED_BYTES: usize = 4096;
/// An allowance for the parts of a diff outside the budget: the warnings, and the headings of sheets and groups.
const UNLISTED_BYTES: usize = 32 * MB as usize;
/// JSON can escape one byte as six, as in `\u001b`.
const JSON_EXPANSION: usize = 6;

/// Compares files under one set of options and one deadline.
pub struct Differ<'a> {
    user: JailUser,
    options: &'a DiffOptions,
    max_listed_bytes: usize,
    deadline: Instant,
    prestarted: Option<&'a PrestartedDiffer>,
}

/// The result of comparing a run's outputs with its inputs.
pub struct Comparison {
    /// A diff for each output that is a new version of an input.
    pub diffs: Vec<Diff>,
    /// False if a file could not be read, or an inspector died or ran out of time. Another attempt may then give a
    /// different result, so this one should not be stored.
    pub is_complete: bool,
}

impl<'a> Differ<'a> {
    /// The diffs of one call together list about `max_listed_bytes` of cells and lines. They only count the rest.
    pub fn new(user: JailUser, options: &'a DiffOptions, max_listed_bytes: usize) -> Self {
        Self { user, options, max_listed_bytes, deadline: Instant::now() + FILE_TIMEOUT, prestarted: None }
    }

    pub(crate) fn with_prestarted(self, prestarted: &'a PrestartedDiffer) -> Self {
        Self { prestarted: Some(prestarted), ..self }
    }

    /// Compares two given files. A failure is reported in the diff's `error`.
    pub async fn compare_pair<'f>(&self, old: &FileSource<'f>, new: &FileSource<'f>) -> Diff {
        match self.compare_with_closest(&[old], new, PairedBy::Named, self.max_listed_bytes).await {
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
        let pairings = anvil_sheets::candidates(&names(inputs), &names(outputs), against, output_directory);
        let max_listed_bytes = (self.max_listed_bytes / pairings.len().max(1)).max(MIN_LISTED_BYTES);
        let mut comparison = Comparison { diffs: Vec::new(), is_complete: true };
        for Candidates { output, inputs: indexes, paired_by } in pairings {
            let old: Vec<_> = indexes.iter().map(|&index| &inputs[index]).collect();
            let new = &outputs[output];
            let diff = match self.compare_with_closest(&old, new, paired_by, max_listed_bytes).await {
                Ok(diff) => diff,
                Err(error) => {
                    comparison.is_complete = false;
                    // If only their content could have paired the files, there is no pair to report the error for.
                    (paired_by < PairedBy::Content).then(|| failed_diff(old[0], new, &error))
                }
            };
            comparison.diffs.extend(diff.map(|diff| Diff { paired_by: paired_by.name().to_owned(), ..diff }));
        }
        comparison
    }

    /// Compares `new` with the file in `old` that is most like it. Returns `None` if no file is similar enough.
    async fn compare_with_closest<'f>(
        &self,
        old: &[&FileSource<'f>],
        new: &FileSource<'f>,
        paired_by: PairedBy,
        max_listed_bytes: usize,
    ) -> Result<Option<Diff>, StepError> {
        let request = FileRequest {
            step: STEP,
            message: CompareRequest {
                old: old.iter().map(|file| file.metadata.clone()).collect(),
                new: new.metadata.clone(),
                paired_by,
                dialects: [self.options.old.clone(), self.options.new.clone()],
                max_listed_bytes,
            },
            files: &[&[new], old].concat(),
            max_reply_bytes: JSON_EXPANSION * max_listed_bytes + UNLISTED_BYTES,
            deadline: self.deadline,
        };
        let reply: Result<Option<BestMatch>, _> = request.send(self.take_or_start_inspector()).await;
        if let Some(prestarted) = self.prestarted {
            prestarted.refill(self.user);
        }
        let Some(BestMatch { old_index, mut diff }) = reply? else { return Ok(None) };
        let chosen = old.get(old_index).ok_or("it chose a file that it was not given").step(STEP)?;
        chosen.restore_identity(&mut diff.old);
        new.restore_identity(&mut diff.new);
        Ok(Some(diff))
    }

    async fn take_or_start_inspector(&self) -> Result<InspectorProcess, StepError> {
        match self.prestarted.and_then(PrestartedDiffer::take) {
            Some(inspector) => Ok(inspector),
            None => InspectorProcess::start(DIFFER, self.user).await,
        }
    }
}

fn names<'a>(files: &'a [FileSource]) -> Vec<&'a str> {
    files.iter().map(|file| file.metadata.name.as_str()).collect()
}

fn failed_diff(old: &FileSource, new: &FileSource, error: &StepError) -> Diff {
    let error = format!("cannot {}: {}", error.step, error.cause);
    Diff { old: old.metadata.clone(), new: new.metadata.clone(), error, ..Diff::default() }
}
