//! Workers that wait, already locked in their jails, so that a request does not.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::{Mutex, mpsc};

use super::{template::Nursery, worker::Worker};
use crate::jail::StepError;

/// One jail is built while the template forks for another. More builders would only queue for the template.
const BUILDERS: usize = 2;
/// Most runs are over by then, and have not had to share the processors with the building of their successor.
const HEAD_START: Duration = Duration::from_millis(25);

/// Failures queue like workers do, so a host that cannot build jails is retried on demand and not in a loop.
type Built = Result<Worker, (Instant, StepError)>;

pub struct Pool {
    pub nursery: Arc<Nursery>,
    waiting: Mutex<mpsc::Receiver<Built>>,
}

impl Pool {
    pub fn new(nursery: &Arc<Nursery>, size: usize) -> Self {
        let (sender, receiver) = mpsc::channel(size);
        for _ in 0..BUILDERS {
            let (sender, builder) = (sender.clone(), nursery.clone());
            nursery.host.cleanup.spawn(async move {
                while let Ok(place) = sender.reserve().await {
                    if size > BUILDERS && sender.capacity() == 0 {
                        tokio::time::sleep(HEAD_START).await;
                    }
                    let begun = Instant::now();
                    place.send(builder.raise_worker().await.map_err(|error| (begun, error)));
                }
            });
        }
        Self { nursery: nursery.clone(), waiting: Mutex::new(receiver) }
    }

    pub async fn take(&self) -> Result<Worker, StepError> {
        let asked = Instant::now();
        let mut waiting = self.waiting.lock().await;
        loop {
            match waiting.recv().await.ok_or_else(|| StepError::new("take a worker", "the pool has closed"))? {
                Ok(worker) if worker.is_waiting() => return Ok(worker),
                Err((begun, error)) if begun >= asked => return Err(error),
                // It died while waiting, or its failure may no longer hold.
                _ => {}
            }
        }
    }
}
