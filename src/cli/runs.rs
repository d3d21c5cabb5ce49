//! `anvil runs`.

use std::process::ExitCode;

use anvil_client::{Store, StoredRun};
use anvil_policy::escape_line;

use super::{
    failure::Failure,
    terminal::{self, notify},
};

const DEFAULT_LISTED_RUNS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON array
    #[arg(long)]
    pub json: bool,
    /// List all, and not only the last 20
    #[arg(long)]
    all: bool,
}

/// One line about a run: its id, time, outcome, script and outputs, and whether it has been applied.
pub fn headline(run: &StoredRun) -> Result<String, Failure> {
    let record = &run.record;
    let time = jiff::tz::TimeZone::system().to_datetime(record.created.parse().map_err(Failure::internal)?);
    let outcome = record.result.outcome.to_string();
    let mut outputs = Vec::from_iter(record.outputs.iter().take(3).map(|file| file.name.as_str())).join(", ");
    outputs += if record.outputs.len() > 3 { ", …" } else { "" };
    let arrow = if outputs.is_empty() { "" } else { " → " };
    let journal = run.journal()?;
    let state = match journal.done().next() {
        None => "",
        Some(_) if journal.is_partial() => "  (partly applied)",
        Some(_) => "  (applied)",
    };
    let time = time.strftime("%F %H:%M");
    Ok(escape_line(&format!("{}  {time}  {outcome:12} {}{arrow}{outputs}{state}", record.run_id, record.script_name)))
}

pub fn runs(args: &Args) -> Result<ExitCode, Failure> {
    let store = Store::open()?;
    let readable = store.runs().filter_map(|run| match run {
        Ok(run) => Some(run),
        Err(error) => {
            notify(&error.to_string());
            None
        }
    });
    let mut runs = readable.take(if args.all { usize::MAX } else { DEFAULT_LISTED_RUNS }).peekable();
    if args.json {
        terminal::print_json(&runs.map(|run| run.summary()).collect::<Result<Vec<_>, _>>()?)?;
    } else if runs.peek().is_none() {
        notify("no runs are kept");
    } else {
        runs.try_for_each(|run| terminal::print(&headline(&run)?))?;
    }
    Ok(ExitCode::SUCCESS)
}
