//! Writes to the terminal. Text from a jail stays text there: it cannot move the cursor or retitle the window.

use std::{
    cell::OnceCell,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use encoding_rs::{Decoder, UTF_8};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::Failure;

/// Spells out control characters other than line ends and tabs.
pub fn inert(text: &str) -> String {
    escape(text, |character| character.is_control() && !matches!(character, '\n' | '\t' | '\r'))
}

/// For a name or reason inside a line of Anvil's own, which it must not break or reorder.
pub fn inert_line(text: &str) -> String {
    escape(text, |character| {
        character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    })
}

/// Each line on a new one and indented, so that none can pass for what follows.
pub fn indented(text: &str) -> String {
    text.lines().map(|line| format!("\n  {}", inert(line).replace('\r', "\\r"))).collect()
}

fn escape(text: &str, is_active: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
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

/// Passes a script's output on: exactly to a pipe or file, and inert to a terminal.
pub struct Relay<W> {
    writer: W,
    /// A character may be split between two pieces.
    decoder: Option<Decoder>,
    pub is_mid_line: bool,
}

impl<W: Write + IsTerminal> Relay<W> {
    pub fn new(writer: W) -> Self {
        let decoder = writer.is_terminal().then(|| UTF_8.new_decoder_without_bom_handling());
        Self { writer, decoder, is_mid_line: false }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.is_mid_line = !bytes.ends_with(b"\n");
        match &mut self.decoder {
            Some(decoder) => {
                let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
                let _ = decoder.decode_to_string(bytes, &mut text, false);
                self.writer.write_all(inert(&text).as_bytes())?;
            }
            None => self.writer.write_all(bytes)?,
        }
        self.writer.flush()
    }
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
