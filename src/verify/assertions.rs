//! How a check passes or fails, and helpers for looking at a run's result.

use anvil_protocol::RunResult;

/// `Ok` if a check passed and `Err` if it failed. Both hold the detail that the user reads.
pub type PassOrFail = Result<String, String>;

/// Like `assert!`, but fails the check with the given detail instead of panicking.
pub fn require(condition: bool, detail: impl FnOnce() -> String) -> Result<(), String> {
    if condition { Ok(()) } else { Err(detail()) }
}

/// The run's outcome and reason, for the detail of a failed check.
pub fn describe_outcome(result: &RunResult) -> String {
    format!("the run ended as {} {}", result.outcome(), result.reason).trim_end().to_owned()
}

/// The run's stdout, without trailing white space.
pub fn stdout_text(result: &RunResult) -> String {
    String::from_utf8_lossy(&result.stdout).trim_end().to_owned()
}
