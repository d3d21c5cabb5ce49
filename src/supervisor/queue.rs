//! Bounds how many runs go on side by side, and how many wait.

use std::{sync::Arc, time::Duration};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::RunError;

pub struct Queue {
    pub max_running: u32,
    pub max_queued: u32,
    turns: Arc<Semaphore>,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    /// Running or waiting.
    admitted: u32,
    closed: bool,
}

/// The right to run, until it is dropped.
pub struct Slot {
    turn: Option<OwnedSemaphorePermit>,
    state: watch::Sender<State>,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.state.send_modify(|state| state.admitted -= 1);
    }
}

impl Queue {
    pub fn new(max_running: u32, max_queued: u32) -> Self {
        let turns = Arc::new(Semaphore::new(max_running as usize));
        Self { max_running, max_queued, turns, state: watch::Sender::default() }
    }

    pub async fn enter(&self) -> Result<Slot, RunError> {
        let mut refusal = None;
        self.state.send_modify(|state| {
            if state.closed {
                refusal = Some(RunError::Stopping);
            } else if state.admitted >= self.max_running.saturating_add(self.max_queued) {
                refusal = Some(RunError::QueueFull { running: self.max_running, queued: self.max_queued });
            } else {
                state.admitted += 1;
            }
        });
        refusal.map_or(Ok(()), Err)?;
        // Made before the wait, so that a caller who leaves the queue gives up its place.
        let mut slot = Slot { turn: None, state: self.state.clone() };
        slot.turn = Some(self.turns.clone().acquire_owned().await.map_err(|_| RunError::Stopping)?);
        Ok(slot)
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
        while state.wait_for(|state| state.admitted == 0).await.is_ok() {
            if tokio::time::timeout(period, state.changed()).await.is_err() {
                return;
            }
        }
    }
}
