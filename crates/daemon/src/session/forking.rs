//! Has a session's worker fork a frozen copy, and resumes a copy in the worker's place. `copies.py` is the other side.

use std::time::Duration;

pub use anvil_jail::FrozenCopy;
use anvil_jail::{Step, StepError};
use anvil_policy::Layer;
use serde::Serialize;
use tokio::{task::spawn_blocking, time::timeout};

use super::interpreter::Interpreter;
use crate::execution::{Executor, WorkerMessage};

/// A fork takes milliseconds, so only a worker that is stuck takes this long.
const DEADLINE: Duration = Duration::from_secs(20);

#[derive(Serialize)]
struct CopyRequest {
    threads: u64,
    has_shared_mapping: bool,
    /// The worker's RLIMIT_NPROC from now on.
    tasks: Option<u64>,
}

impl Interpreter {
    /// `None` if the worker has threads that a fork would lose, or the jail cannot freeze one. `copies` is how many the
    /// session will then have, and `marks_bytes` is what those of its marks hold.
    pub async fn fork(&mut self, copies: u64, marks_bytes: u64) -> Option<FrozenCopy> {
        let Executor { worker, log, limits, .. } = &mut self.executor;
        let sample = worker.process.sample()?;
        let mut pending = worker.permit_fork()?;
        // The previous copy holds its memory until it has been killed.
        self.monitor.usage.allow_for_copies(worker, marks_bytes + 2 * sample.resident_bytes);
        let request = CopyRequest {
            threads: sample.threads,
            has_shared_mapping: log.may_have_shared_mapping(),
            tasks: worker.task_limit(limits, copies),
        };
        worker.control.queue(&serde_json::json!({ "copy": request }));
        // If the worker has failed, the next step finds that out.
        tokio::select! {
            _ = self.wait_until_ready() => {}
            () = pending.watch() => {}
        }
        timeout(DEADLINE, self.executor.worker.finish_fork(pending)).await.ok()?.ok()?
    }

    /// The worker must have been reaped, and the files must be as they were when the copy was made.
    pub async fn resume(&mut self, copy: FrozenCopy) -> Result<(), StepError> {
        let Executor { worker, log, .. } = &mut self.executor;
        worker.replace_with(copy)?;
        log.set_worker(worker.process.pid);
        self.monitor.usage.follow_copy(worker);
        self.wait_until_ready().await.ok_or("it did not answer").step("resume a frozen copy")
    }

    /// The memory that `copies` and the worker hold together. A page that they share counts once.
    pub async fn measure_with(&mut self, copies: Vec<&FrozenCopy>) -> u64 {
        let worker = &self.executor.worker;
        let processes =
            Vec::from_iter(copies.into_iter().filter_map(FrozenCopy::process).chain([&worker.process]).cloned());
        let user = worker.jail.user;
        let measured = spawn_blocking(move || {
            let _ids = user.use_for_files();
            let sizes =
                processes.iter().map(|it| it.proportional_bytes().or_else(|| Some(it.sample()?.resident_bytes)));
            sizes.flatten().sum()
        });
        measured.await.unwrap_or_default()
    }

    /// Lets the worker run, within its limits, until it answers. If it does not, it is left paused.
    async fn wait_until_ready(&mut self) -> Option<()> {
        let Executor { worker, log, limits, slot, .. } = &mut self.executor;
        self.monitor.start_next_step(*limits);
        worker.process.set_paused(false);
        let ready = async {
            loop {
                tokio::select! {
                    message = worker.control.receive() => match message.ok()? {
                        WorkerMessage::Ready => return Some(()),
                        WorkerMessage::Refused(refusal) => log.note_refusal(Layer::Hook, refusal),
                        _ => return None,
                    },
                    _ = worker.exit.changed() => return None,
                    _ = self.monitor.ticks.tick() => if self.monitor.tick(worker, slot.as_ref()).is_some() {
                        return None;
                    },
                }
            }
        };
        let ready = timeout(DEADLINE, ready).await.ok().flatten();
        self.monitor.usage.skip_cpu_time(worker);
        if ready.is_none() {
            worker.process.set_paused(true);
        }
        ready
    }
}

pub fn is_alive(copy: &FrozenCopy) -> bool {
    copy.process().is_some()
}
