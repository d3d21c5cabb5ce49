//! Frozen copies of a session's worker: forks that stay stopped in its jail until one replaces it.
//!
//! The daemon permits one fork at a time. Hostile code can take that fork for itself, so nothing that the worker says
//! is relied on: the child is found from outside and stopped, or else everything in the jail is killed. seccomp keeps
//! jailed code from sending SIGCONT, and from leaving its process group.

use std::{
    fs,
    sync::{Arc, PoisonError, Weak, atomic::Ordering},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::{sync::watch, time::sleep};
use tokio_util::task::TaskTracker;

use super::worker::{Worker, WorkerExit};
use crate::{
    error::{Step, StepError},
    jail::{Backend, CleanupGuard},
    linux::keeper_client::Reaper,
    processes::{Cgroup, Process, read_status, reap_process_group, rlimits::MAX_COPIES},
    syscalls::{WorkerMemory, handler::HandlerState},
};

/// Bounds the time for which a child can run before it is found.
const SEARCH_INTERVAL: Duration = Duration::from_millis(10);

/// What must last until every process in the jail has been reaped.
type JailResources = (Option<Arc<Cgroup>>, Option<CleanupGuard>);

/// A worker's record of its jail's copies.
pub(crate) struct Copies {
    /// The first worker's pid.
    process_group: u32,
    unreaped: Vec<Arc<Process>>,
    resources: Weak<JailResources>,
    cleanup: TaskTracker,
}

/// Dropping it kills the copy.
pub struct FrozenCopy {
    /// Taken when the copy becomes the worker.
    process: Option<Arc<Process>>,
    exit: watch::Receiver<Option<WorkerExit>>,
}

/// A permit for one fork. If it is dropped while the child is unaccounted for, every process in the jail is killed.
pub struct PendingFork {
    parent: Arc<Process>,
    handler: Arc<HandlerState>,
    earlier_copies: Vec<Arc<Process>>,
    child: Option<Arc<Process>>,
    /// Set once it is certain that the permit has left no process running.
    is_settled: bool,
    process_group: u32,
    resources: Arc<JailResources>,
    cleanup: TaskTracker,
}

impl Copies {
    pub fn new(first_worker: &Process, resources: &Arc<JailResources>, cleanup: &TaskTracker) -> Self {
        let (resources, cleanup) = (Arc::downgrade(resources), cleanup.clone());
        Self { process_group: first_worker.pid, unreaped: Vec::new(), resources, cleanup }
    }
}

impl Worker {
    /// `None` if this jail can have no copy, or no more.
    pub fn permit_fork(&mut self) -> Option<PendingFork> {
        let copies = self.copies.as_mut()?;
        copies.unreaped.retain(|copy| copy.pid != self.process.pid && !copy.is_reaped());
        // A kernel that was built without this list gives no way to find the child.
        list_children(&self.process).filter(|_| (copies.unreaped.len() as u64) < MAX_COPIES)?;
        let pending = PendingFork {
            parent: self.process.clone(),
            handler: self.handler.clone(),
            earlier_copies: copies.unreaped.clone(),
            child: None,
            is_settled: false,
            process_group: copies.process_group,
            resources: copies.resources.upgrade()?,
            cleanup: copies.cleanup.clone(),
        };
        self.handler.may_fork.store(true, Ordering::SeqCst);
        Some(pending)
    }

    /// Ends the permit, and returns the frozen child if there is one. Give it a deadline.
    pub async fn finish_fork(&mut self, mut pending: PendingFork) -> Result<Option<FrozenCopy>, StepError> {
        let Some(process) = pending.settle().await? else { return Ok(None) };
        let reaper = match &self.jail.backend {
            Backend::Namespaces(keeper) => keeper.reaper(),
            Backend::HostDirectory { .. } => Reaper::default(),
        };
        let (announce_exit, exit) = watch::channel(None);
        let (copy, until_reaped) = (process.clone(), pending.resources.clone());
        pending.cleanup.spawn(async move {
            // Its parent reaps it. Once that has died, the daemon inherits it, or in a pid namespace the keeper does.
            let mut exit = copy.wait().await;
            if exit.is_none() && !copy.is_reaped() {
                exit = reaper.reap(&copy).await;
            }
            announce_exit.send_replace(Some(WorkerExit { exit, usage: None }));
            drop(until_reaped);
        });
        self.copies.iter_mut().for_each(|copies| copies.unreaped.push(process.clone()));
        Ok(Some(FrozenCopy { process: Some(process), exit }))
    }

    /// Makes `copy` the worker. It stays paused. The old worker must have been reaped.
    pub fn replace_with(&mut self, mut copy: FrozenCopy) -> Result<(), StepError> {
        const STEP: &str = "resume a frozen copy";
        let pid = copy.process().filter(|_| !self.is_alive()).ok_or("it has died").step(STEP)?.pid;
        let memory = {
            let _ids = self.jail.user.use_for_files();
            WorkerMemory::open(pid, self.jail.layout.own_proc.clone()).step(STEP)?
        };
        // If the copy had been reaped, its pid could have led to the memory of another process.
        self.process = copy.process.take_if(|process| !process.is_reaped()).ok_or("it has died").step(STEP)?;
        self.exit = copy.exit.clone();
        *self.handler.next_worker.lock().unwrap_or_else(PoisonError::into_inner) = Some(memory);
        self.jail.set_worker(&self.process);
        self.control.discard_pending();
        Ok(())
    }
}

impl PendingFork {
    /// Freezes the child soon after it appears. Poll this all the while that the permit lasts. It never returns.
    pub async fn watch(&mut self) {
        loop {
            sleep(SEARCH_INTERVAL).await;
            self.freeze_child();
        }
    }

    async fn settle(&mut self) -> Result<Option<Arc<Process>>, StepError> {
        self.is_settled |= self.handler.may_fork.swap(false, Ordering::SeqCst);
        loop {
            let was_stopped = !self.is_settled && self.child.is_none() && is_stopped(&self.parent)?;
            let children = self.freeze_child();
            // The list can skip a child if another is reaped as it is read, so two readings must agree.
            self.is_settled |= was_stopped && children == self.freeze_child() && is_stopped(&self.parent)?;
            if self.is_settled {
                return Ok(self.child.take());
            }
            // The fork has failed or is still going on. A process stops only once its call has returned.
            self.parent.set_paused(true);
            sleep(Duration::from_millis(1)).await;
        }
    }

    /// Returns the children that it looked at.
    fn freeze_child(&mut self) -> Vec<u32> {
        if self.is_settled {
            return Vec::new();
        }
        let children = list_children(&self.parent).unwrap_or_default();
        let is_known = |pid: u32| self.earlier_copies.iter().any(|copy| copy.pid == pid && !copy.is_reaped());
        let mut unknown = children.iter().filter(|pid| !is_known(**pid)).filter_map(|pid| Process::open(*pid).ok());
        // The pid may have passed to another process since it was listed.
        let is_child = |child: &Process| read_status(child.pid).is_some_and(|it| it.ppid as u32 == self.parent.pid);
        if let Some(child) = unknown.find(is_child) {
            child.set_paused(true);
            (self.child, self.is_settled) = (Some(child.into()), true);
        }
        children
    }
}

impl Drop for PendingFork {
    fn drop(&mut self) {
        let is_unused = self.handler.may_fork.swap(false, Ordering::SeqCst);
        let Some(group) = Pid::from_raw(self.process_group as i32) else { return };
        if is_unused || (self.is_settled && self.child.is_none()) {
            return;
        }
        let _ = kill_process_group(group, Signal::KILL);
        let (leader, until_reaped) = (self.process_group, self.resources.clone());
        self.cleanup.spawn(async move {
            while test_kill_process_group(group).is_ok() {
                reap_process_group(Some(leader)).await;
                sleep(SEARCH_INTERVAL).await;
            }
            drop(until_reaped);
        });
    }
}

impl FrozenCopy {
    /// `None` if the copy has died.
    pub fn process(&self) -> Option<&Arc<Process>> {
        self.process.as_ref().filter(|_| self.exit.borrow().is_none())
    }
}

impl Drop for FrozenCopy {
    fn drop(&mut self) {
        self.process.iter().for_each(|process| process.kill());
    }
}

/// The children of the main thread, which is the only one that a permit lets fork.
fn list_children(parent: &Process) -> Option<Vec<u32>> {
    let text = fs::read_to_string(format!("/proc/{0}/task/{0}/children", parent.pid)).ok()?;
    Some(text.split_whitespace().filter_map(|pid| pid.parse().ok()).collect())
}

/// Fails once the main thread has exited, because its children then have another parent.
fn is_stopped(process: &Process) -> Result<bool, StepError> {
    let status = read_status(process.pid).filter(|status| status.vmrss.is_some());
    Ok(status.ok_or("the worker has died").step("freeze a copy of the worker")?.state.starts_with('T'))
}
