//! A run: one script or command in one jail.

mod originals;

use std::collections::HashMap;

use anvil_inspector::{Comparison, check_diff_options};
use anvil_policy::{RelativePath, strip_bom};
use anvil_precheck::PrecheckReport;
use anvil_protocol::{Artifact, DiffFile, File, Outcome, RunRequest, RunResult, run_stream_response::Event};
use anvil_sheets::Selection;
use bytes::Bytes;
use futures_util::Stream;
use tokio::sync::mpsc::Sender;

use self::originals::Originals;
use crate::{
    error::RunError,
    execution::{CodeEnd, Collected, Executor, RunMessage, Script, Trace, send, send_unsent_output},
    log_record::LogRecord,
    merging,
    precheck::{self, PrecheckDecision},
    workers::{CodeOptions, Stdin},
};

/// With this much listed in its diffs, a result still fits the 4 MB that gRPC clients accept by default.
pub const MAX_LISTED_DIFF_BYTES: usize = 1 << 20;

/// A request that has its worker, and is taking its inputs. Dropping it cancels the run.
pub struct Run {
    request: RunRequest,
    /// From before the inputs were known. `None` if the request skips the precheck.
    first_check: Option<PrecheckReport>,
    /// Stays empty if the request has `no_diff`.
    originals: Originals,
    trace: Trace,
    log: LogRecord,
    /// Dropped after `log`, so that the run is logged before its slot is free.
    executor: Executor,
}

impl Run {
    pub fn new(
        request: RunRequest,
        first_check: Option<PrecheckReport>,
        executor: Executor,
        trace: Trace,
        log: LogRecord,
    ) -> Self {
        Self { request, first_check, originals: Originals::default(), trace, log, executor }
    }

    pub fn id(&self) -> &str {
        &self.log.run_id
    }

    /// Lowers the limit on output, for a reply that could not hold more.
    pub fn limit_output(&mut self, bytes: u64) {
        self.executor.limits.output_bytes = self.executor.limits.output_bytes.min(bytes);
    }

    /// Adds a piece of an input. A piece without a path continues the previous file.
    pub async fn add_input(&mut self, piece: &File) -> Result<(), RunError> {
        self.executor.add_input(piece).await.inspect_err(|error| self.log.note_error(error))?;
        if !self.request.no_diff {
            let path = (!piece.path.is_empty()).then(|| RelativePath::new(&piece.path)).transpose()?;
            self.originals.add(path, &piece.content);
        }
        Ok(())
    }

    /// Checks the code, and runs it until it ends, passes a limit, or is cancelled.
    pub async fn execute(
        mut self,
        events: Sender<Event>,
        messages: impl Stream<Item = RunMessage> + Send,
    ) -> Result<RunResult, RunError> {
        let result = self.check_and_run(&events, messages).await.inspect_err(|error| self.log.note_error(error))?;
        self.log.note_result(&result);
        drop(self.log);
        self.executor.grant.pool.expect_another_run();
        self.executor.retire();
        Ok(result)
    }

    async fn check_and_run(
        &mut self,
        events: &Sender<Event>,
        messages: impl Stream<Item = RunMessage> + Send,
    ) -> Result<RunResult, RunError> {
        self.finish_inputs().await?;
        let Self { request, first_check, executor, trace, .. } = self;
        let prechecked = match script(request).source {
            Some(source) => precheck::before_script(executor, source, first_check.take(), trace).await?,
            None => Default::default(),
        };
        let (mut end, collected) = if let PrecheckDecision::Blocked { reason } = prechecked.decision {
            (CodeEnd::blocked(reason), Collected::default())
        } else {
            let end = executor.run_script(script(request), Some(events), messages).await?;
            send_unsent_output(&end, events).await?;
            trace.finish("run");
            let collected = executor.collect(events).await?;
            trace.finish("collect");
            (end, collected)
        };
        let is_cancelled = end.verdict.outcome == Outcome::Cancelled;
        let (Comparison { diffs, splits, .. }, files) =
            if is_cancelled { Default::default() } else { self.compare(&collected).await };
        let changes: HashMap<_, _> =
            collected.artifacts.iter().map(|artifact| (&artifact.path, &artifact.change)).collect();
        let mut merged = Vec::new();
        for (DiffFile { name, size, sha256, .. }, bytes) in files {
            // Reading from memory cannot fail.
            for piece in File::read_pieces(name.clone(), false, &bytes[..], size).flatten() {
                send(events, Event::Merged(piece)).await?;
            }
            let change = changes.get(&name).copied().cloned();
            merged.push(Artifact {
                path: name,
                change: change.unwrap_or_default(),
                size,
                sha256,
                ..Artifact::default()
            });
        }
        let value = std::mem::take(&mut end.shown.value_text);
        let mut result = self.executor.build_result(&self.log.run_id, end, collected, &mut self.trace);
        self.executor.add_model_text(&mut result, &value, self.request.for_model);
        Ok(RunResult { diffs, splits, merged, ..result })
    }

    async fn finish_inputs(&mut self) -> Result<(), RunError> {
        let workspace = &mut self.executor.workspace;
        self.request.directories.iter().try_for_each(|name| workspace.create_directory(name))?;
        workspace.check_inputs_fit()?;
        // A file that is still open for writing cannot be executed.
        workspace.end_batch_of_inputs();
        workspace.stamp_large_inputs().await;
        if !self.request.no_diff {
            let options = self.request.diff.get_or_insert_default();
            check_diff_options(options, workspace.paths().map(RelativePath::as_str))?;
            self.originals.note_fingerprints(workspace);
        }
        self.trace.finish("inputs");
        Ok(())
    }

    /// Also returns the merged files, if the request asks for them.
    async fn compare(&mut self, collected: &Collected) -> (Comparison, Vec<(DiffFile, Bytes)>) {
        let has_pairs = !(self.originals.is_empty() || collected.artifacts.is_empty());
        let Some(options) = self.request.diff.as_ref().filter(|_| has_pairs) else { return Default::default() };
        let Executor { grant, workspace, .. } = &self.executor;
        let differ = grant.pool.factory.host.inspectors.differ(options, MAX_LISTED_DIFF_BYTES);
        let outputs: Vec<_> = collected.artifacts.iter().map(|artifact| workspace.output_source(artifact)).collect();
        let (inputs, directory) = (self.originals.sources(), grant.rules.output_directory());
        let comparison = match self.request.merge {
            true => {
                merging::merge_outputs(differ, Some(&grant.pool), [&inputs, &outputs], &directory, Selection::default())
                    .await
            }
            false => (differ.compare_outputs(&inputs, &outputs, &directory).await, Vec::new()),
        };
        self.trace.finish("diff");
        comparison
    }
}

fn script(request: &RunRequest) -> Script<'_> {
    let (source, name, args) = match (request.command.split_first(), request.script_name.as_str()) {
        (Some((program, args)), _) => (None, program.as_str(), args),
        (None, "") => (Some(strip_bom(&request.code)), RunRequest::DEFAULT_SCRIPT_NAME, &request.args[..]),
        (None, name) => (Some(strip_bom(&request.code)), name, &request.args[..]),
    };
    Script { source, name, args, whole_stdout: request.whole_stdout, options: code_options(request) }
}

fn code_options(request: &RunRequest) -> CodeOptions<'_> {
    CodeOptions {
        env: Some(&request.env),
        time_zone: &request.time_zone,
        seed: request.seed,
        stdin: Stdin::unless_empty(&request.stdin).or(request.stdin_on_request.then_some(Stdin::OnRequest)),
        inline_figures: request.inline_figures,
        show_value: request.for_model.is_some(),
    }
}
