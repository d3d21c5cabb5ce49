//! One run: inputs in, code through the worker, and the result out.

use std::{future::pending, sync::Arc};

use tokio::{
    runtime::Handle,
    sync::mpsc::{self, Sender},
    task::spawn_blocking,
};
use tokio_util::sync::DropGuard;

use super::{
    CALLER_PATIENCE, Event, RunError,
    account::{Account, Trace},
    check::{Checker, Finding, local_modules},
    collect::{Collected, collect},
    egress,
    execution::{self, Execution},
    output::Output,
    pool::Pool,
    queue::Slot,
    record::Record,
    worker::Worker,
    workspace::Workspace,
};
use crate::{
    api::PIECE_BYTES,
    jail::Step,
    policy::{Capability, Layer, Limits, RelativePath, Rules, RunResult, RunSpec, Stream},
};

/// A request that has been found in order, and has had its turn.
pub struct Admission {
    pub spec: RunSpec,
    pub limits: Limits,
    pub checker: Checker,
    pub trace: Trace,
    pub record: Record,
    pub slot: Option<Slot>,
}

/// A request that has its jail. Dropping it cancels the run.
pub struct Run {
    workspace: Workspace,
    worker: Worker,
    _proxy: Option<DropGuard>,
    spec: RunSpec,
    checker: Checker,
    trace: Trace,
    record: Record,
    _slot: Option<Slot>,
}

/// Runs code of Anvil's own, with only the kernel around it, outside the queue and the log.
pub async fn errand(pool: &Arc<Pool>, spec: RunSpec) -> Result<RunResult, RunError> {
    let nursery = &pool.nursery;
    let rules = Rules::kernel_only(&nursery.profile, &nursery.roots).into();
    let (checker, limits) = (Checker { pool: pool.clone(), rules, uid: 0 }, nursery.profile.limits.defaults());
    let admission = Admission { spec, limits, checker, trace: Trace::start(), record: Record::unlogged(), slot: None };
    let (events, mut unread) = mpsc::channel(1);
    let discard = async { while unread.recv().await.is_some() {} };
    tokio::join!(Run::new(admission).await?.execute(events, pending()), discard).0
}

impl Run {
    pub(super) async fn new(admission: Admission) -> Result<Self, RunError> {
        let Admission { spec, limits, checker, mut trace, mut record, slot } = admission;
        let prepared = async {
            let (mut worker, rules) = (checker.pool.take().await?, &checker.rules);
            worker.jail.resize((&limits).into()).await?;
            worker.observer.rules.get_or_init(|| rules.clone());
            let mut proxy = None;
            if rules.grants(Capability::Network) {
                proxy =
                    Some(egress::start(worker.jail.listen().await?, rules.clone(), worker.observer.journal.clone()));
            }
            Ok((Workspace::new(&worker.jail, limits)?, worker, proxy))
        };
        let (workspace, worker, _proxy) = record.note_failure(prepared.await)?;
        trace.finish("jail");
        Ok(Self { workspace, worker, _proxy, spec, checker, trace, record, _slot: slot })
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

    /// Checks the code, and runs it until it ends, passes a limit, or `cancelled` completes.
    pub async fn execute(
        self,
        events: Sender<Event>,
        cancelled: impl Future<Output = ()>,
    ) -> Result<RunResult, RunError> {
        let Self { workspace, mut worker, _proxy, spec, checker, mut trace, mut record, _slot } = self;
        let (run_id, limits) = (record.run_id.clone(), workspace.limits);
        let (rules, journal) = (&checker.rules, worker.observer.journal.clone());
        let result = async {
            trace.finish("inputs");
            let finding = checker.check(spec.source(), local_modules(workspace.inputs.keys()), &journal).await?;
            if rules.applies(Layer::Precheck) {
                trace.finish("precheck");
            }
            let (execution, collected) = if let Finding::Blocked { reason } = finding {
                (Execution::blocked(reason), Collected::default())
            } else {
                let execution = execution::execute(&mut worker, &spec, rules, limits, &events, cancelled).await?;
                trace.finish("run");
                send_rest(Stream::Stdout, &execution.stdout, &events).await?;
                send_rest(Stream::Stderr, &execution.stderr, &events).await?;
                let collected = spawn_blocking(move || {
                    collect(&workspace, &mut |path, piece| {
                        Handle::current().block_on(send(&events, Event::Piece(path, piece)))
                    })
                });
                let collected = collected.await.step("collect the artifacts")??;
                trace.finish("collect");
                (execution, collected)
            };
            let account = Account { run_id, execution, collected, observed: journal.take(rules), trace };
            Ok(account.into_result(rules, &limits, std::mem::take(&mut worker.notices)))
        };
        let result = record.note_failure(result.await)?;
        record.note_result(&result);
        Ok(result)
    }
}

/// Sends what the caller has not had live, so that the events add up to the result's output.
async fn send_rest(stream: Stream, output: &Output, events: &Sender<Event>) -> Result<(), RunError> {
    for piece in output.kept[output.sent_bytes..].chunks(PIECE_BYTES) {
        send(events, Event::Output(stream, output.kept.slice_ref(piece))).await?;
    }
    Ok(())
}

async fn send(events: &Sender<Event>, event: Event) -> Result<(), RunError> {
    events.send_timeout(event, CALLER_PATIENCE).await.map_err(|_| RunError::CallerGone)
}
