//! A differ that is started ahead of demand. Like any other it serves one request, and until then it has seen no file.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anvil_jail::{Control, JailUser};
use futures_util::FutureExt;
use tokio::process::Child;
use tokio_util::task::AbortOnDropHandle;

use crate::helper;

/// For the reply that the last one worked on to go out first.
const DELAY: Duration = Duration::from_millis(10);

type Starting = AbortOnDropHandle<Option<(Control, Child)>>;

#[derive(Default)]
pub struct Spare(Mutex<Option<Starting>>);

impl Spare {
    pub fn take(&self) -> Option<(Control, Child)> {
        let started = self.slot().take_if(|starting| starting.is_finished())?;
        let (control, mut process) = tokio::task::unconstrained(started).now_or_never()?.ok()??;
        matches!(process.try_wait(), Ok(None)).then_some((control, process))
    }

    pub fn replace(&self, user: JailUser) {
        let start = async move {
            tokio::time::sleep(DELAY).await;
            let (mut control, process) = super::start(helper::DIFFER, user).await.ok()?;
            // In place of a request, this has it warm up.
            control.send(&()).await.ok().map(|()| (control, process))
        };
        self.slot().get_or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(start)));
    }

    fn slot(&self) -> MutexGuard<'_, Option<Starting>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
