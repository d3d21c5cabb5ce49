//! Measures throughput, with enough concurrent clients to keep every core busy.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use crate::{
    programs::Job,
    runners::{Anvil, NewInterpreter, Peer, Runner},
    support::{Daemon, Samples},
};

const ROUNDS: usize = 3;
const ROUND_DURATION: Duration = Duration::from_secs(3);

/// Runners of one kind, which run concurrently.
type Clients = Vec<Box<dyn Runner>>;

pub struct ThroughputBench(Vec<(&'static str, Clients)>);

impl ThroughputBench {
    pub fn new(daemon: &Daemon, python: &Path) -> Self {
        let client_count = 2 * thread::available_parallelism().unwrap().get();
        let clients_of = |runner: &dyn Fn() -> Box<dyn Runner>| (0..client_count).map(|_| runner()).collect();
        Self(vec![
            ("python script.py", clients_of(&|| Box::new(NewInterpreter::bare(python)))),
            ("bubblewrap", clients_of(&|| Box::new(NewInterpreter::bubblewrap(python)))),
            ("smolagents", clients_of(&|| Box::new(Peer::start(python, "smolagents")))),
            ("warm process", clients_of(&|| Box::new(Peer::start(python, "warm")))),
            ("plain fork", clients_of(&|| Box::new(Peer::start(python, "fork")))),
            ("Anvil", clients_of(&|| Box::new(Anvil::connect(daemon)))),
        ])
    }

    /// Prints a table, and returns Anvil's rate over bare Python's, and over the plain fork's.
    pub fn measure(&mut self, job: &Job) -> [f64; 2] {
        let mut totals = vec![(Samples::default(), Duration::ZERO); self.0.len()];
        for _ in 0..ROUNDS {
            for ((_, clients), (times, elapsed)) in self.0.iter_mut().zip(&mut totals) {
                let started = Instant::now();
                times.extend(run_round(clients, job));
                *elapsed += started.elapsed();
                thread::sleep(Duration::from_millis(300));
            }
        }
        let rates: Vec<_> =
            totals.iter().map(|(times, elapsed)| times.count() as f64 / elapsed.as_secs_f64()).collect();
        let [bare, .., fork, anvil] = rates[..] else { unreachable!() };
        let title = format!("{}, back to back", job.name);
        println!("\n{title:<36}{:>8}{:>12}{:>12}{:>10}", "runs/s", "median ms", "p99 ms", "Anvil ÷");
        for (((name, _), (times, _)), rate) in self.0.iter().zip(&totals).zip(rates).filter(|(_, rate)| *rate > 0.0) {
            println!("  {name:<34}{rate:>8.1}{:>12.2}{:>12.2}{:>10.2}", times.median(), times.p99(), anvil / rate);
        }
        [anvil / bare, anvil / fork]
    }
}

/// Runs programs on all `clients` for [`ROUND_DURATION`], and returns how long each successful run took.
fn run_round(clients: &mut Clients, job: &Job) -> Vec<Duration> {
    let end = Instant::now() + ROUND_DURATION;
    let run_until_end = |(offset, runner): (usize, &mut Box<dyn Runner>)| {
        let programs = job.programs.iter().cycle().skip(offset).take_while(|_| Instant::now() < end);
        Vec::from_iter(programs.filter_map(|program| {
            runner.prepare(program);
            let started = Instant::now();
            runner.run(program).map(|_| started.elapsed())
        }))
    };
    thread::scope(|scope| {
        let threads: Vec<_> =
            clients.iter_mut().enumerate().map(|runner| scope.spawn(move || run_until_end(runner))).collect();
        threads.into_iter().flat_map(|runner| runner.join().unwrap()).collect()
    })
}
