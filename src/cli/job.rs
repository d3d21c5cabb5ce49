//! What `anvil run` and `anvil exec` share: running a job with live output, and then reviewing what it changed.

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use anvil_client::{ClientError, Destination, Inputs, Job};
use anvil_protocol::{DiffOptions, Outcome, RunRequest, RunResult};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{
    approval,
    connect::connect,
    failure::Failure,
    options::{AgainstOptions, DialectOptions, InputOptions, RunOptions},
    script_output::OutputForwarder,
    summary, terminal,
};

#[derive(clap::Args)]
pub struct JobOptions {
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
    #[command(flatten)]
    pub options: RunOptions,
    #[command(flatten)]
    dialects: DialectOptions,
}

/// How a job ended.
pub struct JobEnd {
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
}

impl JobOptions {
    pub async fn run(&self, socket: Option<&Path>, request: RunRequest, files: &[PathBuf]) -> Result<JobEnd, Failure> {
        let job = self.build_job(request, files)?;
        let client = connect(socket).await?;
        let cancel = CancellationToken::new();
        let mut interrupts = signal(SignalKind::interrupt()).map_err(Failure::internal)?;
        let run = async {
            let forwarder = OutputForwarder::new(cancel.clone());
            let on_output = async |stream, bytes| {
                if !self.json {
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
        let RunResult { exit_code, signal, .. } = report.result;
        let end = JobEnd { outcome: report.result.outcome(), exit_code, signal };
        if self.json {
            return terminal::print_json(&report).map(|()| end);
        }
        let lines = summary::run_summary(&report, &job.request.script_name, self.card);
        if forwarded.is_mid_line && !lines.is_empty() {
            terminal::eprint("");
        }
        lines.iter().for_each(|line| terminal::notify(line));
        forwarded.written?;
        if !self.no_diff {
            approval::show_and_offer(report, self.all).await?;
        }
        Ok(end)
    }

    fn build_job(&self, mut request: RunRequest, files: &[PathBuf]) -> Result<Job, Failure> {
        request.check()?;
        // A pipe or a file gets all of stdout, unless the user has limited it.
        let has_output_limit = request.limits.is_some_and(|limits| limits.output_mb.is_some());
        request.whole_stdout = !(self.json || io::stdout().is_terminal() || has_output_limit);
        let inputs = Inputs::from_paths(files, self.inputs.hidden().for_command(&request.command))?;
        request.no_diff = self.no_diff;
        if !self.no_diff {
            let against = self.against.pairs(|path| inputs.name_of(path));
            request.diff = Some(DiffOptions { against, ..self.dialects.options() });
        }
        let destination = self.out.clone().map_or(Destination::Store, Destination::Directory);
        destination.prepare().map_err(Failure::usage)?;
        Ok(Job { request, inputs, destination })
    }
}
