//! `anvil diff`, and the options and output that every command which shows a diff shares.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anvil_client::{Proposal, Reader};
use anvil_policy::{inert, inert_keeping_tabs};
use anvil_protocol::{Dialect, DiffOptions};
use anvil_sheets::{
    extension,
    render::{self, Detail, Tone},
};

use super::{Failure, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The file from before
    old: PathBuf,
    /// The file from after
    new: PathBuf,
    #[command(flatten)]
    pub view: View,
    #[command(flatten)]
    dialects: Dialects,
}

#[derive(clap::Args)]
pub struct View {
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

#[derive(clap::Args)]
#[command(next_help_heading = "CSV and text (give an option twice: for the old file, and then for the new one)")]
pub struct Dialects {
    /// One character, or "tab". It makes a file of any name a table [default: guessed]
    #[arg(long, value_name = "CHARACTER")]
    delimiter: Vec<String>,
    /// Such as utf-8, utf-16le or windows-1252 [default: guessed]
    #[arg(long, value_name = "NAME")]
    encoding: Vec<String>,
    /// The decimal mark: "." or "," [default: guessed]
    #[arg(long, value_name = "MARK")]
    decimal: Vec<String>,
}

#[derive(clap::Args)]
pub struct Against {
    /// Take outputs for new versions of this input, or one output as OUTPUT=INPUT [default: the one at its path]
    #[arg(long, value_name = "INPUT")]
    against: Vec<String>,
}

impl Dialects {
    pub fn options(&self) -> DiffOptions {
        let dialect = |pick: fn(&[String]) -> Option<&String>| {
            let [delimiter, encoding, decimal] =
                [&self.delimiter, &self.encoding, &self.decimal].map(|given| pick(given).cloned().unwrap_or_default());
            let delimiter = if ["tab", "\\t"].contains(&delimiter.as_str()) { "\t".to_owned() } else { delimiter };
            Dialect { delimiter, encoding, decimal }
        };
        DiffOptions { old: dialect(<[_]>::first), new: dialect(<[_]>::last), ..DiffOptions::default() }
    }
}

impl Against {
    /// `name_of` gives an input's name in the jail, for the path that the user knows it by.
    pub fn pairs(&self, name_of: impl Fn(&Path) -> Option<String>) -> BTreeMap<String, String> {
        let pair = |given: &String| {
            let whole = name_of(Path::new(given)).map(|input| (String::new(), input));
            whole.unwrap_or_else(|| {
                let (output, input) = given.split_once('=').unwrap_or(("", given));
                (output.trim_start_matches("./").to_owned(), name_of(Path::new(input)).unwrap_or(input.to_owned()))
            })
        };
        self.against.iter().map(pair).collect()
    }
}

pub async fn diff(args: Args) -> Result<ExitCode, Failure> {
    // As with diff(1), all trouble has the one exit code.
    let as_trouble = |failure: Failure| Failure::usage(failure.message);
    let diff =
        anvil_client::diff_files(&args.old, &args.new, &args.dialects.options()).await.map_err(Failure::usage)?;
    if !diff.error.is_empty() {
        return Err(Failure::usage(diff.error));
    }
    let exit_code = if diff.same { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    let shown = Proposal::of_diffs(vec![diff]);
    match args.view.write_page(&shown).map_err(as_trouble)? {
        true => Ok(()),
        false if args.view.json => shown.diffs.iter().try_for_each(terminal::print_json),
        false => write(io::stdout(), &shown, args.view.all),
    }
    .map_err(as_trouble)?;
    Ok(exit_code)
}

impl View {
    /// True if the page took stdout.
    pub fn write_page(&self, proposal: &Proposal) -> Result<bool, Failure> {
        let page = || render::page(&proposal.headlines(), &proposal.diffs, &proposal.new_files(Detail::ALL));
        match self.html.as_deref() {
            None => Ok(false),
            Some(path) if path == "-" => terminal::print(&inert(&page())).map(|()| true),
            // It may be one of the files to compare, taken for this option's value.
            Some(path) if path.is_file() && !extension(&path.to_string_lossy()).starts_with("htm") => {
                Err(Failure::usage(format_args!("{} is not a page, and was not overwritten", path.display())))
            }
            Some(path) => (fs::write(path, page()).map(|()| false))
                .map_err(|error| Failure::usage(format_args!("cannot write to {}: {error}", path.display()))),
        }
    }
}

pub fn write(stream: impl Write + IsTerminal, proposal: &Proposal, is_in_full: bool) -> Result<(), Failure> {
    let has_colour = stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut stream = io::BufWriter::new(stream);
    let lines = proposal.lines(if is_in_full { Detail::ALL } else { Detail::USUAL }, Reader::Person);
    let written = lines.into_iter().try_for_each(|(tone, line)| {
        let line = inert_keeping_tabs(&line);
        match colour(tone).filter(|_| has_colour) {
            Some(colour) => writeln!(stream, "\x1b[{colour}m{line}\x1b[0m"),
            None => writeln!(stream, "{line}"),
        }
    });
    match written.and_then(|()| stream.flush()) {
        // A reader that has gone, as `head` does, is no failure.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::internal(format_args!("cannot write the diff: {error}")))
        }
        _ => Ok(()),
    }
}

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
