//! Times runs through gRPC, each in a fresh jail, turn about with other ways to run the same programs.

mod contenders;
mod latency;
mod overheads;
mod programs;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/anvil/support/mod.rs"]
mod support;
mod throughput;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, ValueEnum};

use self::{
    latency::{ANVIL, BUBBLEWRAP, EMPTY_CALL, FLOOR, Field, SMOLAGENTS},
    programs::Job,
    support::{Daemon, Setup, tools},
    throughput::Teams,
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
    /// Cargo passes it.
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

/// Each one's line, and whether it was met.
#[derive(Default)]
pub struct Targets(Vec<(String, bool)>);

impl Targets {
    fn at_most(&mut self, what: &str, figure: f64, most: f64) {
        self.0.push((format!("{what:<48}{figure:>8.2}   at most {most}"), figure <= most));
    }

    fn at_least(&mut self, what: &str, figure: f64, least: f64) {
        self.0.push((format!("{what:<48}{figure:>8.2}   at least {least}"), figure >= least));
    }
}

fn main() -> ExitCode {
    let Args { parts, rounds, corpus, python, .. } = Args::parse();
    let (python, mut targets) = (python.unwrap_or_else(tools::benchmark_python), Targets::default());
    let daemon = Daemon::with(Setup { python: python.clone(), profile: "", ..Setup::default() });
    let wants = |part| parts.is_empty() || parts.contains(&part);
    if wants(Part::Memory) {
        overheads::memory(&daemon, &mut targets);
    }
    let mut field = None;
    let mut race = |job, is_repeatable| {
        field.get_or_insert_with(|| Field::new(&daemon, &python)).race(&job, rounds, is_repeatable)
    };
    if wants(Part::Print) {
        let ms = race(Job::print(), true);
        targets.at_most("print(1), ms over an empty call", ms[ANVIL] - ms[EMPTY_CALL], 1.5);
        targets.at_least("print(1), times faster than bubblewrap", ms[BUBBLEWRAP] / ms[ANVIL], 10.0);
    }
    if wants(Part::Tables) {
        let ms = race(Job::tables(), true);
        targets.at_least("pandas, times faster than bubblewrap", ms[BUBBLEWRAP] / ms[ANVIL], 35.0);
        targets.at_least("pandas, times faster than smolagents", ms[SMOLAGENTS] / ms[ANVIL], 1.0);
    }
    if wants(Part::Charts) {
        let ms = race(Job::charts(), true);
        targets.at_most("a chart ÷ the warm process", ms[ANVIL] / ms[FLOOR], 1.4);
    }
    for path in corpus.iter().filter(|_| wants(Part::Corpus)) {
        race(Job::sample(path, rounds), false);
    }
    if wants(Part::Throughput) {
        let mut teams = Teams::new(&daemon, &python);
        let [_, share, _] = [Job::print(), Job::tables(), Job::charts()].map(|job| teams.race(&job));
        targets.at_least("pandas back to back ÷ a plain fork", share, 0.75);
    }
    if wants(Part::Computing) {
        overheads::computing(&daemon, &python, rounds, &mut targets);
    }
    if wants(Part::Command) {
        overheads::command(&daemon, &python, rounds, &mut targets);
    }
    println!();
    targets.0.iter().for_each(|(line, is_met)| println!("{:<8}{line}", if *is_met { "met" } else { "MISSED" }));
    if targets.0.iter().all(|(_, is_met)| *is_met) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
