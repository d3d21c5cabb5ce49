//! `anvil batch`.

use std::{
    collections::BTreeMap,
    future::pending,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anvil_client::{Client, Destination, HiddenFiles, Inputs, Job, RunReport};
use anvil_policy::{MB, Megabytes};
use anvil_protocol::Outcome;
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::{
    connect::connect,
    failure::Failure,
    options::{InputOptions, RunOptions},
    terminal, text_files,
};

const MAX_FILE_BYTES: u64 = 1024 * MB;
/// How many results may wait behind a slow one, to be printed in order.
const LOOKAHEAD: usize = 256;
const RETRY_AFTER: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// Lines of {"id", "code"}, optionally with "files" and "capabilities"; or - for stdin
    #[arg(value_name = "JOBS.jsonl")]
    jobs: PathBuf,
    /// How many run side by side [default: one more than the cores]
    #[arg(long, value_name = "COUNT")]
    parallel: Option<NonZeroUsize>,
    /// Save each run's files in a directory of its own here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Accepted for symmetry: the results are always JSON
    #[arg(long, hide = true)]
    json: bool,
    #[command(flatten)]
    inputs: InputOptions,
    #[command(flatten)]
    options: RunOptions,
}

/// One line of input, apart from its `id`.
#[derive(Deserialize)]
struct JobLine {
    code: String,
    files: Option<JobFiles>,
    capabilities: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "\"files\" must be a list of paths, or an object of names and texts")]
enum JobFiles {
    Paths(Vec<PathBuf>),
    Texts(BTreeMap<String, String>),
}

/// One line of output.
#[derive(Serialize)]
struct ResultLine {
    id: Value,
    #[serde(flatten)]
    body: JobResult,
}

#[derive(Serialize)]
#[serde(untagged)]
enum JobResult {
    Ran(Box<RunReport>),
    /// The line itself was at fault, and nothing ran.
    Refused {
        outcome: Outcome,
        reason: String,
        error: String,
    },
}

struct Batch {
    client: Client,
    options: RunOptions,
    hidden: HiddenFiles,
    destination: Destination,
    /// Limits how many jobs run at once. It is closed after a fatal error, so that no more jobs start.
    permits: Semaphore,
}

pub async fn batch(socket: Option<&Path>, args: Args) -> Result<ExitCode, Failure> {
    let too_large = || Failure::usage(format_args!("the jobs are more than {}; split them", Megabytes(MAX_FILE_BYTES)));
    let text = text_files::read_text(&args.jobs, MAX_FILE_BYTES)?.ok_or_else(too_large)?;
    let lines: Vec<_> = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()).collect();
    if lines.is_empty() {
        return Err(Failure::usage(format_args!("{} holds no jobs", args.jobs.display())));
    }
    let destination = args.out.map_or(Destination::Store, Destination::PerRun);
    destination.prepare().map_err(Failure::usage)?;
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let permits = Semaphore::new(args.parallel.map_or(cores + 1, NonZeroUsize::get).min(LOOKAHEAD));
    let batch = Batch {
        client: connect(socket).await?,
        options: args.options,
        hidden: args.inputs.hidden(),
        destination,
        permits,
    };
    batch.run_all(&lines).await
}

impl Batch {
    /// Runs the numbered lines, and prints their results in order.
    async fn run_all(&self, lines: &[(usize, &str)]) -> Result<ExitCode, Failure> {
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left").map_err(Failure::internal)?;
        let bar = ProgressBar::new(lines.len() as u64).with_style(style);
        let mut results = stream::iter(lines).map(|&(number, line)| self.run_line(number, line)).buffered(LOOKAHEAD);
        let (mut passed, mut with_denials) = (0, 0);
        let mut fatal = None;
        // After a fatal error, the jobs that have already started are still reported, since they have files in the store.
        while let Some(result) = results.next().await {
            let line = match result {
                Ok(Some(line)) => line,
                Ok(None) => continue,
                Err(failure) => {
                    fatal.get_or_insert(failure);
                    continue;
                }
            };
            if let JobResult::Ran(report) = &line.body {
                passed += usize::from(report.result.outcome() == Outcome::Ok);
                with_denials += usize::from(!report.result.denials.is_empty());
            }
            bar.suspend(|| terminal::print_json(&line))?;
            bar.inc(1);
        }
        bar.finish_and_clear();
        terminal::notify(&format!("{passed} of {} ok, {with_denials} with denials", lines.len()));
        match fatal {
            Some(failure) => Err(failure),
            None if passed == lines.len() => Ok(ExitCode::SUCCESS),
            None => Ok(ExitCode::FAILURE),
        }
    }

    /// Runs one line. An error is fatal: the remaining lines could not run either, and give `None`.
    async fn run_line(&self, number: usize, line: &str) -> Result<Option<ResultLine>, Failure> {
        let Ok(_permit) = self.permits.acquire().await else { return Ok(None) };
        let (id, ran) = match serde_json::from_str::<Value>(line) {
            Ok(fields) => (fields["id"].clone(), self.run(fields).await),
            Err(error) => {
                (Value::Null, Err(Failure::usage(format_args!("this is not JSON (at column {})", error.column()))))
            }
        };
        let body = match ran {
            Ok(result) => JobResult::Ran(result.into()),
            Err(failure) if failure.is_usage() => {
                let error = format!("line {number}: {}", failure.message);
                JobResult::Refused { outcome: Outcome::Error, reason: error.clone(), error }
            }
            Err(failure) => {
                self.permits.close();
                return Err(failure);
            }
        };
        Ok(Some(ResultLine { id, body }))
    }

    async fn run(&self, fields: Value) -> Result<RunReport, Failure> {
        let line: JobLine = serde_json::from_value(fields).map_err(Failure::usage)?;
        let mut request = self.options.request(&line.code);
        request.capabilities.extend(line.capabilities.unwrap_or_default());
        request.check()?;
        let inputs = match line.files {
            None => Inputs::from_paths(&[], self.hidden)?,
            Some(JobFiles::Paths(paths)) => Inputs::from_paths(&paths, self.hidden)?,
            Some(JobFiles::Texts(texts)) => Inputs::from_contents(texts)?,
        };
        let job = Job { request, inputs, destination: self.destination.clone() };
        // The daemon's queue may be full of other callers' runs.
        loop {
            match self.client.run(&job, async |_, _| {}, pending()).await {
                Err(error) if error.has_status(tonic::Code::ResourceExhausted) => tokio::time::sleep(RETRY_AFTER).await,
                ran => return Ok(ran?),
            }
        }
    }
}
