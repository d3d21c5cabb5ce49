//! Times one request after another, with pauses between them, as an agent makes them.

use std::{
    collections::BTreeMap,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    programs::Job,
    runners::{Anvil, EmptyCall, NewInterpreter, Peer, Runner},
    support::{Daemon, Samples},
};

/// The pause before each request, so that every runner starts with cold processor caches.
const PAUSE: Duration = Duration::from_millis(30);
/// The pause after each round, in which the daemon replaces the used jail. That work would otherwise slow the next
/// runner.
const REFILL: Duration = Duration::from_millis(150);

pub const ANVIL: &str = "Anvil";
pub const EMPTY_CALL: &str = "an empty call";
pub const BUBBLEWRAP: &str = "bubblewrap";
pub const SMOLAGENTS: &str = "smolagents";
pub const WARM_PROCESS: &str = "warm process";
pub const BARE: &str = "python script.py";

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// All runners must print the same output.
    SameOutput,
    /// The output is not compared, and only successful runs are timed.
    FirstRun,
    /// The same, but Anvil has run each program twice before.
    ThirdRun,
}

/// The runners to compare, each with its name.
pub struct LatencyBench(Vec<(&'static str, Box<dyn Runner>)>);

impl LatencyBench {
    pub fn new(daemon: &Daemon, python: &Path) -> Self {
        Self(vec![
            (BARE, Box::new(NewInterpreter::bare(python))),
            (BUBBLEWRAP, Box::new(NewInterpreter::bubblewrap(python))),
            (SMOLAGENTS, Box::new(Peer::start(python, "smolagents"))),
            ("plain fork", Box::new(Peer::start(python, "fork"))),
            (WARM_PROCESS, Box::new(Peer::start(python, "warm"))),
            (EMPTY_CALL, Box::new(EmptyCall(Anvil::connect(daemon)))),
            (ANVIL, Box::new(Anvil::connect(daemon))),
        ])
    }

    /// Times `rounds` programs of `job` on every runner, prints a table, and returns each runner's median in
    /// milliseconds.
    pub fn measure(&mut self, job: &Job, rounds: usize, method: Method) -> BTreeMap<&'static str, f64> {
        let mut times = BTreeMap::<_, Samples>::new();
        for program in job.programs.iter().cycle().take(rounds) {
            if method == Method::ThirdRun {
                let (_, anvil) = self.0.iter_mut().find(|(name, _)| *name == ANVIL).unwrap();
                (0..2).for_each(|_| drop(anvil.run(program)));
                sleep(REFILL);
            }
            let mut expected = None;
            for (name, runner) in &mut self.0 {
                runner.prepare(program);
                sleep(PAUSE);
                let started = Instant::now();
                let printed = runner.run(program);
                times.entry(*name).or_default().extend(printed.as_ref().map(|_| started.elapsed()));
                if method == Method::SameOutput && *name != EMPTY_CALL {
                    assert_eq!(&printed, expected.get_or_insert(printed.clone()), "{name}: {}", program.code);
                }
            }
            sleep(REFILL);
        }
        times.retain(|_, samples| samples.count() > 0);
        println!("\n{:<24}{:>6}{:>12}{:>12}{:>10}", job.name, "runs", "median ms", "p99 ms", "÷ Anvil");
        for (name, _) in &self.0 {
            let Some(samples) = times.get(name) else {
                println!("  {name:<22}{:>6}", 0);
                continue;
            };
            let anvil = times[ANVIL].median();
            let (count, median, p99) = (samples.count(), samples.median(), samples.p99());
            println!("  {name:<22}{count:>6}{median:>12.2}{p99:>12.2}{:>10.2}", median / anvil);
        }
        times.into_iter().map(|(name, times)| (name, times.median())).collect()
    }
}
