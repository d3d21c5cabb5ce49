//! Reads Python without running it, and finds what the jail would refuse.
//!
//! It explains and does not enforce, so where it cannot be sure it says nothing and leaves the matter to the hook.

mod calls;
mod history;
mod paths;
mod scope;
mod survey;
mod symbols;
#[cfg(test)]
mod tests;
mod value;
mod walk;

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anvil_policy::{ImportTable, MAX_DENIALS, Refusal, Roots, Rule};
use ruff_python_ast::PySourceType;
use ruff_source_file::LineIndex;
use ruff_text_size::TextSize;
use serde::{Deserialize, Serialize};

use self::walk::Walk;

pub use self::history::History;

/// What the precheck needs of a request's rules.
#[derive(Deserialize, Serialize)]
pub struct PrecheckPolicy {
    pub roots: Roots,
    pub imports: ImportTable,
    pub may_eval: bool,
}

#[derive(Deserialize, Serialize)]
pub struct PrecheckRequest {
    pub source: String,
    /// Modules among the inputs.
    pub local_modules: BTreeSet<String>,
    pub history: History,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct PrecheckReport {
    /// In the order of the source.
    pub findings: Vec<Refusal>,
    pub left_out: u64,
    /// Modules that the script cannot do without, each as the finding that it is if it is not installed.
    pub required_modules: Vec<Refusal>,
    /// As it will be if this code runs to its end.
    pub history: History,
    pub duration: Duration,
}

/// `deliver` gets the report before the syntax tree is taken apart, which takes a while.
pub fn check<T>(request: &PrecheckRequest, policy: &PrecheckPolicy, deliver: impl FnOnce(PrecheckReport) -> T) -> T {
    let started = Instant::now();
    let parsed = ruff_python_parser::parse_unchecked_source(&request.source, PySourceType::Python);
    let (mut findings, needs, history) = Walk::through(parsed.suite(), request, policy);
    if let Some(error) = parsed.errors().first() {
        findings.push((error.location.start(), Refusal::new(Rule::Syntax, &error.error)));
    }
    findings.sort_by_key(|(offset, _)| *offset);
    findings.dedup();
    let lines = LineIndex::from_source_text(&request.source);
    let place = |(offset, refusal): (TextSize, Refusal)| {
        let place = lines.line_column(offset, &request.source);
        Refusal { line: Some(place.line.get() as u32), column: Some(place.column.get() as u32), ..refusal }
    };
    deliver(PrecheckReport {
        history,
        left_out: findings.len().saturating_sub(MAX_DENIALS) as u64,
        findings: findings.into_iter().take(MAX_DENIALS).map(place).collect(),
        required_modules: needs.into_iter().map(place).collect(),
        duration: started.elapsed(),
    })
}
