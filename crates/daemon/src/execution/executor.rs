//! A worker that has been given to a request, with its working directory and its rules.

use std::sync::Arc;

use anvil_jail::{Step, StepError, Worker};
use anvil_policy::{Capability, Limits, Rules};
use anvil_protocol::File;
use tokio::{runtime::Handle, sync::mpsc::Sender, task::spawn_blocking};

use super::{
    collect::{self, Collected, PastDiskLimit},
    limit_monitor::LimitMonitor,
    responses::{ResponseEvent, send},
    workspace::Workspace,
};
use crate::{
    egress::{self, ProxyHandle},
    error::RunError,
    observations::{self, ObservationLog},
    queue::Slot,
    workers::{CodeMessage, CodeOptions, Pool, ReadyWorker, RunConfig, Stdin, WorkerMode},
};

/// What a request has been granted: its rules, and the pool that its worker comes from.
#[derive(Clone)]
pub struct Grant {
    pub uid: u32,
    pub rules: Arc<Rules>,
    pub pool: Arc<Pool>,
}

pub struct Executor {
    pub grant: Grant,
    /// For the next code that runs.
    pub limits: Limits,
    pub workspace: Workspace,
    pub worker: Worker,
    pub log: Arc<ObservationLog>,
    /// They go into the next result.
    pub notices: Vec<String>,
    pub proxy: Option<ProxyHandle>,
    /// Anvil's own scripts run outside the queue, and have none.
    pub slot: Option<Slot>,
}

impl Executor {
    /// Takes a waiting worker.
    pub async fn new(grant: Grant, limits: Limits, slot: Option<Slot>) -> Result<Self, RunError> {
        Self::with_worker(grant.pool.take().await?, grant, limits, slot).await
    }

    /// Fits the worker's jail to the request.
    pub async fn with_worker(
        ReadyWorker { mut worker, notices }: ReadyWorker,
        mut grant: Grant,
        limits: Limits,
        slot: Option<Slot>,
    ) -> Result<Self, RunError> {
        // Without namespaces, each jail has its directories at different paths.
        if worker.jail.layout != grant.rules.roots.layout {
            grant.rules = grant.rules.with_layout(&worker.jail.layout).into();
        }
        worker.jail.resize((&limits).into()).await?;
        let log = observations::observe(&mut worker, &grant.rules, &limits);
        let mut proxy = None;
        if grant.rules.grants(Capability::Network) {
            proxy = Some(egress::start(worker.jail.listen().await?, grant.rules.clone(), log.clone())?);
        }
        let workspace = Workspace::new(&worker.jail, limits);
        Ok(Self { grant, limits, workspace, worker, log, notices, proxy, slot })
    }

    /// Adds a piece of an input. A piece without a path continues the previous file.
    pub async fn add_input(&mut self, piece: &File) -> Result<(), RunError> {
        // This blocks, but a piece is seldom more than a few MB. That is written sooner than another thread is woken.
        let written = self.workspace.write(piece);
        tokio::task::consume_budget().await;
        if let Some(slot) = &self.slot {
            slot.update_memory(|held| held + piece.content.len() as u64);
            if let Some(cause) = slot.stop_cause() {
                return Err(RunError::Stopped(cause.killed().reason));
            }
        }
        written
    }

    /// Sends the worker its `RunConfig`, and starts to measure it. Call this once, before the first `send_code`.
    pub fn configure_worker(
        &mut self,
        mode: WorkerMode,
        script_name: &str,
        args: &[String],
        options: CodeOptions,
    ) -> Result<LimitMonitor, StepError> {
        let mut config =
            RunConfig::new(mode, script_name, args, options, &self.grant.rules, &self.limits, &self.worker);
        if let Some(certificates) = self.proxy.as_ref().and_then(ProxyHandle::certificates) {
            config.trust(certificates);
        }
        self.worker.control.queue(&config);
        if let Some(Stdin::Sent(bytes)) = options.stdin {
            self.send_stdin(bytes);
        }
        LimitMonitor::start(&self.worker, self.limits)
    }

    pub fn send_stdin(&mut self, bytes: &[u8]) {
        self.worker.control.queue(&bytes.len());
        self.worker.control.queue_bytes(bytes);
    }

    /// Moves to a new jail, which is empty. The workspace still knows which files the caller has.
    pub async fn replace_jail(&mut self) -> Result<(), RunError> {
        let mut new = Self::new(self.grant.clone(), self.limits, None).await?;
        new.slot = self.slot.take();
        new.workspace.files = std::mem::take(&mut self.workspace.files);
        new.workspace.forget_stamps();
        *self = new;
        Ok(())
    }

    pub fn send_code(&mut self, code: &CodeMessage) {
        self.log.set_script(&code.path);
        self.worker.control.queue(code);
        self.worker.set_paused(false);
    }

    /// Sends the caller each file that the code created or changed.
    pub async fn collect<E: ResponseEvent>(&mut self, events: &Sender<E>) -> Result<Collected, RunError> {
        self.collect_with(events, PastDiskLimit::CollectWhatFits).await
    }

    pub async fn collect_with<E: ResponseEvent>(
        &mut self,
        events: &Sender<E>,
        past_limit: PastDiskLimit,
    ) -> Result<Collected, RunError> {
        // A write through a shared mapping may leave a file's stamp as it was.
        if self.log.may_have_shared_mapping() {
            self.workspace.forget_stamps();
        }
        if collect::is_unchanged(&self.workspace) {
            return Ok(Collected::default());
        }
        // The limits are not checked while the caller takes the files, so the jail's threads must not run.
        self.worker.set_paused(true);
        let (mut workspace, events) = (self.workspace.take(), events.clone());
        let collecting = spawn_blocking(move || {
            let mut deliver = |piece| Handle::current().block_on(send(&events, E::file(piece)));
            (collect::collect(&mut workspace, past_limit, &mut deliver), workspace)
        });
        let (collected, workspace) = collecting.await.step("collect the artifacts")?;
        self.workspace = workspace;
        collected
    }

    /// Ends the jail in the background.
    pub fn retire(self) {
        self.grant.pool.retire(self.worker);
    }
}
