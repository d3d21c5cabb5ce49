//! What is seen of a worker from outside. Where its isolation has seccomp, `notified` does the seeing.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use anvil_policy::Rules;

use super::Journal;

pub struct Observer {
    pub journal: Arc<Journal>,
    /// Set once, before any code is sent.
    pub rules: OnceLock<Arc<Rules>>,
    may_have_shared_mapping: AtomicBool,
}

impl Observer {
    pub fn new(journal: Journal, sees_calls: bool) -> Arc<Self> {
        Arc::new(Self {
            journal: journal.into(),
            rules: OnceLock::new(),
            may_have_shared_mapping: (!sees_calls).into(),
        })
    }

    pub fn note_shared_mapping(&self) {
        self.may_have_shared_mapping.store(true, Ordering::Relaxed);
    }

    pub fn may_have_shared_mapping(&self) -> bool {
        self.may_have_shared_mapping.load(Ordering::Relaxed)
    }
}
