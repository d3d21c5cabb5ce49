//! `anvil ask`.

use std::{
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anvil_client::{ClientError, Inputs, Store};
use anvil_policy::{escape_line, escape_text};
use anvil_protocol::elide_middle;
use serde_json::json;

use super::{
    approval,
    connect::connect,
    failure::Failure,
    options::{InputOptions, ModelOptions, RunOptions},
    summary,
    terminal::{self, eprint, indented, notify},
};
use crate::agent::{self, AskEvent, AskResult, AskTask, Endpoint};

/// The model is told to write the answer to a question here.
const ANSWER_FILE: &str = "answer.txt";
const MAX_OUTPUT_CHARACTERS: usize = 4000;

#[derive(clap::Args)]
pub struct Args {
    /// What you want, in plain words
    request: String,
    /// Files and directories to work on copies of
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// How many times the model's code may run
    #[arg(long, value_name = "COUNT", default_value_t = agent::DEFAULT_STEPS, value_parser = clap::value_parser!(u32).range(1..=50))]
    steps: u32,
    /// Print the result, with its code, as one JSON object
    #[arg(long)]
    pub json: bool,
    /// Show every change, and long texts whole
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    inputs: InputOptions,
    #[command(flatten)]
    model: ModelOptions,
    #[command(flatten)]
    options: RunOptions,
}

pub async fn ask(socket: Option<&Path>, args: Args) -> Result<ExitCode, Failure> {
    let endpoint = Endpoint::find(&args.model.choice())?;
    let task = AskTask {
        request: args.request,
        inputs: Inputs::from_paths(&args.files, args.inputs.hidden())?,
        policy: args.options.request(""),
        steps: args.steps,
        reply_timeout: args.model.reply_timeout(),
    };
    let client = connect(socket).await?;
    task.inputs.notices().for_each(|notice| notify(&notice));
    let AskResult { mut report, code } = tokio::select! {
        answer = agent::ask(&client, &endpoint, &task, |event| show_event(&endpoint, event)) => answer?,
        _ = tokio::signal::ctrl_c() => return Err(ClientError::Cancelled.into()),
    };
    if args.json {
        let mut object = json!(report);
        object["code"] = code.into();
        return terminal::print_json(&object).map(|()| ExitCode::SUCCESS);
    }
    eprint("");
    // Each step has already shown its denials, and the notices about the inputs were shown at the start.
    report.result.denials.clear();
    let input_notices: Vec<_> = task.inputs.notices().collect();
    report.result.notices.retain(|notice| !input_notices.contains(notice));
    summary::run_summary(&report, "", false).iter().for_each(|line| notify(line));
    let result = &report.result;
    if let Ok(file) = Store::open().and_then(|store| store.find(&result.run_id)?.open_output(ANSWER_FILE))
        && let Ok(answer) = io::read_to_string(file)
    {
        terminal::print(&escape_text(answer.trim_end()))?;
    }
    // The answer to a question has just been printed. Do not offer to create its file as well.
    if !result.deleted.is_empty() || result.artifacts.iter().any(|artifact| artifact.path != ANSWER_FILE) {
        approval::show_and_offer(report, args.all).await?;
    }
    Ok(ExitCode::SUCCESS)
}

fn show_event(endpoint: &Endpoint, event: AskEvent) {
    match event {
        AskEvent::Sending(parts) => {
            notify(&format!("sending to {endpoint}:"));
            parts.iter().for_each(|part| eprint(&format!("  {}", escape_line(part))));
        }
        AskEvent::Note(note) => notify(&note),
        AskEvent::Step { number, code } => eprint(&format!("\nStep {number}:{}", indented(code))),
        AskEvent::Ran(report) => {
            let result = &report.result;
            let printed = String::from_utf8_lossy(&result.stdout);
            if !printed.is_empty() {
                eprint(&format!("It printed:{}", indented(&elide_middle(&printed, MAX_OUTPUT_CHARACTERS))));
            }
            summary::denial_lines("line", &result.denials).for_each(|line| notify(&line));
            if let Some(reason) = summary::failure_reason(result) {
                notify(reason);
            }
        }
    }
}
