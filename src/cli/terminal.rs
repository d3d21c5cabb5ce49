//! Writes to the terminal. Text from a jail stays text there: it cannot move the cursor or retitle the window.

use std::{
    cell::OnceCell,
    io::{self, Write},
    time::Duration,
};

use anvil_policy::{inert_keeping_tabs, inert_line};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::Failure;

/// Each line on a new one and indented, so that none can pass for what follows.
pub fn indented(text: &str) -> String {
    text.lines().map(|line| format!("\n  {}", inert_keeping_tabs(line))).collect()
}

/// A line on stderr. With stderr closed there is nowhere to complain.
pub fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// A line of Anvil's own on stderr, which may hold names from a jail.
pub fn tell(line: &str) {
    say(&format!("anvil: {}", inert_line(line)));
}

pub fn print(line: &str) -> Result<(), Failure> {
    writeln!(io::stdout(), "{line}").map_err(|error| Failure::internal(format_args!("cannot write to stdout: {error}")))
}

pub fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    // JSON escapes only the first block of control characters, and a terminal obeys the second too.
    let json = serde_json::to_string(value).map_err(Failure::internal)?;
    let spell = |json: String, control: char| json.replace(control, &format!("\\u{:04x}", control as u32));
    print(&if json.contains(char::is_control) { ('\u{7f}'..='\u{9f}').fold(json, spell) } else { json })
}

/// Shows what set-up is doing, from its first report until it is dropped.
#[derive(Default)]
pub struct Spinner(OnceCell<ProgressBar>);

impl Spinner {
    pub fn report(&self, line: &str) {
        let bar = self.0.get_or_init(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
            let bar = ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
            bar.enable_steady_tick(Duration::from_millis(100));
            bar.with_finish(ProgressFinish::AndClear)
        });
        // Without a terminal there is no spinner, and a minute of silence would look like a hang.
        if bar.is_hidden() && ["Building", "Installing", "Waiting"].iter().any(|step| line.starts_with(step)) {
            say(&format!("anvil: {:.100}", inert_line(line)));
        }
        bar.set_message(inert_line(line));
    }
}
