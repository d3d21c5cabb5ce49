//! The one log line of each run, and of each step of a session. It holds nothing that the caller or the jail wrote.

use anvil_protocol::{RunResult, Usage, new_run_id};

use crate::error::RunError;

/// Logs when dropped, so that a run whose caller disconnects is logged too.
pub struct LogRecord {
    pub run_id: String,
    uid: u32,
    profile: String,
    outcome: String,
    failed_step: Option<String>,
    usage: Usage,
    artifacts: usize,
}

impl LogRecord {
    pub fn new(uid: u32, profile: &str) -> Self {
        Self {
            run_id: new_run_id(),
            uid,
            profile: profile.to_owned(),
            outcome: "cancelled".to_owned(),
            failed_step: None,
            usage: Usage::default(),
            artifacts: 0,
        }
    }

    pub fn note_result(&mut self, result: &RunResult) {
        self.outcome = result.outcome().to_string();
        self.usage = result.usage;
        self.artifacts = result.artifacts.len();
    }

    pub fn note_error(&mut self, error: &RunError) {
        match error {
            RunError::BadInput(_) => self.outcome = "bad_input".to_owned(),
            RunError::Jail(failed_step) => {
                self.outcome = "failed".to_owned();
                self.failed_step = Some(failed_step.to_string());
            }
            RunError::QueueFull { .. }
            | RunError::TooManySessions(_)
            | RunError::DaemonStopping
            | RunError::Secret(_) => {
                self.outcome = "refused".to_owned();
            }
            _ => {}
        }
    }
}

impl Drop for LogRecord {
    fn drop(&mut self) {
        let Self { run_id, uid, profile, outcome, failed_step: error, usage, artifacts } = &*self;
        let Usage { wall_ms, cpu_ms, peak_memory_bytes } = usage;
        tracing::info!(%run_id, uid, %profile, %outcome, wall_ms, cpu_ms, peak_memory_bytes, artifacts, error, "run");
    }
}
