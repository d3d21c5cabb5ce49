//! A jail in use: inputs in, code through the worker, and the result out. A session does that many times.

pub mod originals;

use std::{future::pending, mem, pin::pin, sync::Arc};

use anvil_jail::Step;
use anvil_policy::{Capability, Layer, Limits, RelativePath, Rules};
use anvil_precheck::History;
use anvil_protocol::{
    Diff, Outcome, PIECE_BYTES, Stream,
    mirrors::{RunResult, RunSpec, StepResult},
};
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream};
use tokio::{
    runtime::Handle,
    sync::mpsc::{self, Sender},
    task::spawn_blocking,
};
use tokio_util::sync::DropGuard;

use self::originals::{Originals, ROOM_BYTES};
use crate::{
    egress,
    execution::{
        Execution,
        collect::{self, Collected},
        event_loop::{Watch, Word, Words},
        limit_monitor::Watchdog,
        log_record::Record,
        output::{Capture, Output},
        precheck::{Checked, Checker, Finding, local_modules},
        result_builder::{Account, Trace},
        workspace::Workspace,
    },
    queue::{Slot, Ticket},
    session::tool_calls::Calls,
    supervisor::{CALLER_PATIENCE, Event, RunError},
    workers::{
        Worker,
        pool::Pool,
        run_config::{Briefing, Code},
    },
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
    pub(crate) workspace: Workspace,
    originals: Originals,
    pub(crate) worker: Worker,
    _proxy: Option<DropGuard>,
    pub(crate) spec: RunSpec,
    pub(crate) checker: Checker,
    pub(crate) history: History,
    /// From the first code that is sent.
    pub(crate) watchdog: Option<Watchdog>,
    pub(crate) trace: Trace,
    pub(crate) record: Record,
    slot: Option<Slot>,
}

/// One piece of code, and whom it answers to.
pub struct Turn<'a> {
    pub code: Code<'a>,
    pub limits: Limits,
    pub calls: Option<&'a mut Calls>,
    pub is_output_live: bool,
    pub events: &'a Sender<Event>,
    pub words: Words<'a>,
}

/// Runs code of Anvil's own, with only the kernel around it, outside the queue and the log.
pub fn errand(pool: &Arc<Pool>, spec: RunSpec) -> BoxFuture<'static, Result<RunResult, RunError>> {
    let factory = &pool.factory;
    let rules = Rules::kernel_only(&factory.profile, factory.host.isolation, &factory.roots).into();
    let (checker, limits) = (Checker { pool: pool.clone(), rules, uid: 0 }, factory.profile.limits.defaults());
    let admission = Admission { spec, limits, checker, trace: Trace::start(), record: Record::unlogged(), slot: None };
    let (events, mut unread) = mpsc::channel(1);
    let discard = async move { while unread.recv().await.is_some() {} };
    // Boxed, because checking a run may itself take an errand.
    async move { tokio::join!(Run::new(admission).await?.execute(events, pending()), discard).0 }.boxed()
}

impl Run {
    pub(crate) async fn new(admission: Admission) -> Result<Self, RunError> {
        let Admission { spec, limits, mut checker, mut trace, mut record, slot } = admission;
        let prepared = async {
            let mut worker = checker.pool.take().await?;
            if worker.jail.layout != checker.rules.roots.layout {
                checker.rules = checker.rules.placed_in(&worker.jail.layout).into();
            }
            let rules = &checker.rules;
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
        checker.note_refused_capabilities(&worker.observer.journal);
        trace.finish("jail");
        let (history, originals) = Default::default();
        Ok(Self { workspace, originals, worker, _proxy, spec, checker, history, watchdog: None, trace, record, slot })
    }

    pub fn id(&self) -> &str {
        &self.record.run_id
    }

    pub(crate) fn ticket(&self) -> Option<Ticket> {
        self.slot.as_ref().map(|slot| slot.0.clone())
    }

    /// Lowers the limit on output, for a caller that could not take more.
    pub fn keep_output_within(&mut self, bytes: u64) {
        self.workspace.limits.output_bytes = self.workspace.limits.output_bytes.min(bytes);
    }

    /// Adds a piece of an input. One without a path continues the file before it.
    pub async fn add_input(&mut self, path: Option<&str>, content: &[u8]) -> Result<(), RunError> {
        // Writing to memory is quicker than a hand-over to another thread, and a piece is seldom more than a few MB.
        let written = self.workspace.write(path, content);
        if self.spec.diff.is_some() && written.is_ok() {
            self.originals.add(path.map(RelativePath::new).transpose()?, content);
        }
        tokio::task::consume_budget().await;
        if let Some(Slot(ticket)) = &self.slot {
            ticket.charge(|held| held + content.len() as u64);
            ticket.verdict().map_or(Ok(()), |verdict| Err(RunError::Ended(verdict.1)))?;
        }
        self.record.note_failure(written)
    }

    /// Checks the code, and runs it until it ends, passes a limit, or `cancelled` completes.
    pub async fn execute(
        mut self,
        events: Sender<Event>,
        cancelled: impl Future<Output = ()> + Send,
    ) -> Result<RunResult, RunError> {
        let (source, limits) = (mem::take(&mut self.spec.code), self.workspace.limits);
        let words = pin!(cancelled.map(|()| Word::Cancel).into_stream().chain(stream::pending()));
        let code = Code::new(&source, self.worker.jail.layout.script(&self.spec.script_name));
        let turn = Turn { code, limits, calls: None, is_output_live: true, events: &events, words: &mut { words } };
        let result = self.take_turn(turn).await?.result;
        self.checker.pool.retire(self.worker, &source);
        Ok(result)
    }

    pub(crate) async fn take_turn(&mut self, turn: Turn<'_>) -> Result<StepResult, RunError> {
        let step = self.check_and_run(turn).await;
        let step = self.record.note_failure(step)?;
        self.record.note_result(&step.result);
        Ok(step)
    }

    async fn check_and_run(&mut self, turn: Turn<'_>) -> Result<StepResult, RunError> {
        let (rules, journal) = (self.checker.rules.clone(), self.worker.observer.journal.clone());
        let (limits, events) = (turn.limits, turn.events);
        self.workspace.check_inputs()?;
        // Later, a session's threads may have changed them.
        if self.watchdog.is_none() {
            collect::stamp_large_inputs(&mut self.workspace).await;
        }
        if let Some(options) = &self.spec.diff {
            anvil_inspector::check_diff_options(options, self.workspace.files.keys().map(RelativePath::as_str))?;
            self.originals.close(&self.workspace);
        }
        self.trace.finish("inputs");
        let modules = local_modules(self.workspace.files.keys());
        let Checked { finding, history, .. } =
            self.checker.check(turn.code.source, modules, &self.history, &journal).await?;
        if rules.applies(Layer::Precheck) {
            self.trace.finish("precheck");
        }
        let (mut execution, collected) = if let Finding::Blocked { reason } = finding {
            (Execution::blocked(reason), Collected::default())
        } else {
            let execution = self.run(turn, &rules).await?;
            self.history.advance(history, execution.verdict.0 == Outcome::Ok);
            self.trace.finish("run");
            let collected = self.collect(events).await?;
            self.trace.finish("collect");
            (execution, collected)
        };
        let diffs = self.compare(&execution, &collected).await;
        let state_lost = !execution.is_worker_alive || collected.is_past_disk_limit;
        let (value_json, trace) = (mem::take(&mut execution.value_json), mem::replace(&mut self.trace, Trace::start()));
        let (run_id, observed) = (self.id().to_owned(), journal.take(&rules));
        let account = Account { run_id, execution, collected, diffs, observed, trace };
        let result = account.into_result(&rules, &limits, mem::take(&mut self.worker.notices));
        Ok(StepResult { result, value_json, state_lost })
    }

    async fn run(&mut self, turn: Turn<'_>, rules: &Rules) -> Result<Execution, RunError> {
        let Turn { code, limits, calls, is_output_live, events, words } = turn;
        let (ticket, worker) = (self.ticket(), &mut self.worker);
        let watchdog = match &mut self.watchdog {
            Some(watchdog) => watchdog.restart(limits),
            unstarted => {
                worker.control.queue(&Briefing::new(&self.spec, rules, &limits, &worker.jail));
                unstarted.insert(Watchdog::start(worker, limits, ticket)?)
            }
        };
        worker.observer.journal.follow(&code.path);
        worker.control.queue(&code);
        worker.set_paused(false);
        let capture = if self.spec.whole_stdout { Capture::whole } else { Capture::new };
        let (stdout, stderr) = (capture(limits.output_bytes), Capture::new(limits.output_bytes));
        let watch = Watch { worker, watchdog, calls, events, is_output_live, stdout, stderr };
        let execution = Execution::of(watch, rules, words).await;
        if is_output_live {
            send_rest(Stream::Stdout, &execution.stdout, events).await?;
            send_rest(Stream::Stderr, &execution.stderr, events).await?;
        }
        Ok(execution)
    }

    async fn compare(&mut self, execution: &Execution, collected: &Collected) -> Vec<Diff> {
        let is_wanted = !(self.originals.is_empty() || collected.artifacts.is_empty());
        let Some(options) = self.spec.diff.as_ref().filter(|_| is_wanted && execution.verdict.0 != Outcome::Cancelled)
        else {
            return Vec::new();
        };
        let differ = self.checker.pool.factory.host.inspectors.differ(options, ROOM_BYTES);
        let output_directory = self.checker.rules.output_directory();
        let diffs = self.originals.compare(&self.workspace, &collected.artifacts, &output_directory, differ).await;
        self.trace.finish("diff");
        diffs
    }

    async fn collect(&mut self, events: &Sender<Event>) -> Result<Collected, RunError> {
        // A write through a shared mapping changes no stamp.
        if self.worker.observer.may_have_shared_mapping() {
            self.workspace.forget_stamps();
        }
        if collect::is_untouched(&self.workspace) {
            return Ok(Collected::default());
        }
        // The jail's threads must not go on unwatched while the caller takes the files.
        self.worker.set_paused(true);
        let (mut workspace, events) = (self.workspace.lend(), events.clone());
        let collecting = spawn_blocking(move || {
            let mut deliver = |path, piece| Handle::current().block_on(send(&events, Event::Piece(path, piece)));
            (collect::collect(&mut workspace, &mut deliver), workspace)
        });
        let collected;
        (collected, self.workspace) = collecting.await.step("collect the artifacts")?;
        collected
    }
}

/// Sends what the caller has not had live.
async fn send_rest(stream: Stream, output: &Output, events: &Sender<Event>) -> Result<(), RunError> {
    for piece in output.unsent.chunks(PIECE_BYTES) {
        send(events, Event::Output(stream, output.unsent.slice_ref(piece))).await?;
    }
    Ok(())
}

pub async fn send(events: &Sender<Event>, event: Event) -> Result<(), RunError> {
    events.send_timeout(event, CALLER_PATIENCE).await.map_err(|_| RunError::CallerGone)
}
