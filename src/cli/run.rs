//! `anvil run`.

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anvil_client::{ClientError, Destination, Inputs, Job};
use anvil_protocol::{DiffOptions, RunRequest};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{
    approval,
    connect::connect,
    failure::{self, Failure},
    options::{AgainstOptions, DialectOptions, InputOptions, RunOptions},
    script_output::OutputForwarder,
    summary, terminal, text_files,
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
    against: AgainstOptions,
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
    dialects: DialectOptions,
}

pub async fn run(socket: Option<&Path>, args: Args) -> Result<ExitCode, Failure> {
    let job = build_job(&args)?;
    let client = connect(socket).await?;
    let cancel = CancellationToken::new();
    let mut interrupts = signal(SignalKind::interrupt()).map_err(Failure::internal)?;
    let run = async {
        let forwarder = OutputForwarder::start(cancel.clone());
        let on_output = async |stream, bytes| {
            if !args.json {
                forwarder.forward(stream, bytes).await;
            }
        };
        (client.run(&job, on_output, cancel.cancelled()).await, forwarder.finish().await)
    };
    // The first Ctrl-C cancels the run and waits for its result. The second gives up on the result.
    let interrupted_twice = async {
        interrupts.recv().await;
        cancel.cancel();
        interrupts.recv().await;
    };
    let (report, forwarded) = tokio::select! {
        ended = run => ended,
        () = interrupted_twice => return Err(ClientError::Cancelled.into()),
    };
    let (report, forwarded) = (report?, forwarded?);
    let exit_code = failure::exit_code(report.result.outcome());
    if args.json {
        return terminal::print_json(&report).map(|()| exit_code);
    }
    let lines = summary::run_summary(&report, &job.request.script_name, args.card);
    if forwarded.is_mid_line && !lines.is_empty() {
        terminal::eprint("");
    }
    lines.iter().for_each(|line| terminal::notify(line));
    forwarded.written?;
    if !args.no_diff {
        approval::show_and_offer(report, args.all).await?;
    }
    Ok(exit_code)
}

fn build_job(args: &Args) -> Result<Job, Failure> {
    let mut request = text_files::read_script(&args.script, |code| RunRequest {
        args: args.args.clone(),
        ..args.options.request(code)
    })?;
    // A pipe or a file gets all of stdout, unless the user has limited it.
    let has_output_limit = request.limits.is_some_and(|limits| limits.output_mb.is_some());
    request.whole_stdout = !(args.json || io::stdout().is_terminal() || has_output_limit);
    request.stdin_on_request = !(io::stdin().is_terminal() || text_files::is_stdin(&args.script));
    let inputs = Inputs::from_paths(&args.files, args.inputs.hidden())?;
    request.no_diff = args.no_diff;
    if !args.no_diff {
        let against = args.against.pairs(|path| inputs.name_of(path));
        request.diff = Some(DiffOptions { against, ..args.dialects.options() });
    }
    let destination = args.out.clone().map_or(Destination::Store, Destination::Directory);
    destination.prepare().map_err(Failure::usage)?;
    Ok(Job { request, inputs, destination })
}
