//! Reads Python without running it, and finds what the jail would refuse.
//!
//! It explains and does not enforce, so where it cannot be sure it says nothing and leaves the matter to the hook.

mod calls;
mod paths;
mod scope;
mod survey;
mod symbols;
#[cfg(test)]
mod tests;
mod value;
mod walk;

use std::collections::BTreeSet;

use ruff_python_ast::PySourceType;
use ruff_source_file::LineIndex;
use ruff_text_size::TextSize;
use serde::{Deserialize, Serialize};

use self::walk::Walk;
use crate::policy::{ImportTable, MAX_DENIALS, Refusal, Roots, Rule};

#[derive(Deserialize, Serialize)]
pub struct Request {
    pub source: String,
    pub roots: Roots,
    pub imports: ImportTable,
    pub may_eval: bool,
    /// Modules among the inputs.
    pub local_modules: BTreeSet<String>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Report {
    /// In the order of the source.
    pub findings: Vec<Refusal>,
    pub left_out: u64,
    /// Modules that the script cannot do without, each as the finding that it is if it is not installed.
    pub needs: Vec<Refusal>,
}

pub fn check(request: &Request) -> Report {
    let parsed = ruff_python_parser::parse_unchecked_source(&request.source, PySourceType::Python);
    let (mut findings, needs) = Walk::through(parsed.suite(), request);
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
    Report {
        left_out: findings.len().saturating_sub(MAX_DENIALS) as u64,
        findings: findings.into_iter().take(MAX_DENIALS).map(place).collect(),
        needs: needs.into_iter().take(MAX_DENIALS).map(place).collect(),
    }
}
