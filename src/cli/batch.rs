//! `anvil batch`.

use std::{
    collections::BTreeMap,
    future::pending,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anvil_client::{Client, Destination, Hidden, Inputs, Job};
use anvil_policy::{MB, Megabytes};
use anvil_protocol::{DiffOptions, Outcome, mirrors::RunResult};
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::{
    Failure,
    options::{InputOptions, RunOptions},
    run::connect,
    source, terminal,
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

#[derive(Deserialize)]
struct Line {
    code: String,
    files: Option<Files>,
    capabilities: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "\"files\" must be a list of paths, or an object of names and texts")]
enum Files {
    Paths(Vec<PathBuf>),
    Texts(BTreeMap<String, String>),
}

#[derive(Serialize)]
struct Report {
    id: Value,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body {
    Ran(Box<RunResult>),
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
    hidden: Hidden,
    destination: Destination,
    turns: Semaphore,
}

pub async fn batch(socket: Option<&Path>, args: Args) -> Result<ExitCode, Failure> {
    let too_large = || Failure::usage(format_args!("the jobs are more than {}; split them", Megabytes(MAX_FILE_BYTES)));
    let text = source::read_text(&args.jobs, MAX_FILE_BYTES)?.ok_or_else(too_large)?;
    let lines: Vec<_> = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()).collect();
    if lines.is_empty() {
        return Err(Failure::usage(format_args!("{} holds no jobs", args.jobs.display())));
    }
    let destination = args.out.map_or(Destination::Store, Destination::PerRun);
    destination.prepare().map_err(Failure::usage)?;
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let turns = Semaphore::new(args.parallel.map_or(cores + 1, NonZeroUsize::get).min(LOOKAHEAD));
    let batch = Batch {
        client: connect(socket).await?,
        options: args.options,
        hidden: args.inputs.hidden(),
        destination,
        turns,
    };

    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left").map_err(Failure::internal)?;
    let bar = ProgressBar::new(lines.len() as u64).with_style(style);
    let mut reports = stream::iter(&lines).map(|&(number, line)| batch.report(number, line)).buffered(LOOKAHEAD);
    let (mut passed, mut with_denials, mut ending) = (0, 0, None);
    // After a failure no more begin. Those that have begun are still reported, since they have files in the store.
    while let Some(report) = reports.next().await {
        let report = match report {
            Ok(Some(report)) => report,
            Ok(None) => continue,
            Err(failure) => {
                ending.get_or_insert(failure);
                continue;
            }
        };
        if let Body::Ran(result) = &report.body {
            passed += usize::from(result.outcome == Outcome::Ok);
            with_denials += usize::from(!result.denials.is_empty());
        }
        bar.suspend(|| terminal::print_json(&report))?;
        bar.inc(1);
    }
    bar.finish_and_clear();
    terminal::tell(&format!("{passed} of {} ok, {with_denials} with denials", lines.len()));
    ending.map_or(Ok(if passed == lines.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE }), Err)
}

impl Batch {
    /// Fails only when the rest of the batch could not run either. For those lines it gives `None`.
    async fn report(&self, number: usize, line: &str) -> Result<Option<Report>, Failure> {
        let Ok(_turn) = self.turns.acquire().await else { return Ok(None) };
        let (id, ran) = match serde_json::from_str::<Value>(line) {
            Ok(fields) => (fields["id"].clone(), self.run(fields).await),
            Err(error) => {
                (Value::Null, Err(Failure::usage(format_args!("this is not JSON (at column {})", error.column()))))
            }
        };
        let body = match ran {
            Ok(result) => Body::Ran(result.into()),
            Err(failure) if failure.is_usage() => {
                let error = format!("line {number}: {}", failure.message);
                Body::Refused { outcome: Outcome::Error, reason: error.clone(), error }
            }
            Err(failure) => {
                self.turns.close();
                return Err(failure);
            }
        };
        Ok(Some(Report { id, body }))
    }

    async fn run(&self, fields: Value) -> Result<RunResult, Failure> {
        let line: Line = serde_json::from_value(fields).map_err(Failure::usage)?;
        let mut spec = self.options.spec(&line.code);
        spec.capabilities.extend(line.capabilities.unwrap_or_default());
        spec.diff = Some(DiffOptions::default());
        spec.check()?;
        let inputs = match line.files {
            None => Inputs::from_paths(&[], self.hidden)?,
            Some(Files::Paths(paths)) => Inputs::from_paths(&paths, self.hidden)?,
            Some(Files::Texts(texts)) => Inputs::from_contents(texts)?,
        };
        let job = Job { spec, inputs, destination: self.destination.clone() };
        loop {
            match self.client.run(&job, async |_, _| {}, pending()).await {
                Err(error) if error.is_refusal(tonic::Code::ResourceExhausted) => tokio::time::sleep(RETRY_AFTER).await,
                ran => return Ok(ran?),
            }
        }
    }
}
