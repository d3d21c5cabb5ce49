//! Keeps every core busy with one request after another.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use crate::{
    contenders::{Anvil, Cold, Contender, Peer},
    programs::Job,
    support::{Daemon, Samples},
};

const BOUTS: usize = 3;
const BOUT: Duration = Duration::from_secs(3);

type Team = Vec<Box<dyn Contender>>;

pub struct Teams(Vec<(&'static str, Team)>);

impl Teams {
    pub fn new(daemon: &Daemon, python: &Path) -> Self {
        let clients = 2 * thread::available_parallelism().unwrap().get();
        let team = |member: &dyn Fn() -> Box<dyn Contender>| (0..clients).map(|_| member()).collect();
        Self(vec![
            ("python script.py", team(&|| Box::new(Cold::bare(python)))),
            ("bubblewrap", team(&|| Box::new(Cold::bubblewrap(python)))),
            ("smolagents", team(&|| Box::new(Peer::start(python, "smolagents")))),
            ("warm process", team(&|| Box::new(Peer::start(python, "warm")))),
            ("plain fork", team(&|| Box::new(Peer::start(python, "fork")))),
            ("Anvil", team(&|| Box::new(Anvil::connect(daemon)))),
        ])
    }

    /// Prints a table, and gives Anvil's rate as a share of the plain fork's.
    pub fn race(&mut self, job: &Job) -> f64 {
        let mut totals = vec![(Samples::default(), Duration::ZERO); self.0.len()];
        for _ in 0..BOUTS {
            for ((_, team), (times, elapsed)) in self.0.iter_mut().zip(&mut totals) {
                let started = Instant::now();
                times.extend(bout(team, job));
                *elapsed += started.elapsed();
                thread::sleep(Duration::from_millis(300));
            }
        }
        let rates: Vec<_> =
            totals.iter().map(|(times, elapsed)| times.count() as f64 / elapsed.as_secs_f64()).collect();
        let [.., fork, anvil] = rates[..] else { unreachable!() };
        let title = format!("{}, back to back", job.name);
        println!("\n{title:<36}{:>8}{:>12}{:>12}{:>10}", "runs/s", "median ms", "p99 ms", "Anvil ÷");
        for (((name, _), (times, _)), rate) in self.0.iter().zip(&totals).zip(rates) {
            println!("  {name:<34}{rate:>8.1}{:>12.2}{:>12.2}{:>10.2}", times.median(), times.p99(), anvil / rate);
        }
        anvil / fork
    }
}

fn bout(team: &mut Team, job: &Job) -> Vec<Duration> {
    let end = Instant::now() + BOUT;
    let play = |(turn, member): (usize, &mut Box<dyn Contender>)| {
        let programs = job.programs.iter().cycle().skip(turn).take_while(|_| Instant::now() < end);
        Vec::from_iter(programs.map(|program| {
            member.prepare(program);
            let started = Instant::now();
            member.run(program).unwrap();
            started.elapsed()
        }))
    };
    thread::scope(|scope| {
        let playing: Vec<_> = team.iter_mut().enumerate().map(|member| scope.spawn(move || play(member))).collect();
        playing.into_iter().flat_map(|member| member.join().unwrap()).collect()
    })
}
