//! How a piece of code ended, and why.

use anvil_jail::Exit;
use anvil_policy::{Limits, Megabytes};
use anvil_protocol::Outcome;
use nix::sys::signal::Signal;

/// The `outcome` and `reason` of a result.
pub struct Verdict {
    pub outcome: Outcome,
    pub reason: String,
}

impl Verdict {
    pub fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self { outcome, reason: reason.into() }
    }

    /// For code of which nothing is known but the interpreter's exit status.
    pub fn from_exit(exit: Option<Exit>, limits: &Limits) -> Self {
        Self::from_exit_of("the interpreter", exit, limits)
    }

    pub fn from_exit_of(process: &str, exit: Option<Exit>, limits: &Limits) -> Self {
        match exit {
            Some(Exit::Code(0)) => Self::new(Outcome::Ok, ""),
            Some(Exit::Code(code)) => Self::new(Outcome::Error, format!("exit code {code}")),
            Some(Exit::Signal(libc::SIGXFSZ)) => {
                let cap = Megabytes(limits.file_size_bytes);
                StopCause::new(Outcome::DiskLimit, format!("a file grew past the {cap} cap")).killed()
            }
            Some(Exit::Signal(number)) => {
                let name =
                    Signal::try_from(number).map_or_else(|_| format!("signal {number}"), |name| name.to_string());
                Self::new(Outcome::Crashed, format!("crashed: {process} was ended by {name}"))
            }
            None => Self::new(Outcome::Crashed, format!("crashed: {process} ended, and its status was lost")),
        }
    }
}

/// Why the daemon stops code before it ends by itself.
#[derive(Clone)]
pub struct StopCause {
    pub outcome: Outcome,
    detail: String,
}

impl StopCause {
    pub fn new(outcome: Outcome, detail: impl Into<String>) -> Self {
        Self { outcome, detail: detail.into() }
    }

    pub fn cancelled_by_caller() -> Self {
        Self::new(Outcome::Cancelled, "cancelled by the caller")
    }

    /// `what` is `files` or `stdout`.
    pub fn past_disk_limit(what: &str, limits: &Limits) -> Self {
        Self::new(Outcome::DiskLimit, format!("{what} grew past the {} disk cap", Megabytes(limits.disk_bytes)))
    }

    /// Whether an interrupt is enough. It would not free memory, disk space or threads.
    pub fn allows_interrupt(&self) -> bool {
        matches!(self.outcome, Outcome::Timeout | Outcome::CpuLimit | Outcome::Cancelled)
    }

    pub fn killed(&self) -> Verdict {
        Verdict::new(self.outcome, format!("killed: {}", self.detail))
    }

    /// For a step whose session lives on.
    pub fn interrupted(&self) -> Verdict {
        Verdict::new(self.outcome, format!("interrupted: {}", self.detail))
    }
}
