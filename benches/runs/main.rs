//! Times runs through gRPC, each in a fresh jail, alternating with other ways to run the same programs.

mod latency;
mod overheads;
mod programs;
mod runners;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/anvil/support/mod.rs"]
mod support;
mod targets;
mod throughput;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, ValueEnum};

use self::{
    latency::{ANVIL, BARE, BUBBLEWRAP, EMPTY_CALL, LatencyBench, Method, SMOLAGENTS, WARM_PROCESS},
    programs::Job,
    support::{Daemon, Setup, tools},
    targets::Targets,
    throughput::ThroughputBench,
};

const PANDAS: &str = "pandas";
/// The default profile does not preload these.
const LEARNED_LIBRARIES: [&str; 2] = ["scipy", "sklearn"];

#[derive(Parser)]
struct Args {
    /// [default: all]
    parts: Vec<Part>,
    #[arg(long, default_value_t = 100)]
    rounds: usize,
    /// Also time a sample of the programs in this file, in the format of `anvil batch`, by their `library`
    #[arg(long, value_name = "FILE")]
    corpus: Vec<PathBuf>,
    /// An interpreter with smolagents and the data stack [default: one that is built for the purpose]
    #[arg(long)]
    python: Option<PathBuf>,
    /// `cargo bench` passes this flag.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Memory,
    Print,
    Tables,
    Charts,
    Corpus,
    Throughput,
    Computing,
    Command,
}

fn main() -> ExitCode {
    let Args { parts, rounds, corpus, python, .. } = Args::parse();
    let python = python.unwrap_or_else(tools::benchmark_python);
    let mut targets = Targets::default();
    let daemon = Daemon::with(Setup { python: python.clone(), profile: "", workbench: "", ..Setup::default() });
    let wants = |part| parts.is_empty() || parts.contains(&part);
    if wants(Part::Memory) {
        overheads::memory(&daemon, &mut targets);
    }
    let mut latency = None;
    let mut measure = |job: Job, rounds, method| {
        latency.get_or_insert_with(|| LatencyBench::new(&daemon, &python)).measure(&job, rounds, method)
    };
    if wants(Part::Print) {
        let ms = measure(Job::print(), rounds, Method::SameOutput);
        targets.at_most("print(1), ms over an empty call", ms[ANVIL] - ms[EMPTY_CALL], 1.5);
        targets.at_least("print(1), times faster than bubblewrap", ms[BUBBLEWRAP] / ms[ANVIL], 12.0);
    }
    if wants(Part::Tables) {
        let ms = measure(Job::tables(), rounds, Method::SameOutput);
        targets.at_least("pandas, times faster than bubblewrap", ms[BUBBLEWRAP] / ms[ANVIL], 40.0);
        targets.at_least("pandas, times faster than smolagents", ms[SMOLAGENTS] / ms[ANVIL], 1.0);
    }
    if wants(Part::Charts) {
        let ms = measure(Job::charts(), rounds, Method::SameOutput);
        targets.at_most("a chart ÷ the warm process", ms[ANVIL] / ms[WARM_PROCESS], 1.4);
    }
    let libraries: Vec<_> = corpus.iter().flat_map(|path| Job::by_library(path)).collect();
    for job in libraries.iter().filter(|_| wants(Part::Corpus)) {
        // The other libraries' programs can take seconds without Anvil.
        let count = if job.name == PANDAS { rounds } else { rounds.div_ceil(5) };
        let is_learned = LEARNED_LIBRARIES.contains(&job.name.as_str());
        let ms = measure(job.sample(count), count, if is_learned { Method::ThirdRun } else { Method::FirstRun });
        if is_learned {
            targets.at_least(&format!("{}, third run, times faster than bare", job.name), ms[BARE] / ms[ANVIL], 20.0);
        } else if job.name == PANDAS {
            targets.at_least("unrehearsed pandas, times faster than bubblewrap", ms[BUBBLEWRAP] / ms[ANVIL], 40.0);
        }
    }
    if wants(Part::Throughput) {
        let mut throughput = ThroughputBench::new(&daemon, &python);
        targets.at_least("print(1) back to back ÷ bare Python", throughput.measure(&Job::print())[0], 1.5);
        targets.at_least("pandas back to back ÷ a plain fork", throughput.measure(&Job::tables())[1], 0.75);
        for job in libraries.iter().filter(|job| job.name == PANDAS) {
            let [_, share] = throughput.measure(&job.sample(rounds));
            targets.at_least("unrehearsed pandas back to back ÷ a plain fork", share, 0.75);
        }
        throughput.measure(&Job::charts());
    }
    if wants(Part::Computing) {
        overheads::computing(&daemon, &python, rounds, &mut targets);
    }
    if wants(Part::Command) {
        overheads::command(&daemon, &python, rounds, &mut targets);
    }
    targets.report()
}
