//! One caller's waiting workers from one factory.

use std::{
    pin::Pin,
    sync::{Arc, PoisonError},
    time::{Duration, Instant},
};

use anvil_jail::{StepError, UsageMonitor, Worker};
use futures_util::{FutureExt, StreamExt, stream::Peekable};
use tokio::{
    sync::{Mutex, Notify, OwnedSemaphorePermit, Semaphore, mpsc},
    time::{sleep, timeout},
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::task::AbortOnDropHandle;

use super::{factory::WorkerFactory, worker_spec::ReadyWorker};

/// One task builds a jail while the template forks for the other. More would only queue for the template.
const BUILDERS: usize = 2;
/// A nearly full pool waits this long before it refills, unless another worker is taken. Most runs are over by then, and
/// had the processors alone.
const REFILL_DELAY: Duration = Duration::from_millis(50);
/// Lets the reply reach its caller before the kernel starts to take the jail down.
const TEARDOWN_DELAY: Duration = Duration::from_millis(3);

/// A pool that gets its next request sooner than this is too busy to gain from prefaulting.
const PREFAULT_DELAY: Duration = Duration::from_millis(20);
/// After this long, a prefaulted worker is replaced by one that holds less memory.
const PREFAULTED_LIFETIME: Duration = Duration::from_secs(120);

/// A failed build takes a place in the pool too. So a host that cannot build jails is retried on demand, not in a loop.
struct BuiltWorker {
    result: Result<ReadyWorker, StepError>,
    started: Instant,
    /// Dropping it lets a builder make the next worker.
    _place: OwnedSemaphorePermit,
}

type WaitingWorkers = Arc<Mutex<Peekable<UnboundedReceiverStream<BuiltWorker>>>>;

pub struct Pool {
    pub factory: Arc<WorkerFactory>,
    waiting: WaitingWorkers,
    taken: Arc<Notify>,
    prefault_task: std::sync::Mutex<Option<AbortOnDropHandle<()>>>,
    /// Every place of a pool that is to stay empty until a worker is first taken.
    withheld_places: std::sync::Mutex<Option<OwnedSemaphorePermit>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FirstFill {
    AtOnce,
    OnFirstUse,
}

impl Pool {
    pub fn new(factory: &Arc<WorkerFactory>, size: usize, first_fill: FirstFill) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        let (places, taken) = (Arc::new(Semaphore::new(size)), Arc::new(Notify::new()));
        let withheld =
            (first_fill == FirstFill::OnFirstUse).then(|| places.clone().try_acquire_many_owned(size as u32));
        let withheld_places = withheld.and_then(Result::ok).into();
        for _ in 0..BUILDERS {
            factory.host.cleanup.spawn(keep_filled(
                factory.clone(),
                size,
                places.clone(),
                taken.clone(),
                sender.clone(),
            ));
        }
        let waiting = Arc::new(UnboundedReceiverStream::new(receiver).peekable().into());
        Self { factory: factory.clone(), waiting, taken, prefault_task: None.into(), withheld_places }
    }

    pub async fn take(&self) -> Result<ReadyWorker, StepError> {
        let asked = Instant::now();
        self.set_prefault_task(None);
        self.withheld_places.lock().unwrap_or_else(PoisonError::into_inner).take();
        self.taken.notify_waiters();
        let mut waiting = self.waiting.lock().await;
        if Pin::new(&mut *waiting).peek().now_or_never().is_none() {
            self.factory.discard_template_if_stopped();
        }
        loop {
            let built = waiting.next().await.ok_or_else(|| StepError::new("take a worker", "the pool has closed"))?;
            match built.result {
                Ok(ready) if ready.worker.is_alive() => return Ok(ready),
                Err(error) if built.started >= asked => return Err(error),
                // The worker died while it waited, or the failure is old and its cause may be gone.
                _ => {}
            }
        }
    }

    /// Ends a worker in the background.
    pub fn retire(&self, worker: Worker) {
        self.factory.host.cleanup.spawn(async move {
            sleep(TEARDOWN_DELAY).await;
            worker.process.kill();
            drop(worker);
        });
    }

    /// Has the next worker copy its template's memory while it waits, so that its run takes no page fault.
    pub fn expect_another_run(&self) {
        let task = tokio::spawn(prefault_next(self.factory.clone(), self.waiting.clone()));
        self.set_prefault_task(Some(AbortOnDropHandle::new(task)));
    }

    /// Aborts the previous task, if there is one.
    fn set_prefault_task(&self, task: Option<AbortOnDropHandle<()>>) {
        *self.prefault_task.lock().unwrap_or_else(PoisonError::into_inner) = task;
    }
}

/// Builds a worker for each free place, until the pool is dropped. That frees every place, which wakes this task.
async fn keep_filled(
    factory: Arc<WorkerFactory>,
    size: usize,
    places: Arc<Semaphore>,
    taken: Arc<Notify>,
    pool: mpsc::UnboundedSender<BuiltWorker>,
) {
    while let Ok(_place) = places.clone().acquire_owned().await {
        if size > BUILDERS && places.available_permits() == 0 && !pool.is_closed() {
            let _ = timeout(REFILL_DELAY, taken.notified()).await;
        }
        if pool.is_closed() {
            return;
        }
        let started = Instant::now();
        let _ = pool.send(BuiltWorker { result: factory.spawn_worker().await, started, _place });
    }
}

async fn prefault_next(factory: Arc<WorkerFactory>, waiting: WaitingWorkers) {
    sleep(PREFAULT_DELAY).await;
    let Some(template_bytes) = factory.template_bytes() else { return };
    match Pin::new(&mut *waiting.lock().await).peek_mut().now_or_never() {
        Some(Some(BuiltWorker { result: Ok(ReadyWorker { worker, .. }), .. })) => {
            worker.prefaulted_bytes = template_bytes;
            // This raises the cgroup's limit to make room for the copies.
            if UsageMonitor::start(worker, &factory.profile.limits.defaults()).is_ok() {
                let _ = worker.control.send(&"prefault").await;
            }
        }
        _ => return,
    }
    sleep(PREFAULTED_LIFETIME).await;
    waiting.lock().await.next().now_or_never();
}
