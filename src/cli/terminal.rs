//! Writes to stdout and stderr. Text from a jail is escaped, so it cannot move the cursor or retitle the window.

use std::{
    cell::OnceCell,
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use anvil_client::ProgressLine;
use anvil_policy::{escape_line, escape_line_keeping_tabs};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::failure::Failure;

/// Escapes `text`, and puts a newline and an indent before each line, so that none can pass for Anvil's own output.
pub fn indented(text: &str) -> String {
    text.lines().map(|line| format!("\n  {}", escape_line_keeping_tabs(line))).collect()
}

/// Writes a line to stderr, unescaped. A failure is ignored, since there is nowhere to report it.
pub fn eprint(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Writes "anvil: " and a line to stderr. The line is escaped, so it may contain names from a jail.
pub fn notify(line: &str) {
    eprint(&format!("anvil: {}", escape_line(line)));
}

/// Writes a line to stdout, unescaped.
pub fn print(line: &str) -> Result<(), Failure> {
    writeln!(io::stdout(), "{line}").map_err(|error| Failure {
        // A reader such as `head` closes the pipe on purpose.
        is_silent: error.kind() == io::ErrorKind::BrokenPipe,
        ..Failure::internal(format_args!("cannot write to stdout: {error}"))
    })
}

pub fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    // serde_json escapes only the C0 control characters. A terminal also obeys DEL and the C1 block.
    let json = serde_json::to_string(value).map_err(Failure::internal)?;
    let escape = |json: String, control: char| json.replace(control, &format!("\\u{:04x}", control as u32));
    print(&if json.contains(char::is_control) { ('\u{7f}'..='\u{9f}').fold(json, escape) } else { json })
}

/// Prints the error that ended a command, and returns its exit code.
pub fn report_failure(failure: &Failure, also_as_json: bool) -> ExitCode {
    if failure.is_silent {
        return failure.exit_code.into();
    }
    if also_as_json {
        // If stdout is closed, stderr still gets the message.
        let _ = print_json(&serde_json::json!({ "error": failure.message }));
    }
    let lines = failure.message.split(|character| failure.has_lines && character == '\n').map(escape_line);
    eprint(&format!("anvil: {}", Vec::from_iter(lines).join("\n")));
    failure.exit_code.into()
}

/// Shows what set-up is doing, from its first report until it is dropped.
#[derive(Default)]
pub struct Spinner(OnceCell<ProgressBar>);

impl Spinner {
    pub fn report(&self, progress: ProgressLine) {
        let (ProgressLine::SlowStep(line) | ProgressLine::Warning(line) | ProgressLine::Detail(line)) = progress;
        let bar = self.0.get_or_init(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
            let bar = ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
            bar.enable_steady_tick(Duration::from_millis(100));
            bar.with_finish(ProgressFinish::AndClear)
        });
        // Without a terminal there is no spinner, and a minute of silence would look like a hang.
        if bar.is_hidden() && matches!(progress, ProgressLine::SlowStep(_)) {
            eprint(&format!("anvil: {:.100}", escape_line(line)));
        }
        if let ProgressLine::Warning(_) = progress {
            bar.suspend(|| notify(line));
        }
        bar.set_message(escape_line(line));
    }
}
