//! Workers that wait, already locked in their jails, so that a request does not.

use std::{
    pin::Pin,
    sync::{Arc, PoisonError},
    time::{Duration, Instant},
};

use anvil_jail::StepError;
use futures_util::{FutureExt, StreamExt, stream::Peekable};
use tokio::{
    sync::{Mutex, OwnedSemaphorePermit, Semaphore, mpsc},
    time::sleep,
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::task::AbortOnDropHandle;

use super::{Worker, factory::WorkerFactory};

/// One jail is built while the template forks for another. More builders would only queue for the template.
const BUILDERS: usize = 2;
/// Most runs are over by then, and have not had to share the processors with the building of their successor.
const HEAD_START: Duration = Duration::from_millis(50);
/// For the reply to reach its caller before the kernel sets about taking the jail down.
const REPLY_TIME: Duration = Duration::from_millis(3);

/// After code with one of these, the next worker copies the pages that those libraries write to.
const LIBRARIES: [&str; 3] = ["pandas", "matplotlib", "openpyxl"];
/// A pool that is asked again sooner is too busy to gain by it.
const PRIMING_DELAY: Duration = Duration::from_millis(20);
/// Then the worker is replaced by one that holds less memory.
const PRIMED_FOR: Duration = Duration::from_secs(120);

/// Failures queue like workers do, so a host that cannot build jails is retried on demand and not in a loop.
type Built = Result<Worker, (Instant, StepError)>;

type Waiting = Peekable<UnboundedReceiverStream<(Built, OwnedSemaphorePermit)>>;

pub struct Pool {
    pub factory: Arc<WorkerFactory>,
    waiting: Arc<Mutex<Waiting>>,
    priming: std::sync::Mutex<Option<AbortOnDropHandle<()>>>,
}

impl Pool {
    pub fn new(factory: &Arc<WorkerFactory>, size: usize) -> Self {
        let ((sender, receiver), places) = (mpsc::unbounded_channel(), Arc::new(Semaphore::new(size)));
        for _ in 0..BUILDERS {
            let (sender, places, builder) = (sender.clone(), places.clone(), factory.clone());
            factory.host.cleanup.spawn(async move {
                // A pool that is dropped gives up the places of its workers.
                while let Ok(place) = places.clone().acquire_owned().await {
                    if size > BUILDERS && places.available_permits() == 0 && !sender.is_closed() {
                        sleep(HEAD_START).await;
                    }
                    if sender.is_closed() {
                        return;
                    }
                    let begun = Instant::now();
                    let _ = sender.send((builder.spawn_worker().await.map_err(|error| (begun, error)), place));
                }
            });
        }
        let waiting = Arc::new(UnboundedReceiverStream::new(receiver).peekable().into());
        Self { factory: factory.clone(), waiting, priming: None.into() }
    }

    /// Takes down a worker that has run `source`, and expects more of the same.
    pub fn retire(&self, worker: Worker, source: &str) {
        self.factory.host.cleanup.spawn(async move {
            sleep(REPLY_TIME).await;
            worker.process.kill();
            drop(worker);
        });
        if LIBRARIES.iter().any(|library| source.contains(library)) {
            self.set_priming(Some(AbortOnDropHandle::new(tokio::spawn(prime(self.waiting.clone())))));
        }
    }

    fn set_priming(&self, task: Option<AbortOnDropHandle<()>>) {
        *self.priming.lock().unwrap_or_else(PoisonError::into_inner) = task;
    }

    pub async fn take(&self) -> Result<Worker, StepError> {
        let asked = Instant::now();
        self.set_priming(None);
        let mut waiting = self.waiting.lock().await;
        loop {
            match waiting.next().await.ok_or_else(|| StepError::new("take a worker", "the pool has closed"))?.0 {
                Ok(worker) if worker.is_waiting() => return Ok(worker),
                Err((begun, error)) if begun >= asked => return Err(error),
                // It died while waiting, or its failure may no longer hold.
                _ => {}
            }
        }
    }
}

async fn prime(waiting: Arc<Mutex<Waiting>>) {
    sleep(PRIMING_DELAY).await;
    match Pin::new(&mut *waiting.lock().await).peek_mut().now_or_never() {
        Some(Some((Ok(worker), _))) => drop(worker.control.send(&"prime").await),
        _ => return,
    }
    sleep(PRIMED_FOR).await;
    waiting.lock().await.next().now_or_never();
}
