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
    latency::{ANVIL, BUBBLEWRAP, EMPTY_CALL, LatencyBench, SMOLAGENTS, WARM_PROCESS},
    programs::Job,
    support::{Daemon, Setup, tools},
    targets::Targets,
    throughput::ThroughputBench,
};

#[derive(Parser)]
struct Args {
    /// [default: all]
    parts: Vec<Part>,
    #[arg(long, default_value_t = 100)]
    rounds: usize,
    /// Also time a sample of the programs in this file, in the format of `anvil batch`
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
    let daemon = Daemon::with(Setup { python: python.clone(), profile: "", ..Setup::default() });
    let wants = |part| parts.is_empty() || parts.contains(&part);
    if wants(Part::Memory) {
        overheads::memory(&daemon, &mut targets);
    }
    let mut latency = None;
    let mut measure = |job, is_repeatable| {
        latency.get_or_insert_with(|| LatencyBench::new(&daemon, &python)).measure(&job, rounds, is_repeatable)
    };
    if wants(Part::Print) {
        let ms = measure(Job::print(), true);
        targets.at_most("print(1), ms over an empty call", ms[ANVIL] - ms[EMPTY_CALL], 1.5);
        targets.at_least("print(1), times faster than bubblewrap", ms[BUBBLEWRAP] / ms[ANVIL], 10.0);
    }
    if wants(Part::Tables) {
        let ms = measure(Job::tables(), true);
        targets.at_least("pandas, times faster than bubblewrap", ms[BUBBLEWRAP] / ms[ANVIL], 35.0);
        targets.at_least("pandas, times faster than smolagents", ms[SMOLAGENTS] / ms[ANVIL], 1.0);
    }
    if wants(Part::Charts) {
        let ms = measure(Job::charts(), true);
        targets.at_most("a chart ÷ the warm process", ms[ANVIL] / ms[WARM_PROCESS], 1.4);
    }
    for path in corpus.iter().filter(|_| wants(Part::Corpus)) {
        measure(Job::sample(path, rounds), false);
    }
    if wants(Part::Throughput) {
        let mut throughput = ThroughputBench::new(&daemon, &python);
        let [_, share, _] = [Job::print(), Job::tables(), Job::charts()].map(|job| throughput.measure(&job));
        targets.at_least("pandas back to back ÷ a plain fork", share, 0.75);
    }
    if wants(Part::Computing) {
        overheads::computing(&daemon, &python, rounds, &mut targets);
    }
    if wants(Part::Command) {
        overheads::command(&daemon, &python, rounds, &mut targets);
    }
    targets.report()
}
