//! Checks measured figures against the performance targets.

use std::process::ExitCode;

/// The performance targets that have been checked so far.
#[derive(Default)]
pub struct Targets(Vec<Target>);

struct Target {
    /// The name, the measured figure and the bound, as a line of the final table.
    line: String,
    is_met: bool,
}

impl Targets {
    pub fn at_most(&mut self, name: &str, figure: f64, maximum: f64) {
        self.0.push(Target { line: format!("{name:<52}{figure:>8.2}   at most {maximum}"), is_met: figure <= maximum });
    }

    pub fn at_least(&mut self, name: &str, figure: f64, minimum: f64) {
        self.0
            .push(Target { line: format!("{name:<52}{figure:>8.2}   at least {minimum}"), is_met: figure >= minimum });
    }

    /// Prints each target, and fails if any was missed.
    pub fn report(&self) -> ExitCode {
        println!();
        for Target { line, is_met } in &self.0 {
            println!("{:<8}{line}", if *is_met { "met" } else { "MISSED" });
        }
        if self.0.iter().all(|target| target.is_met) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
