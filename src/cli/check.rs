//! `anvil check`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anvil_client::Inputs;
use anvil_policy::escape_line;
use anvil_protocol::Outcome;
use serde_json::json;

use super::{
    connect::connect,
    failure::{self, Failure},
    options::{InputOptions, PolicyOptions},
    summary, terminal, text_files,
};

#[derive(clap::Args)]
pub struct Args {
    /// The Python script, or - for stdin
    script: PathBuf,
    /// The inputs that it would be given, in case it imports one
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print the findings as one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    inputs: InputOptions,
    #[command(flatten)]
    options: PolicyOptions,
}

pub async fn check(socket: Option<&Path>, args: Args) -> Result<ExitCode, Failure> {
    let request = text_files::read_script(&args.script, |code| args.options.request(code))?;
    let inputs = Inputs::from_paths(&args.files, args.inputs.hidden())?;
    let result = connect(socket).await?.check(request.clone(), &inputs).await?;
    let outcome = result.outcome();
    if args.json {
        terminal::print_json(&json!({
            "outcome": outcome, "denials": result.denials, "capabilities": result.capabilities,
            "notices": result.notices, "duration_ms": result.duration_ms,
        }))?;
    } else {
        let lines = summary::denial_lines(&request.script_name, &result.denials).chain(result.notices);
        let verdict = (outcome == Outcome::Ok).then(|| format!("{}: ok", request.script_name));
        lines.chain(verdict).try_for_each(|line| terminal::print(&escape_line(&line)))?;
    }
    Ok(failure::exit_code(outcome))
}
