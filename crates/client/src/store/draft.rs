//! A run that has been written and compared, but has no record yet. No command finds it until it is kept.

use std::collections::BTreeSet;

use anvil_inspector::Comparison;
use anvil_protocol::Diff;
use bytes::Bytes;

use super::{
    Store, StoredRun, Turn,
    recorder::{RemoveOnDrop, save_run},
    turns,
};
use crate::{ClientError, RunReport};

/// Dropping it leaves nothing in the store.
pub struct Draft {
    run: StoredRun,
    /// The run's id, files and diffs.
    report: RunReport,
    cleanup: RemoveOnDrop,
}

impl Draft {
    pub(super) async fn compare(
        mut run: StoredRun,
        mut report: RunReport,
        cleanup: RemoveOnDrop,
        resave: impl AsyncFn(Vec<u8>, &str) -> Option<Bytes>,
    ) -> Result<Self, ClientError> {
        Comparison { diffs: report.result.diffs, splits: report.result.splits, .. } =
            run.first_comparison(resave).await?;
        Ok(Self { run, report, cleanup })
    }

    pub fn run(&self) -> &StoredRun {
        &self.run
    }

    pub fn diffs(&self) -> &[Diff] {
        &self.report.result.diffs
    }

    /// Records the run with the outcome, output and usage in `report`. That then gets the run's id, files and diffs.
    pub fn keep(
        mut self,
        report: &mut RunReport,
        unfinished: BTreeSet<String>,
        code: &str,
        turns: &[Turn],
    ) -> Result<(), ClientError> {
        let (files, result) = (self.report.result, &mut report.result);
        (result.run_id, result.artifacts, result.deleted) = (files.run_id, files.artifacts, files.deleted);
        self.run.record.unfinished.clone_from(&unfinished);
        (report.saved_to, report.unfinished) = (self.report.saved_to, unfinished);
        let (run, path) = (&self.run, &self.run.directory.path);
        let saved = turns::save(path, turns).and_then(|()| save_run(&Store::containing(run), run, code, report));
        saved.map_err(|cause| ClientError::Output { path: path.clone(), cause })?;
        self.cleanup.cancel();
        (report.result.diffs, report.result.splits) = (files.diffs, files.splits);
        Ok(())
    }
}
