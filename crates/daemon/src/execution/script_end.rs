//! Turns the worker's report that a script has ended into a verdict.

use anvil_jail::Exit;
use anvil_policy::{Layer, Limit, Limits, Megabytes, NOT_INSTALLED, Refusal, Rule, Rules, install_advice};
use anvil_protocol::Outcome;
use serde::Deserialize;

use crate::{observations::ObservationLog, verdict::Verdict};

const MAX_REASON_BYTES: usize = 400;

/// Forging this gains a script nothing, because it chooses its own exit code anyway.
#[derive(Deserialize)]
pub struct ScriptEnd {
    exit_code: u8,
    /// The signal that ended a command.
    signal: Option<u8>,
    /// The summary line of an uncaught exception, or the message given to `sys.exit`.
    error: String,
    exception: Option<UncaughtException>,
    #[serde(flatten)]
    pub shown: Shown,
}

/// What a script has to show besides its output. The size of a worker's message bounds it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Shown {
    pub value_text: String,
    pub notices: Vec<String>,
}

#[derive(Deserialize)]
struct UncaughtException {
    /// The innermost line of the script in the traceback.
    line: Option<u32>,
    /// The limit that the exception stands for, such as `descriptors` for EMFILE.
    limit: Option<Limit>,
    is_permission_error: bool,
    /// The top-level module that could not be imported.
    missing_module: Option<String>,
    /// A library found no directory to save a file in.
    #[serde(default)]
    is_missing_output_directory: bool,
    /// Its errno is ENOSYS.
    #[serde(default)]
    is_missing_system_call: bool,
}

impl ScriptEnd {
    pub fn exit(&self) -> Exit {
        self.signal.map_or(Exit::Code(self.exit_code.into()), |signal| Exit::Signal(signal.into()))
    }

    pub fn verdict(self, log: &ObservationLog, rules: &Rules, limits: &Limits) -> Verdict {
        if self.exit_code == 0 || self.error.is_empty() {
            return Verdict::from_exit_of("the command", Some(self.exit()), limits);
        }
        let error = &self.error[..self.error.floor_char_boundary(MAX_REASON_BYTES)];
        let Some(exception) = self.exception else { return Verdict::new(Outcome::Error, error) };
        if let Some(refusal) = exception.refusal_that_caused_it(error, log) {
            return Verdict::new(Outcome::Blocked, rules.explain(&refusal).message);
        }
        let explanation = match exception.limit {
            Some(Limit::Threads) => format!(" (the cap is {} threads)", limits.threads),
            Some(Limit::Descriptors) => format!(" (the cap is {} descriptors)", limits.descriptors),
            Some(Limit::DiskMb) => {
                format!(" (the cap is {} in {} files)", Megabytes(limits.disk_bytes), limits.file_count)
            }
            _ => match &exception.missing_module {
                Some(module) => format!(" ({NOT_INSTALLED}): {}", install_advice(module)),
                None => String::new(),
            },
        };
        Verdict::new(Outcome::Error, format!("{error}{explanation}"))
    }
}

impl UncaughtException {
    /// Libraries wrap a refusal in exceptions of their own, so the two are matched by the script's line.
    /// Where there is no line, the only link is that the library's exception names the same path or host.
    fn refusal_that_caused_it(&self, error: &str, log: &ObservationLog) -> Option<Refusal> {
        let is_cause = |refusal: &Refusal| match refusal.line {
            Some(line) => self.line == Some(line),
            None => refusal.rule != Rule::Capability && error.contains(&refusal.target),
        };
        if self.is_missing_system_call && log.latest_refusal(is_cause).is_none() {
            log.list_last_routine_call(self.line);
        }
        // A `stat` of a hidden path is no denial, unless the library then gave up on that path.
        if log.latest_refusal(is_cause).is_none()
            && let Some(stat) = log.recent_stat_named_in(error)
        {
            let rule = if self.is_missing_output_directory { Rule::Write } else { Rule::Read };
            log.note_refusal(Layer::Kernel, Refusal { rule, line: self.line, ..stat });
        }
        let may_be_cause = |refusal: &Refusal| self.is_permission_error && refusal.rule != Rule::Capability;
        log.latest_refusal(is_cause).or_else(|| log.latest_refusal(may_be_cause))
    }
}
