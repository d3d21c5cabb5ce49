//! `anvil run`.

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anvil_client::{Client, ClientError, Destination, Inputs, Job};
use anvil_policy::{Limit, Megabytes};
use anvil_protocol::{
    DiffOptions, Outcome,
    mirrors::{RunResult, RunSpec},
};
use indicatif::HumanBytes;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{
    Failure, apply,
    diff::{Against, Dialects},
    explain, failure,
    options::{InputOptions, RunOptions},
    relay::{Relay, Relayed},
    source,
    terminal::{self, Spinner},
};

#[derive(clap::Args)]
pub struct Args {
    /// The Python script, or - for stdin
    script: PathBuf,
    /// Files and directories to copy into the working directory, each under its own name
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
    /// Also show what the run touched, and how long each stage took
    #[arg(long)]
    card: bool,
    /// Also save new and changed files here. Nothing in it is replaced
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    inputs: InputOptions,
    #[command(flatten)]
    against: Against,
    /// Compare nothing, and offer nothing
    #[arg(long, conflicts_with = "against")]
    no_diff: bool,
    /// Show every change, and long texts whole
    #[arg(long)]
    all: bool,
    /// What the script finds in sys.argv
    #[arg(last = true, value_name = "ARG")]
    args: Vec<String>,
    #[command(flatten)]
    options: RunOptions,
    #[command(flatten)]
    dialects: Dialects,
}

pub async fn run(socket: Option<&Path>, args: Args) -> Result<ExitCode, Failure> {
    let job = job(&args)?;
    let client = connect(socket).await?;
    let (cancel, mut interrupts) =
        (CancellationToken::new(), signal(SignalKind::interrupt()).map_err(Failure::internal)?);
    let run = async {
        let relay = Relay::start(cancel.clone());
        let show = async |stream, bytes| {
            if !args.json {
                relay.pass(stream, bytes).await;
            }
        };
        (client.run(&job, show, cancel.cancelled()).await, relay.finish().await)
    };
    let interrupted_twice = async {
        interrupts.recv().await;
        cancel.cancel();
        interrupts.recv().await;
    };
    let (result, relayed) = tokio::select! {
        ended = run => ended,
        () = interrupted_twice => return Err(ClientError::Cancelled.into()),
    };
    let (result, Relayed { is_mid_line, written }) = (result?, relayed?);
    let exit_code = failure::exit_code(result.outcome);
    if args.json {
        return terminal::print_json(&result).map(|()| exit_code);
    }
    let lines = summary(&result, &job.spec.script_name, args.card);
    if is_mid_line && !lines.is_empty() {
        terminal::say("");
    }
    lines.iter().for_each(|line| terminal::tell(line));
    written?;
    if !args.no_diff {
        apply::show_and_offer(result, args.all).await?;
    }
    Ok(exit_code)
}

/// Connects, showing progress if a daemon has to be started first.
pub async fn connect(socket: Option<&Path>) -> Result<Client, ClientError> {
    let spinner = Spinner::default();
    Client::find_or_start(socket, &|line| spinner.report(line)).await
}

fn job(args: &Args) -> Result<Job, Failure> {
    let mut spec =
        source::read_script(&args.script, |code| RunSpec { args: args.args.clone(), ..args.options.spec(code) })?;
    spec.whole_stdout = !(args.json || io::stdout().is_terminal() || spec.limits.contains_key(&Limit::OutputMb));
    let inputs = Inputs::from_paths(&args.files, args.inputs.hidden())?;
    let destination = args.out.clone().map_or(Destination::Store, Destination::Directory);
    let against = args.against.pairs(|path| inputs.name_of(path));
    spec.diff = (!args.no_diff).then(|| DiffOptions { against, ..args.dialects.options() });
    destination.prepare().map_err(Failure::usage)?;
    Ok(Job { spec, inputs, destination })
}

pub fn summary(result: &RunResult, script: &str, has_card: bool) -> Vec<String> {
    let mut lines: Vec<_> = explain::denials(script, &result.denials).chain(result.notices.clone()).collect();
    lines.extend(result.artifacts.iter().map(|artifact| {
        let place = artifact.saved_to.as_deref().unwrap_or("nowhere");
        let (size, mark) = (HumanBytes(artifact.size), if artifact.unfinished { ", unfinished" } else { "" });
        format!("{} {} ({size}{mark}), saved to {place}", artifact.change, artifact.path)
    }));
    lines.extend(result.deleted.iter().map(|path| format!("the script deleted its copy of {path}")));
    lines.extend(result.left_out.iter().map(|entry| format!("left out {}: {}", entry.path, entry.reason)));
    lines.extend(explain::card(result).filter(|_| has_card));
    if result.outcome != Outcome::Ok {
        let is_said = result.denials.iter().any(|denial| denial.message == result.reason);
        lines.extend((!is_said).then(|| result.reason.clone()));
    } else if io::stderr().is_terminal() {
        let (milliseconds, peak) = (result.usage.wall_ms, Megabytes(result.usage.peak_memory_bytes));
        lines.push(format!("ok in {milliseconds:.0} ms, peak {peak}, isolation {}", result.isolation));
    }
    lines
}
