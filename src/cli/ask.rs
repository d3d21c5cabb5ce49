//! `anvil ask`.

use std::{
    io,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anvil_client::{ClientError, Inputs, Store, shortened};
use anvil_policy::{inert, inert_line};
use anvil_protocol::{Outcome, mirrors::RunResult};
use serde_json::json;

use super::{
    Failure, apply, explain,
    options::{InputOptions, ModelOptions, RunOptions},
    run::{connect, summary},
    terminal::{self, indented, say, tell},
};
use crate::agent::{self, Answer, AskError, Endpoint, Progress, Task};

const ANSWER_FILE: &str = "answer.txt";
const SHOWN_CHARACTERS: usize = 4000;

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
    let (endpoint, inputs) =
        (Endpoint::find(&args.model.choice())?, Inputs::from_paths(&args.files, args.inputs.hidden())?);
    let reply_timeout = Duration::from_secs(args.model.reply_timeout.into());
    let task = Task { request: args.request, inputs, spec: args.options.spec(""), steps: args.steps, reply_timeout };
    let client = connect(socket).await?;
    task.inputs.notices().for_each(|notice| tell(&notice));
    let Answer { result, code } = tokio::select! {
        answer = agent::ask(&client, &endpoint, &task, |progress| show(&endpoint, progress)) => answer?,
        _ = tokio::signal::ctrl_c() => return Err(ClientError::Cancelled.into()),
    };
    if args.json {
        let mut object = json!(result);
        object["code"] = code.into();
        return terminal::print_json(&object).map(|()| ExitCode::SUCCESS);
    }
    say("");
    // Each step has shown its own.
    let mut result = RunResult { denials: Vec::new(), ..result };
    result.notices.retain(|notice| task.inputs.notices().all(|told| told != *notice));
    summary(&result, "", false).iter().for_each(|line| tell(line));
    if let Ok(file) = Store::open().and_then(|store| store.find(&result.run_id)?.open_output(ANSWER_FILE))
        && let Ok(answer) = io::read_to_string(file)
    {
        terminal::print(&inert(answer.trim_end()))?;
    }
    // A question's answer has been printed, and is no file that the user asked for.
    if !result.deleted.is_empty() || result.artifacts.iter().any(|artifact| artifact.path.as_str() != ANSWER_FILE) {
        apply::show_and_offer(result, args.all).await?;
    }
    Ok(ExitCode::SUCCESS)
}

fn show(endpoint: &Endpoint, progress: Progress) {
    match progress {
        Progress::Sending(parts) => {
            tell(&format!("sending to {endpoint}:"));
            parts.iter().for_each(|part| say(&format!("  {}", inert_line(part))));
        }
        Progress::Note(note) => tell(&note),
        Progress::Step { number, code } => say(&format!("\nStep {number}:{}", indented(code))),
        Progress::Ran(result) => {
            let printed = String::from_utf8_lossy(&result.stdout);
            if !printed.is_empty() {
                say(&format!("It printed:{}", indented(&shortened(&printed, SHOWN_CHARACTERS))));
            }
            explain::denials("line", &result.denials).for_each(|line| tell(&line));
            if result.outcome != Outcome::Ok && result.denials.iter().all(|denial| denial.message != result.reason) {
                tell(&result.reason);
            }
        }
    }
}

impl From<AskError> for Failure {
    fn from(error: AskError) -> Self {
        match error {
            AskError::Client(error) => error.into(),
            AskError::NoModel(_) | AskError::BadUrl | AskError::EmptyRequest => Self::usage(error),
            AskError::NoCode(_) | AskError::OutOfSteps(_) => Self::refused(error),
            AskError::Model { .. } => Self::internal(error),
        }
    }
}
