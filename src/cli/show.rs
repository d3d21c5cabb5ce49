//! `anvil show`.

use std::{io, process::ExitCode};

use anvil_client::{Proposal, Store, StoredRun};
use anvil_policy::escape_line;
use serde_json::{Map, Value, json};

use super::{
    diff_output::{ViewOptions, write_proposal},
    failure::Failure,
    options::ReviewArgs,
    runs::headline,
    terminal::{self, indented, notify},
};

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, the start of one, or "last"
    run_id: String,
    #[command(flatten)]
    pub view: ViewOptions,
    #[command(flatten)]
    review: ReviewArgs,
}

pub async fn show(args: Args) -> Result<ExitCode, Failure> {
    let run = Store::open()?.find(&args.run_id)?;
    let proposal = run.review(&args.review.options(&run), &[]).await?;
    let result = run.result_json()?;
    if args.view.write_page(&proposal)? {
        return Ok(ExitCode::SUCCESS);
    }
    if args.view.json {
        print_as_json(&run, result, &proposal)?;
        return Ok(ExitCode::SUCCESS);
    }
    print_run(&run, &result)?;
    if !proposal.is_empty() {
        terminal::print("")?;
        write_proposal(io::stdout(), &proposal, args.view.all)?;
    }
    proposal.notes.iter().for_each(|note| notify(note));
    Ok(ExitCode::SUCCESS)
}

/// Prints one object with the fields of the run's summary and its result, and with its code, arguments and diffs.
fn print_as_json(run: &StoredRun, result: Value, proposal: &Proposal) -> Result<(), Failure> {
    let rest =
        json!({ "code": run.code()?, "args": run.record.args, "diffs": proposal.diffs, "splits": proposal.splits });
    let mut merged = Map::new();
    for part in [run.summary()?, result, rest] {
        if let Value::Object(fields) = part {
            merged.extend(fields);
        }
    }
    terminal::print_json(&merged)
}

/// Prints the headline, and then each section that is not empty.
fn print_run(run: &StoredRun, result: &Value) -> Result<(), Failure> {
    terminal::print(&headline(run)?)?;
    let artifact_line = |artifact: &Value| format!("{} {}", text(&artifact["change"]), text(&artifact["saved_to"]));
    let sections = [
        ("Requests", Vec::from_iter(run.turns()?.into_iter().map(|turn| turn.request)).join("\n")),
        ("Code", run.code()?),
        ("Output", text(&result["stdout"])),
        ("Errors", text(&result["stderr"])),
        ("Refused", line_per_item(&result["denials"], |denial| text(&denial["message"]))),
        ("Ended", escape_line(&text(&result["reason"]))),
        ("Files", line_per_item(&result["artifacts"], artifact_line)),
    ];
    for (title, body) in sections.iter().filter(|(_, body)| !body.is_empty()) {
        terminal::print(&format!("\n{title}:{}", indented(body)))?;
    }
    Ok(())
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn line_per_item(list: &Value, line: impl Fn(&Value) -> String) -> String {
    Vec::from_iter(list.as_array().into_iter().flatten().map(|item| escape_line(&line(item)))).join("\n")
}
