//! Knows every live run and session, and shares the turns and the memory out among their callers.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use anvil_policy::Megabytes;
use anvil_protocol::{LiveRun, Outcome};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::{execution::limit_monitor::Verdict, supervisor::RunError};

/// How many there may be of something: in all, and of one uid's.
#[derive(Clone, Copy)]
pub struct Quota {
    pub total: u32,
    pub per_user: u32,
}

#[derive(Clone, Copy)]
pub struct Quotas {
    pub running: Quota,
    pub queued: Quota,
    /// Counted apart, so that they take no turn from a run.
    pub sessions: Quota,
    pub memory_bytes: u64,
}

pub struct Queue(watch::Sender<State>);

struct State {
    quotas: Quotas,
    /// In the order of arrival.
    entries: BTreeMap<u64, Entry>,
    next_number: u64,
    is_closed: bool,
}

/// Whose a slot is. A check or a diff has no id, and is not listed.
#[derive(Default)]
pub struct Claim {
    pub uid: u32,
    pub run_id: String,
    pub profile: String,
}

struct Entry {
    claim: Claim,
    phase: Phase,
    turn: Option<oneshot::Sender<()>>,
    since: Instant,
    memory_bytes: u64,
    stop: Arc<Stop>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Queued,
    Running,
    Session,
}

#[derive(Default)]
struct Stop {
    verdict: OnceLock<Verdict>,
    signal: CancellationToken,
}

/// A run's line to the queue.
#[derive(Clone)]
pub struct Ticket {
    number: u64,
    state: watch::Sender<State>,
    stop: Arc<Stop>,
}

/// The right to run, until it is dropped.
pub struct Slot(pub Ticket);

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.state.send_modify(|state| {
            state.entries.remove(&self.0.number);
            state.give_turns();
        });
    }
}

impl Ticket {
    /// Says how much memory the run now holds, given what it was last said to.
    pub fn charge(&self, bytes: impl FnOnce(u64) -> u64) {
        self.state.send_if_modified(|state| {
            if let Some(entry) = state.entries.get_mut(&self.number) {
                entry.memory_bytes = bytes(entry.memory_bytes);
            }
            state.hold_to_budget();
            false
        });
    }

    /// Set once the run is to end for a reason outside itself.
    pub fn verdict(&self) -> Option<Verdict> {
        self.stop.verdict.get().cloned()
    }

    pub async fn stopped(&self) -> RunError {
        self.stop.signal.cancelled().await;
        RunError::Ended(self.verdict().map(|verdict| verdict.1).unwrap_or_default())
    }
}

impl Entry {
    fn end(&self, verdict: Verdict) {
        self.stop.verdict.get_or_init(|| verdict);
        self.stop.signal.cancel();
    }
}

impl State {
    /// With no uid, everyone's.
    fn count(&self, phase: Phase, uid: Option<u32>) -> u32 {
        self.entries
            .values()
            .filter(|entry| entry.phase == phase && uid.is_none_or(|uid| uid == entry.claim.uid))
            .count() as u32
    }

    fn has_room(&self, phase: Phase, quota: Quota, uid: u32) -> bool {
        self.count(phase, None) < quota.total && self.count(phase, Some(uid)) < quota.per_user
    }

    /// The next turn goes to the caller with the fewest, so that no long queue of one holds up another.
    fn give_turns(&mut self) {
        while self.count(Phase::Running, None) < self.quotas.running.total {
            let mut running = HashMap::<_, u32>::new();
            for entry in self.entries.values().filter(|entry| entry.phase == Phase::Running) {
                *running.entry(entry.claim.uid).or_default() += 1;
            }
            let turns = |entry: &&mut Entry| running.get(&entry.claim.uid).copied().unwrap_or_default();
            let waiting = self.entries.values_mut().filter(|entry| entry.phase == Phase::Queued);
            let Some(next) = waiting.filter(|entry| turns(entry) < self.quotas.running.per_user).min_by_key(turns)
            else {
                return;
            };
            next.phase = Phase::Running;
            next.turn.take().into_iter().for_each(|turn| _ = turn.send(()));
        }
    }

    /// Past the budget, the caller who holds the most loses their largest run.
    fn hold_to_budget(&self) {
        let live = || self.entries.values().filter(|entry| entry.stop.verdict.get().is_none());
        if live().map(|entry| entry.memory_bytes).sum::<u64>() <= self.quotas.memory_bytes {
            return;
        }
        let mut held = HashMap::<_, u64>::new();
        live().for_each(|entry| *held.entry(entry.claim.uid).or_default() += entry.memory_bytes);
        if let Some(largest) = live().max_by_key(|entry| (held[&entry.claim.uid], entry.memory_bytes)) {
            let (budget, own) = (Megabytes(self.quotas.memory_bytes), Megabytes(largest.memory_bytes));
            let reason =
                format!("killed: all runs together passed the daemon's {budget} budget, and this one held {own}");
            largest.end(Verdict(Outcome::MemoryLimit, reason));
        }
    }
}

impl Queue {
    pub fn new(quotas: Quotas) -> Self {
        Self(watch::Sender::new(State { quotas, entries: BTreeMap::new(), next_number: 0, is_closed: false }))
    }

    pub fn quotas(&self) -> Quotas {
        self.0.borrow().quotas
    }

    /// What has been admitted stays.
    pub fn set_quotas(&self, quotas: Quotas) {
        self.0.send_modify(|state| {
            state.quotas = quotas;
            state.give_turns();
        });
    }

    pub async fn enter(&self, claim: Claim) -> Result<Slot, RunError> {
        let (turn, given) = oneshot::channel();
        let uid = claim.uid;
        // Made before the wait, so that a caller who leaves the queue gives up its place.
        let slot = self.add(claim, Phase::Queued, Some(turn), |state| {
            let Quotas { running, queued, .. } = state.quotas;
            let has_room = state.has_room(Phase::Running, running, uid) || state.has_room(Phase::Queued, queued, uid);
            let [running, queued] = [Phase::Running, Phase::Queued].map(|phase| state.count(phase, Some(uid)));
            if has_room { Ok(()) } else { Err(RunError::QueueFull { running, queued }) }
        })?;
        tokio::select! {
            biased;
            _ = given => Ok(slot),
            ended = slot.0.stopped() => Err(ended),
        }
    }

    /// Never waits, since the session that would have to end first may be the one whose tool is asking.
    pub fn open_session(&self, claim: Claim) -> Result<Slot, RunError> {
        let uid = claim.uid;
        self.add(claim, Phase::Session, None, |state| {
            match state.has_room(Phase::Session, state.quotas.sessions, uid) {
                true => Ok(()),
                false => Err(RunError::TooManySessions(state.count(Phase::Session, Some(uid)))),
            }
        })
    }

    fn add(
        &self,
        claim: Claim,
        phase: Phase,
        turn: Option<oneshot::Sender<()>>,
        check: impl FnOnce(&State) -> Result<(), RunError>,
    ) -> Result<Slot, RunError> {
        let (stop, mut number) = (Arc::<Stop>::default(), Err(RunError::Stopping));
        self.0.send_modify(|state| {
            if !state.is_closed {
                number = check(state).map(|()| state.next_number);
            }
            if let Ok(number) = number {
                state.entries.insert(
                    number,
                    Entry { claim, phase, turn, since: Instant::now(), memory_bytes: 0, stop: stop.clone() },
                );
                state.next_number += 1;
                state.give_turns();
            }
        });
        Ok(Slot(Ticket { number: number?, state: self.0.clone(), stop }))
    }

    /// With no uid, everyone's.
    pub fn count(&self, phase: Phase, uid: Option<u32>) -> u32 {
        self.0.borrow().count(phase, uid)
    }

    /// Likewise.
    pub fn list(&self, uid: Option<u32>) -> Vec<LiveRun> {
        let describe = |Entry { claim, phase, since, memory_bytes, .. }: &Entry| LiveRun {
            run_id: claim.run_id.clone(),
            uid: claim.uid,
            profile: claim.profile.clone(),
            state: ["queued", "running", "session"][*phase as usize].to_owned(),
            age_seconds: since.elapsed().as_millis() as f64 / 1000.0,
            memory_bytes: *memory_bytes,
        };
        self.0.borrow().entries.values().filter(|entry| is_visible(entry, uid)).map(describe).collect()
    }

    /// False if there is no such run, or with a uid none of theirs.
    pub fn cancel(&self, run_id: &str, uid: Option<u32>, by: u32) -> bool {
        let state = self.0.borrow();
        let found = state.entries.values().find(|entry| is_visible(entry, uid) && entry.claim.run_id == run_id);
        found
            .inspect(|entry| entry.end(Verdict(Outcome::Cancelled, format!("killed: cancelled by uid {by}"))))
            .is_some()
    }

    /// Calls `chore` once a `period` while runs come and go, and once more after the last.
    pub fn follow_with(&self, period: Duration, chore: fn()) {
        let mut state = self.0.subscribe();
        tokio::spawn(async move {
            while state.changed().await.is_ok() {
                tokio::time::sleep(period).await;
                chore();
            }
        });
    }

    pub fn close(&self) {
        self.0.send_modify(|state| state.is_closed = true);
    }

    pub async fn idle_for(&self, period: Duration) {
        let mut state = self.0.subscribe();
        while state.wait_for(|state| state.entries.is_empty()).await.is_ok() {
            if tokio::time::timeout(period, state.changed()).await.is_err() {
                return;
            }
        }
    }
}

fn is_visible(entry: &Entry, uid: Option<u32>) -> bool {
    !entry.claim.run_id.is_empty() && uid.is_none_or(|uid| uid == entry.claim.uid)
}
