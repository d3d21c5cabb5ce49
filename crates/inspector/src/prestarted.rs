//! Keeps one inspector started and warmed up, so that the daemon's next comparison does not wait for a new process.
//!
//! It has seen no file before it is taken, and like any other it serves one request. So any caller may be given it.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anvil_jail::JailUser;
use futures_util::FutureExt;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    child::{DIFFER, DifferRequest},
    process::InspectorProcess,
};

/// Lets the daemon send the result of the last comparison before it spends time on starting a process.
const REFILL_DELAY: Duration = Duration::from_millis(10);

type StartTask = AbortOnDropHandle<Option<InspectorProcess>>;

#[derive(Default)]
pub struct PrestartedDiffer(Mutex<Option<StartTask>>);

impl PrestartedDiffer {
    /// Takes the inspector if it has finished starting and is still alive. Never waits.
    pub fn take(&self) -> Option<InspectorProcess> {
        let task = self.slot().take_if(|task| task.is_finished())?;
        let mut inspector = tokio::task::unconstrained(task).now_or_never()?.ok()??;
        let is_alive = matches!(inspector.child.try_wait(), Ok(None));
        is_alive.then_some(inspector)
    }

    /// Starts an inspector in the background, unless one is already there.
    pub fn refill(&self, user: JailUser) {
        let start = async move {
            tokio::time::sleep(REFILL_DELAY).await;
            let mut inspector = InspectorProcess::start(DIFFER, user).await.ok()?;
            inspector.control.send(&DifferRequest::WarmUp).await.ok()?;
            Some(inspector)
        };
        self.slot().get_or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(start)));
    }

    fn slot(&self) -> MutexGuard<'_, Option<StartTask>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
