//! `anvil runs`, `anvil show` and `anvil purge`.

use std::{io, process::ExitCode};

use anvil_client::{Store, StoredRun};
use anvil_policy::inert_line;
use anvil_sheets::render::counted;
use indicatif::HumanBytes;
use serde_json::{Value, json};

use super::{
    Failure,
    diff::{self, Against, View},
    terminal::{self, indented, tell},
};

const USUALLY_LISTED: usize = 20;

#[derive(clap::Args)]
pub struct ListArgs {
    /// Print one JSON array
    #[arg(long)]
    pub json: bool,
    /// List all, and not only the last 20
    #[arg(long)]
    all: bool,
}

#[derive(clap::Args)]
pub struct ShowArgs {
    /// A run's id, the start of one, or "last"
    run_id: String,
    #[command(flatten)]
    pub view: View,
    #[command(flatten)]
    against: Against,
}

#[derive(clap::Args)]
pub struct PurgeArgs {
    /// The runs to delete [default: every one]
    #[arg(value_name = "RUN_ID")]
    run_ids: Vec<String>,
    /// Also those that were applied in the last 30 days, which can then not be undone
    #[arg(long)]
    all: bool,
}

fn headline(run: &StoredRun) -> Result<String, Failure> {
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
    let (id, time, script) = (&record.run_id, time.strftime("%F %H:%M"), &record.script_name);
    Ok(inert_line(&format!("{id}  {time}  {outcome:12} {script}{arrow}{outputs}{state}")))
}

pub fn list(args: &ListArgs) -> Result<ExitCode, Failure> {
    let store = Store::open()?;
    let readable = store.runs().filter_map(|run| run.map_err(|error| tell(&error.to_string())).ok());
    let mut runs = readable.take(if args.all { usize::MAX } else { USUALLY_LISTED }).peekable();
    if args.json {
        terminal::print_json(&runs.map(|run| run.summary()).collect::<Result<Vec<_>, _>>()?)?;
    } else if runs.peek().is_none() {
        tell("no runs are kept");
    } else {
        runs.try_for_each(|run| terminal::print(&headline(&run)?))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn show(args: ShowArgs) -> Result<ExitCode, Failure> {
    let run = Store::open()?.find(&args.run_id)?;
    let diffs = run.review(&args.against.pairs(|path| run.input_named(path))).await?;
    let (proposal, result) = (run.propose(diffs, &[]).await?, run.whole_result()?);
    if args.view.write_page(&proposal)? {
        return Ok(ExitCode::SUCCESS);
    }
    if args.view.json {
        let rest = json!({ "code": run.code()?, "args": run.record.args, "diffs": proposal.diffs });
        let parts = [run.summary()?, result, rest];
        let fields = parts.into_iter().filter_map(|part| serde_json::from_value::<serde_json::Map<_, _>>(part).ok());
        return terminal::print_json(&Value::from_iter(fields.flatten())).map(|()| ExitCode::SUCCESS);
    }
    terminal::print(&headline(&run)?)?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let each = |list: &str, line: &dyn Fn(&Value) -> String| {
        Vec::from_iter(result[list].as_array().into_iter().flatten().map(|entry| inert_line(&line(entry)))).join("\n")
    };
    let sections = [
        ("Code", run.code()?),
        ("Output", text(&result["stdout"])),
        ("Errors", text(&result["stderr"])),
        ("Refused", each("denials", &|denial| text(&denial["message"]))),
        ("Ended", inert_line(&text(&result["reason"]))),
        (
            "Files",
            each("artifacts", &|artifact| format!("{} {}", text(&artifact["change"]), text(&artifact["saved_to"]))),
        ),
    ];
    for (title, body) in sections.iter().filter(|(_, body)| !body.is_empty()) {
        terminal::print(&format!("\n{title}:{}", indented(body)))?;
    }
    if !(proposal.offers.is_empty() && proposal.diffs.is_empty()) {
        terminal::print("")?;
        diff::write(io::stdout(), &proposal, args.view.all)?;
    }
    proposal.notes.iter().for_each(|note| tell(note));
    Ok(ExitCode::SUCCESS)
}

pub fn purge(args: &PurgeArgs) -> Result<ExitCode, Failure> {
    let purged = Store::open()?.purge(&args.run_ids, args.all)?;
    tell(&format!("deleted {} ({})", counted(purged.runs, "run"), HumanBytes(purged.bytes)));
    if purged.spared > 0 {
        let why = if args.all { "in use" } else { "in use, or applied in the last 30 days (--all deletes those too)" };
        tell(&format!("kept {}: {why}", counted(purged.spared, "run")));
    }
    Ok(ExitCode::SUCCESS)
}
