//! Prints a proposal with its diffs, as text or as a web page.

use std::{
    fs,
    io::{self, IsTerminal, Write},
    path::PathBuf,
};

use anvil_client::{Audience, Proposal};
use anvil_policy::{escape_line_keeping_tabs, escape_text};
use anvil_sheets::{
    extension,
    render::{self, Detail, Tone},
};

use super::{failure::Failure, terminal};

#[derive(clap::Args)]
pub struct ViewOptions {
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// Write one self-contained page, to FILE.html or to stdout
    #[arg(long, value_name = "FILE.html", num_args = 0..=1, default_missing_value = "-")]
    html: Option<PathBuf>,
    /// Show every change, and long texts whole
    #[arg(long)]
    pub all: bool,
}

impl ViewOptions {
    /// Writes the web page, if `--html` was given. Returns true if it went to stdout, which must then get nothing else.
    pub fn write_page(&self, proposal: &Proposal) -> Result<bool, Failure> {
        let page = || render::page(&proposal.headlines(), &proposal.diffs, &proposal.new_files(Detail::ALL));
        match self.html.as_deref() {
            None => Ok(false),
            Some(path) if path == "-" => terminal::print(&escape_text(&page())).map(|()| true),
            // In `anvil diff --html a.csv b.csv c.csv`, clap takes a file to compare for this option's value.
            Some(path) if path.is_file() && !extension(&path.to_string_lossy()).starts_with("htm") => {
                Err(Failure::usage(format_args!("{} is not a page, and was not overwritten", path.display())))
            }
            Some(path) => (fs::write(path, page()).map(|()| false))
                .map_err(|error| Failure::usage(format_args!("cannot write to {}: {error}", path.display()))),
        }
    }
}

/// Writes the proposal as text, in colour if `stream` is a terminal.
pub fn write_proposal(stream: impl Write + IsTerminal, proposal: &Proposal, show_all: bool) -> Result<(), Failure> {
    let has_colour = stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut stream = io::BufWriter::new(stream);
    let lines = proposal.lines(if show_all { Detail::ALL } else { Detail::USUAL }, Audience::Person);
    let written = lines.into_iter().try_for_each(|(tone, line)| {
        let line = escape_line_keeping_tabs(&line);
        match colour(tone).filter(|_| has_colour) {
            Some(colour) => writeln!(stream, "\x1b[{colour}m{line}\x1b[0m"),
            None => writeln!(stream, "{line}"),
        }
    });
    match written.and_then(|()| stream.flush()) {
        // A reader such as `head` may close the pipe early. That is not a failure.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::internal(format_args!("cannot write the diff: {error}")))
        }
        _ => Ok(()),
    }
}

/// The ANSI SGR parameter for a tone.
fn colour(tone: Tone) -> Option<&'static str> {
    match tone {
        Tone::Heading => Some("1"),
        Tone::Warning => Some("33"),
        Tone::Removed => Some("31"),
        Tone::Added => Some("32"),
        Tone::Faint => Some("2"),
        Tone::Plain => None,
    }
}
