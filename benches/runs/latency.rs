//! Times one request after another, with pauses between them, as an agent makes them.

use std::{
    collections::BTreeMap,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    contenders::{Anvil, Cold, Contender, EmptyCall, Peer},
    programs::Job,
    support::{Daemon, Samples},
};

/// Before each request, so that everyone starts with cold processor caches.
const PAUSE: Duration = Duration::from_millis(30);
/// For the daemon to replace the jail, which would otherwise slow whoever comes next.
const REFILL: Duration = Duration::from_millis(150);

pub const ANVIL: &str = "Anvil";
pub const EMPTY_CALL: &str = "an empty call";
pub const BUBBLEWRAP: &str = "bubblewrap";
pub const SMOLAGENTS: &str = "smolagents";
pub const FLOOR: &str = "warm process";
const BARE: &str = "python script.py";

pub struct Field(Vec<(&'static str, Box<dyn Contender>)>);

impl Field {
    pub fn new(daemon: &Daemon, python: &Path) -> Self {
        Self(vec![
            (BARE, Box::new(Cold::bare(python))),
            (BUBBLEWRAP, Box::new(Cold::bubblewrap(python))),
            (SMOLAGENTS, Box::new(Peer::start(python, "smolagents"))),
            ("plain fork", Box::new(Peer::start(python, "fork"))),
            (FLOOR, Box::new(Peer::start(python, "warm"))),
            (EMPTY_CALL, Box::new(EmptyCall(Anvil::connect(daemon)))),
            (ANVIL, Box::new(Anvil::connect(daemon))),
        ])
    }

    /// Prints a table, and gives the medians. Where a job is `repeatable`, all must print the same.
    pub fn race(&mut self, job: &Job, rounds: usize, is_repeatable: bool) -> BTreeMap<&'static str, f64> {
        let mut times = BTreeMap::<_, Samples>::new();
        for program in job.programs.iter().cycle().take(rounds) {
            let mut expected = None;
            for (name, contender) in &mut self.0 {
                contender.prepare(program);
                sleep(PAUSE);
                let started = Instant::now();
                let printed = contender.run(program);
                times.entry(*name).or_default().extend(printed.as_ref().map(|_| started.elapsed()));
                if is_repeatable && *name != EMPTY_CALL {
                    assert_eq!(&printed, expected.get_or_insert(printed.clone()), "{name}: {}", program.code);
                }
            }
            sleep(REFILL);
        }
        println!("\n{:<24}{:>6}{:>12}{:>12}{:>10}", job.name, "runs", "median ms", "p99 ms", "÷ Anvil");
        for (name, _) in &self.0 {
            let (own, anvil) = (&times[name], times[ANVIL].median());
            let (count, median, p99) = (own.count(), own.median(), own.p99());
            println!("  {name:<22}{count:>6}{median:>12.2}{p99:>12.2}{:>10.2}", median / anvil);
        }
        times.into_iter().map(|(name, times)| (name, times.median())).collect()
    }
}
