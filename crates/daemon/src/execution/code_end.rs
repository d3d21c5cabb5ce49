//! How one script or step ended, and what it printed and used.

use anvil_jail::Exit;
use anvil_protocol::{Outcome, Usage};

use super::{output::CapturedOutput, script_end::Shown};
use crate::verdict::Verdict;

pub struct CodeEnd {
    pub verdict: Verdict,
    pub exit: Option<Exit>,
    pub usage: Usage,
    pub peak_disk_bytes: u64,
    pub stdout: CapturedOutput,
    pub stderr: CapturedOutput,
    /// The value of a step's last expression.
    pub value_json: String,
    pub shown: Shown,
    /// Whether the worker can run another step.
    pub keeps_state: bool,
    /// If so, neither the precheck nor the audit hook has seen it.
    pub is_command: bool,
}

impl CodeEnd {
    /// For code that the precheck kept from running.
    pub fn blocked(reason: String) -> Self {
        Self::without_running(Verdict::new(Outcome::Blocked, reason))
    }

    pub fn without_running(verdict: Verdict) -> Self {
        Self {
            verdict,
            exit: None,
            usage: Usage::default(),
            peak_disk_bytes: 0,
            stdout: CapturedOutput::default(),
            stderr: CapturedOutput::default(),
            value_json: String::new(),
            shown: Shown::default(),
            keeps_state: true,
            is_command: false,
        }
    }
}
