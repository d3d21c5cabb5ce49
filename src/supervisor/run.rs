//! One run: inputs in, code through the worker, and the result out.

use bytes::Bytes;
use tokio::{runtime::Handle, sync::mpsc::Sender, task::spawn_blocking};

use super::{
    CALLER_PATIENCE, Event, RunError,
    collect::collect,
    execution::{self, Execution},
    output::Capture,
    queue::Slot,
    record::Record,
    watchdog::Verdict,
    worker::Worker,
    workspace::Workspace,
};
use crate::{
    api::PIECE_BYTES,
    jail::{self, Step},
    policy::{Limits, Outcome, RelativePath, RunResult, RunSpec, Stream},
};

/// A request that has its jail. Dropping it cancels the run.
pub struct Run {
    workspace: Workspace,
    worker: Worker,
    spec: RunSpec,
    record: Record,
    _slot: Slot,
}

impl Run {
    pub(super) async fn new(
        mut record: Record,
        slot: Slot,
        mut worker: Worker,
        spec: RunSpec,
        limits: Limits,
    ) -> Result<Self, RunError> {
        let resized = worker.jail.resize((&limits).into()).await;
        let workspace = resized.and_then(|()| Workspace::new(&worker.jail, limits));
        let workspace = record.note_failure(workspace.map_err(RunError::from))?;
        Ok(Self { workspace, worker, spec, record, _slot: slot })
    }

    pub fn id(&self) -> &str {
        &self.record.run_id
    }

    /// Lowers the limit on output, for a caller that could not take more.
    pub fn keep_output_within(&mut self, bytes: u64) {
        self.workspace.limits.output_bytes = self.workspace.limits.output_bytes.min(bytes);
    }

    /// Adds a piece of an input. One without a path continues the file before it.
    pub async fn add_input(&mut self, path: Option<&str>, content: &[u8]) -> Result<(), RunError> {
        let path = path.map(RelativePath::new).transpose();
        // Writing to memory is quicker than a hand-over to another thread, and a message is at most a few MB.
        let written = path.map_err(RunError::from).and_then(|path| self.workspace.write(path, content));
        tokio::task::consume_budget().await;
        self.record.note_failure(written)
    }

    /// Runs the code until it ends, passes a limit, or `cancelled` completes.
    pub async fn execute(
        self,
        events: Sender<Event>,
        cancelled: impl Future<Output = ()>,
    ) -> Result<RunResult, RunError> {
        let Self { workspace, mut worker, spec, mut record, _slot } = self;
        let (run_id, limits) = (record.run_id.clone(), workspace.limits);
        let result = async {
            let Execution { mut outcome, mut reason, exit_code, signal, usage, stdout, stderr } =
                execution::execute(&mut worker, &spec, limits, &events, cancelled).await?;
            let (stdout, stdout_dropped_bytes) = send_rest(Stream::Stdout, stdout, &events).await?;
            let (stderr, stderr_dropped_bytes) = send_rest(Stream::Stderr, stderr, &events).await?;
            let collected = spawn_blocking(move || {
                collect(&workspace, &mut |path, piece| {
                    Handle::current().block_on(send(&events, Event::Piece(path, piece)))
                })
            });
            let collected = collected.await.step("collect the artifacts")??;
            if collected.is_past_disk_limit && matches!(outcome, Outcome::Ok | Outcome::Error) {
                Verdict(outcome, reason) = Verdict::disk(&limits);
            }
            Ok(RunResult {
                run_id,
                outcome,
                reason,
                exit_code,
                signal,
                stdout,
                stderr,
                stdout_dropped_bytes,
                stderr_dropped_bytes,
                denials: Vec::new(),
                artifacts: collected.artifacts,
                deleted: collected.deleted,
                left_out: collected.left_out,
                usage,
                isolation: jail::RUNG.to_owned(),
                notices: std::mem::take(&mut worker.notices),
            })
        };
        let result = record.note_failure(result.await)?;
        record.note_result(&result);
        Ok(result)
    }
}

/// Sends what the caller has not had live, so that the events add up to the result's output.
async fn send_rest(stream: Stream, capture: Capture, events: &Sender<Event>) -> Result<(Bytes, u64), RunError> {
    let sent_bytes = capture.sent_bytes;
    let (kept, dropped_bytes) = capture.finish();
    for piece in kept[sent_bytes..].chunks(PIECE_BYTES) {
        send(events, Event::Output(stream, kept.slice_ref(piece))).await?;
    }
    Ok((kept, dropped_bytes))
}

async fn send(events: &Sender<Event>, event: Event) -> Result<(), RunError> {
    events.send_timeout(event, CALLER_PATIENCE).await.map_err(|_| RunError::CallerGone)
}
