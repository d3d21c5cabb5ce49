//! Turns the way that a script ended into an outcome.

use anvil_jail::Exit;
use anvil_policy::{Layer, Limit, Limits, Megabytes, NOT_INSTALLED, Refusal, Rule, Rules};
use anvil_protocol::Outcome;
use nix::sys::signal::Signal;
use serde::Deserialize;

use super::limit_monitor::Verdict;
use crate::observations::Journal;

const MAX_REASON_BYTES: usize = 400;

/// The worker's word that the script is over. Forging it gains nothing, since a script chooses its exit code anyway.
#[derive(Deserialize)]
pub struct Ending {
    pub exit_code: u8,
    error: String,
    exception: Option<Exception>,
}

/// What is known of an exception that nothing caught.
#[derive(Deserialize)]
struct Exception {
    line: Option<u32>,
    limit: Option<Limit>,
    is_permission_error: bool,
    is_missing_module: bool,
}

impl Ending {
    pub fn judge(self, journal: &Journal, rules: &Rules, limits: &Limits) -> Verdict {
        if self.exit_code == 0 || self.error.is_empty() {
            return judge_exit(Some(Exit::Code(self.exit_code.into())), limits);
        }
        let error = &self.error[..self.error.floor_char_boundary(MAX_REASON_BYTES)];
        let Some(exception) = self.exception else { return Verdict(Outcome::Error, error.to_owned()) };
        if let Some(message) = exception.refusal_behind_it(error, journal, rules) {
            return Verdict(Outcome::Blocked, message);
        }
        let explanation = match exception.limit {
            Some(Limit::Threads) => format!(" (the cap is {} threads)", limits.threads),
            Some(Limit::Descriptors) => format!(" (the cap is {} descriptors)", limits.descriptors),
            Some(Limit::DiskMb) => {
                format!(" (the cap is {} in {} files)", Megabytes(limits.disk_bytes), limits.file_count)
            }
            _ if exception.is_missing_module => format!(" ({NOT_INSTALLED})"),
            _ => String::new(),
        };
        Verdict(Outcome::Error, format!("{error}{explanation}"))
    }
}

impl Exception {
    /// Libraries turn a refusal into errors of their own, so it is mostly known by its line.
    fn refusal_behind_it(&self, error: &str, journal: &Journal, rules: &Rules) -> Option<String> {
        let is_here = |refusal: &Refusal| match refusal.line {
            Some(line) => self.line == Some(line),
            None => refusal.rule != Rule::Capability && error.contains(&refusal.target),
        };
        let mut found = journal.find(rules, is_here);
        if found.is_none()
            && let Some(glance) = journal.glance_named_in(error)
        {
            // pandas asks about the directory that it is to save in.
            let rule = if error.contains("Cannot save") { Rule::Write } else { Rule::Read };
            journal.note(Layer::Kernel, Refusal { rule, line: self.line, ..glance });
            found = journal.find(rules, is_here);
        }
        let any = || journal.find(rules, |refusal| self.is_permission_error && refusal.rule != Rule::Capability);
        found.or_else(any).map(|denial| denial.message)
    }
}

pub fn judge_exit(exit: Option<Exit>, limits: &Limits) -> Verdict {
    match exit {
        Some(Exit::Code(0)) => Verdict(Outcome::Ok, String::new()),
        Some(Exit::Code(code)) => Verdict(Outcome::Error, format!("exit code {code}")),
        Some(Exit::Signal(libc::SIGXFSZ)) => Verdict::file_size(limits),
        Some(Exit::Signal(number)) => {
            let name =
                Signal::try_from(number).map_or_else(|_| format!("signal {number}"), |signal| signal.to_string());
            Verdict(Outcome::Crashed, format!("crashed: the interpreter was ended by {name}"))
        }
        None => Verdict(Outcome::Crashed, "crashed: the interpreter ended, and its status was lost".to_owned()),
    }
}
