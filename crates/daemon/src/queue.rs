//! Tracks every live run and session, and shares the turns and the memory budget among their callers.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock, Weak},
    time::{Duration, Instant},
};

use anvil_jail::WorkDir;
use anvil_policy::Megabytes;
use anvil_protocol::{LiveRun, Outcome};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::{error::RunError, verdict::StopCause};

/// By default the memory budget is three quarters of the host's memory. A third of it is then the last quarter.
const ROLLBACK_BUDGET_DIVISOR: u64 = 3;

#[derive(Clone, Copy)]
pub struct Quota {
    pub total: u32,
    pub per_user: u32,
}

#[derive(Clone, Copy)]
pub struct Quotas {
    pub running: Quota,
    pub queued: Quota,
    /// Sessions are counted apart, so that they take no turn from a run.
    pub sessions: Quota,
    /// For all runs and sessions together.
    pub memory_bytes: u64,
}

/// Who holds a slot, and for what.
pub struct SlotOwner {
    pub uid: u32,
    /// Empty for a check or a diff, which `anvil ps` does not list.
    pub run_id: String,
    pub profile: String,
}

impl SlotOwner {
    pub fn unlisted(uid: u32) -> Self {
        Self { uid, run_id: String::new(), profile: String::new() }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Queued,
    Running,
    Session,
}

pub struct Queue(watch::Sender<QueueState>);

struct QueueState {
    quotas: Quotas,
    /// By number, which is the order of arrival.
    entries: BTreeMap<u64, QueueEntry>,
    next_number: u64,
    is_closed: bool,
}

struct QueueEntry {
    owner: SlotOwner,
    phase: Phase,
    /// Wakes a queued run when its turn comes.
    wake: Option<oneshot::Sender<()>>,
    since: Instant,
    memory_bytes: u64,
    /// What a session keeps in order to roll back. It has a budget of its own.
    rollback_bytes: u64,
    /// A session's working directory. The reference is weak, so that it keeps no ended jail's files in memory.
    work_dir: Option<Weak<WorkDir>>,
    stop: Arc<StopSignal>,
}

#[derive(Default)]
struct StopSignal {
    cause: OnceLock<StopCause>,
    token: CancellationToken,
}

/// A run's or session's place in the queue. Dropping it gives the place up.
pub struct Slot {
    number: u64,
    state: watch::Sender<QueueState>,
    stop: Arc<StopSignal>,
}

impl Slot {
    /// Updates the memory that this slot counts against the budget. `update` gets the previous figure.
    pub fn update_memory(&self, update: impl FnOnce(u64) -> u64) {
        self.state.send_if_modified(|state| {
            if let Some(entry) = state.entries.get_mut(&self.number) {
                entry.memory_bytes = update(entry.memory_bytes);
            }
            state.enforce_memory_budget();
            // Nothing that waits on the queue depends on memory, so nothing is woken.
            false
        });
    }

    /// Sets what this session keeps in order to roll back. Returns false if all sessions together would keep too much.
    pub fn reserve_for_rollback(&self, bytes: u64) -> bool {
        let mut fits = false;
        self.state.send_if_modified(|state| {
            let total: u64 = state.entries.values().map(|entry| entry.rollback_bytes).sum();
            let bytes_left = (state.quotas.memory_bytes / ROLLBACK_BUDGET_DIVISOR).saturating_sub(total);
            if let Some(entry) =
                state.entries.get_mut(&self.number).filter(|it| bytes <= it.rollback_bytes + bytes_left)
            {
                (entry.rollback_bytes, fits) = (bytes, true);
            }
            false
        });
        fits
    }

    /// Lets the owner of this session look for a file while a step runs.
    pub fn share_work_dir(&self, work_dir: Weak<WorkDir>) {
        self.state.send_if_modified(|state| {
            state.entries.entry(self.number).and_modify(|entry| entry.work_dir = Some(work_dir));
            false
        });
    }

    pub fn run_id(&self) -> String {
        self.state.borrow().entries.get(&self.number).map(|entry| entry.owner.run_id.clone()).unwrap_or_default()
    }

    /// Set once `anvil cancel` or the memory budget has ended this run.
    pub fn stop_cause(&self) -> Option<StopCause> {
        self.stop.cause.get().cloned()
    }

    /// Waits until there is a `stop_cause`.
    pub fn stopped(&self) -> impl Future<Output = RunError> + use<> {
        let stop = self.stop.clone();
        async move {
            stop.token.cancelled().await;
            RunError::Stopped(stop.cause.get().map(|cause| cause.killed().reason).unwrap_or_default())
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.state.send_modify(|state| {
            state.entries.remove(&self.number);
            state.give_turns();
        });
    }
}

impl QueueEntry {
    fn stop(&self, cause: StopCause) {
        self.stop.cause.get_or_init(|| cause);
        self.stop.token.cancel();
    }

    fn belongs_to(&self, uid: Option<u32>) -> bool {
        uid.is_none_or(|uid| uid == self.owner.uid)
    }

    fn is_listed_for(&self, uid: Option<u32>) -> bool {
        !self.owner.run_id.is_empty() && self.belongs_to(uid)
    }
}

impl QueueState {
    fn count(&self, phase: Phase, uid: Option<u32>) -> u32 {
        self.entries.values().filter(|entry| entry.phase == phase && entry.belongs_to(uid)).count() as u32
    }

    fn has_room(&self, phase: Phase, quota: Quota, uid: u32) -> bool {
        self.count(phase, None) < quota.total && self.count(phase, Some(uid)) < quota.per_user
    }

    /// `phase` is `Queued` for a run, and `Session` for a session.
    fn check_room(&self, phase: Phase, uid: u32) -> Result<(), RunError> {
        let Quotas { running, queued, sessions, .. } = self.quotas;
        let own = |phase| self.count(phase, Some(uid));
        match phase {
            _ if self.is_closed => Err(RunError::DaemonStopping),
            Phase::Session if self.has_room(Phase::Session, sessions, uid) => Ok(()),
            Phase::Session => Err(RunError::TooManySessions(own(Phase::Session))),
            _ if self.has_room(Phase::Running, running, uid) || self.has_room(Phase::Queued, queued, uid) => Ok(()),
            _ => Err(RunError::QueueFull { running: own(Phase::Running), queued: own(Phase::Queued) }),
        }
    }

    /// The next turn goes to the caller with the fewest running, so that one caller's backlog holds up nobody else.
    fn give_turns(&mut self) {
        while self.count(Phase::Running, None) < self.quotas.running.total {
            let mut running_by_uid = HashMap::<_, u32>::new();
            for entry in self.entries.values().filter(|entry| entry.phase == Phase::Running) {
                *running_by_uid.entry(entry.owner.uid).or_default() += 1;
            }
            let running = |entry: &&mut QueueEntry| running_by_uid.get(&entry.owner.uid).copied().unwrap_or_default();
            let queued = self.entries.values_mut().filter(|entry| entry.phase == Phase::Queued);
            let eligible = queued.filter(|entry| running(entry) < self.quotas.running.per_user);
            let Some(next) = eligible.min_by_key(running) else { return };
            next.phase = Phase::Running;
            if let Some(wake) = next.wake.take() {
                let _ = wake.send(());
            }
        }
    }

    /// Past the budget, the caller who holds the most memory loses their largest run.
    fn enforce_memory_budget(&self) {
        let live = || self.entries.values().filter(|entry| entry.stop.cause.get().is_none());
        if live().map(|entry| entry.memory_bytes).sum::<u64>() <= self.quotas.memory_bytes {
            return;
        }
        let mut bytes_by_uid = HashMap::<_, u64>::new();
        for entry in live() {
            *bytes_by_uid.entry(entry.owner.uid).or_default() += entry.memory_bytes;
        }
        if let Some(largest) = live().max_by_key(|entry| (bytes_by_uid[&entry.owner.uid], entry.memory_bytes)) {
            let (budget, held) = (Megabytes(self.quotas.memory_bytes), Megabytes(largest.memory_bytes));
            let detail = format!("all runs together passed the daemon's {budget} budget, and this one held {held}");
            largest.stop(StopCause::new(Outcome::MemoryLimit, detail));
        }
    }
}

/// Where a method takes an optional uid, `None` means every caller.
impl Queue {
    pub fn new(quotas: Quotas) -> Self {
        Self(watch::Sender::new(QueueState { quotas, entries: BTreeMap::new(), next_number: 0, is_closed: false }))
    }

    pub fn quotas(&self) -> Quotas {
        self.0.borrow().quotas
    }

    /// Runs that are already admitted stay, even if the new quotas are lower.
    pub fn set_quotas(&self, quotas: Quotas) {
        self.0.send_modify(|state| {
            state.quotas = quotas;
            state.give_turns();
        });
    }

    pub async fn wait_for_turn(&self, owner: SlotOwner) -> Result<Slot, RunError> {
        let (wake, turn) = oneshot::channel();
        // The slot exists during the wait, so that a caller who disconnects gives up its place.
        let slot = self.add(owner, Phase::Queued, Some(wake))?;
        tokio::select! {
            biased;
            _ = turn => Ok(slot),
            error = slot.stopped() => Err(error),
        }
    }

    /// This never waits. A session's tool may open another session, and the two would then wait for each other.
    pub fn open_session(&self, owner: SlotOwner) -> Result<Slot, RunError> {
        self.add(owner, Phase::Session, None)
    }

    fn add(&self, owner: SlotOwner, phase: Phase, wake: Option<oneshot::Sender<()>>) -> Result<Slot, RunError> {
        let stop = Arc::<StopSignal>::default();
        let mut number = Err(RunError::DaemonStopping);
        self.0.send_modify(|state| {
            number = state.check_room(phase, owner.uid).map(|()| state.next_number);
            if number.is_ok() {
                let entry = QueueEntry {
                    owner,
                    phase,
                    wake,
                    since: Instant::now(),
                    memory_bytes: 0,
                    rollback_bytes: 0,
                    work_dir: None,
                    stop: stop.clone(),
                };
                state.entries.insert(state.next_number, entry);
                state.next_number += 1;
                state.give_turns();
            }
        });
        Ok(Slot { number: number?, state: self.0.clone(), stop })
    }

    pub fn count(&self, phase: Phase, uid: Option<u32>) -> u32 {
        self.0.borrow().count(phase, uid)
    }

    pub fn list(&self, uid: Option<u32>) -> Vec<LiveRun> {
        let describe = |QueueEntry { owner, phase, since, memory_bytes, .. }: &QueueEntry| LiveRun {
            run_id: owner.run_id.clone(),
            uid: owner.uid,
            profile: owner.profile.clone(),
            state: String::from(match phase {
                Phase::Queued => "queued",
                Phase::Running => "running",
                Phase::Session => "session",
            }),
            age_seconds: since.elapsed().as_millis() as f64 / 1000.0,
            memory_bytes: *memory_bytes,
        };
        self.0.borrow().entries.values().filter(|entry| entry.is_listed_for(uid)).map(describe).collect()
    }

    /// Returns `None` if `uid` has no such session.
    pub fn work_dir_of(&self, session_id: &str, uid: u32) -> Option<Weak<WorkDir>> {
        let state = self.0.borrow();
        let is_wanted = |entry: &&QueueEntry| entry.belongs_to(Some(uid)) && entry.owner.run_id == session_id;
        state.entries.values().find(is_wanted)?.work_dir.clone()
    }

    /// Returns false if `uid` has no such run.
    pub fn cancel(&self, run_id: &str, uid: Option<u32>, cancelled_by: u32) -> bool {
        let state = self.0.borrow();
        let is_wanted = |entry: &&QueueEntry| entry.is_listed_for(uid) && entry.owner.run_id == run_id;
        let Some(entry) = state.entries.values().find(is_wanted) else { return false };
        entry.stop(StopCause::new(Outcome::Cancelled, format!("cancelled by uid {cancelled_by}")));
        true
    }

    /// Calls `task` once each `period` while runs come and go, and once more after the last.
    pub fn repeat_while_active(&self, period: Duration, task: fn()) {
        let mut state = self.0.subscribe();
        tokio::spawn(async move {
            while state.changed().await.is_ok() {
                tokio::time::sleep(period).await;
                task();
            }
        });
    }

    /// Admits nothing more.
    pub fn close(&self) {
        self.0.send_modify(|state| state.is_closed = true);
    }

    /// Returns once the queue has been empty for `period`.
    pub async fn idle_for(&self, period: Duration) {
        let mut state = self.0.subscribe();
        while state.wait_for(|state| state.entries.is_empty()).await.is_ok() {
            if tokio::time::timeout(period, state.changed()).await.is_err() {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_owner_gets_the_working_directory_of_a_session() {
        let quota = Quota { total: 1, per_user: 1 };
        let queue = Queue::new(Quotas { running: quota, queued: quota, sessions: quota, memory_bytes: 1 });
        let slot = queue.open_session(SlotOwner { uid: 1000, run_id: "id".into(), profile: String::new() }).unwrap();
        slot.share_work_dir(Weak::new());
        let is_found = |(id, uid)| queue.work_dir_of(id, uid).is_some();
        assert_eq!([("id", 1000), ("id", 1001), ("id", 0), ("other", 1000)].map(is_found), [true, false, false, false]);
        drop(slot);
        assert!(!is_found(("id", 1000)));
    }
}
