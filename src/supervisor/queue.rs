//! Bounds how many runs go on side by side, how many wait, and how many sessions are open.

use std::{sync::Arc, time::Duration};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::RunError;

pub struct Queue {
    pub max_running: u32,
    pub max_queued: u32,
    pub max_sessions: u32,
    turns: Arc<Semaphore>,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    /// Running or waiting.
    admitted: u32,
    /// Counted apart, so that they take no turn from a run.
    sessions: u32,
    closed: bool,
}

type Count = fn(&mut State) -> &mut u32;

/// The right to run, until it is dropped.
pub struct Slot {
    turn: Option<OwnedSemaphorePermit>,
    count: Count,
    state: watch::Sender<State>,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.state.send_modify(|state| *(self.count)(state) -= 1);
    }
}

impl Queue {
    pub fn new(max_running: u32, max_queued: u32, max_sessions: u32) -> Self {
        let turns = Arc::new(Semaphore::new(max_running as usize));
        Self { max_running, max_queued, max_sessions, turns, state: watch::Sender::default() }
    }

    pub async fn enter(&self) -> Result<Slot, RunError> {
        let full = RunError::QueueFull { running: self.max_running, queued: self.max_queued };
        // Made before the wait, so that a caller who leaves the queue gives up its place.
        let mut slot =
            self.claim(|state| &mut state.admitted, self.max_running.saturating_add(self.max_queued), full)?;
        slot.turn = Some(self.turns.clone().acquire_owned().await.map_err(|_| RunError::Stopping)?);
        Ok(slot)
    }

    /// Never waits, since the session that would have to end first may be the one whose tool is asking.
    pub fn open_session(&self) -> Result<Slot, RunError> {
        self.claim(|state| &mut state.sessions, self.max_sessions, RunError::TooManySessions(self.max_sessions))
    }

    fn claim(&self, count: Count, most: u32, full: RunError) -> Result<Slot, RunError> {
        let mut refusal = None;
        self.state.send_modify(|state| {
            if state.closed {
                refusal = Some(RunError::Stopping);
            } else if *count(state) >= most {
                refusal = Some(full);
            } else {
                *count(state) += 1;
            }
        });
        refusal.map_or_else(|| Ok(Slot { turn: None, count, state: self.state.clone() }), Err)
    }

    pub fn sessions(&self) -> u32 {
        self.state.borrow().sessions
    }

    /// How many are running, and how many are waiting.
    pub fn load(&self) -> (u32, u32) {
        let admitted = self.state.borrow().admitted;
        (admitted.min(self.max_running), admitted.saturating_sub(self.max_running))
    }

    pub fn close(&self) {
        self.state.send_modify(|state| state.closed = true);
    }

    pub async fn idle_for(&self, period: Duration) {
        let mut state = self.state.subscribe();
        while state.wait_for(|state| state.admitted + state.sessions == 0).await.is_ok() {
            if tokio::time::timeout(period, state.changed()).await.is_err() {
                return;
            }
        }
    }
}
