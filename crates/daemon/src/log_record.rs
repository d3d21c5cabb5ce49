//! The one log record of each run. It holds nothing that the caller or the jail wrote.

use anvil_protocol::{Usage, mirrors::RunResult};

use crate::supervisor::RunError;

/// Logs when dropped, so a run whose caller disconnects is recorded too.
pub struct Record {
    pub run_id: String,
    /// The caller's uid and profile. The daemon's own probe has none, and is not logged.
    origin: Option<(u32, String)>,
    outcome: String,
    failed_step: Option<String>,
    usage: Usage,
    artifacts: usize,
}

impl Record {
    pub fn new(uid: u32, profile: &str) -> Self {
        let mut record = Self::unlogged();
        record.run_id = new_id();
        record.origin = Some((uid, profile.to_owned()));
        record
    }

    pub fn unlogged() -> Self {
        Self {
            run_id: String::new(),
            origin: None,
            outcome: "cancelled".to_owned(),
            failed_step: None,
            usage: Usage::default(),
            artifacts: 0,
        }
    }

    pub fn note_result(&mut self, result: &RunResult) {
        (self.outcome, self.usage, self.artifacts) = (result.outcome.to_string(), result.usage, result.artifacts.len());
    }

    pub fn note_failure<T>(&mut self, result: Result<T, RunError>) -> Result<T, RunError> {
        match &result {
            Err(RunError::BadInput(_)) => self.outcome = "bad_input".to_owned(),
            Err(RunError::Jail(error)) => (self.outcome, self.failed_step) = ("failed".into(), Some(error.to_string())),
            Err(RunError::QueueFull { .. } | RunError::TooManySessions(_) | RunError::Stopping) => {
                self.outcome = "refused".to_owned();
            }
            _ => {}
        }
        result
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if let Some((uid, profile)) = &self.origin {
            let Usage { wall_ms, cpu_ms, peak_memory_bytes } = self.usage;
            let (run_id, outcome, artifacts, error) = (&self.run_id, &self.outcome, self.artifacts, &self.failed_step);
            tracing::info!(%run_id, uid, %profile, %outcome, wall_ms, cpu_ms, peak_memory_bytes, artifacts, error, "run");
        }
    }
}

pub fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..12].to_owned()
}
