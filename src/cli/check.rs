//! `anvil check`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anvil_client::Inputs;
use anvil_policy::inert_line;
use anvil_protocol::Outcome;

use super::{
    Failure, explain, failure,
    options::{InputOptions, PolicyOptions},
    run::connect,
    source, terminal,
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
    let spec = source::read_script(&args.script, |code| args.options.spec(code))?;
    let inputs = Inputs::from_paths(&args.files, args.inputs.hidden())?;
    let result = connect(socket).await?.check(spec.clone(), &inputs).await?;
    if args.json {
        terminal::print_json(&result)?;
    } else {
        let lines = explain::denials(&spec.script_name, &result.denials).chain(result.notices);
        let verdict = (result.outcome == Outcome::Ok).then(|| format!("{}: ok", spec.script_name));
        lines.chain(verdict).try_for_each(|line| terminal::print(&inert_line(&line)))?;
    }
    Ok(failure::exit_code(result.outcome))
}
