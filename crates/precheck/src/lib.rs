//! Reads Python source without running it, and finds what the policy would refuse. The crate is pure: source in,
//! findings out.
//!
//! The precheck explains and does not enforce. A false finding would block honest code, so when it cannot be sure it
//! reports nothing, and leaves the decision to the checks at run time.
//!
//! | Module | Job |
//! |---|---|
//! | `request` | What [`check`] takes and returns |
//! | `prescan` | A first pass over the whole script, for things that make names and paths unreliable |
//! | `walk` | The main pass, which produces the findings |
//! | `scope`, `value` | What is known about the value of each name |
//! | `symbols`, `path_arguments` | Tables of refused functions, and of the arguments that are paths |
//! | `handlers` | Whether code catches the error of a missing file |
//! | `history` | What one step of a session passes on to the next |

mod handlers;
mod history;
mod path_arguments;
mod prescan;
mod request;
mod scope;
mod symbols;
#[cfg(test)]
mod tests;
mod value;
mod walk;

use std::time::Instant;

use anvil_policy::{MAX_DENIALS, Refusal, Rule};
use ruff_python_ast::PySourceType;
use ruff_source_file::LineIndex;

use self::walk::{SourceFinding, WalkResult};
pub use self::{
    history::History,
    request::{PrecheckPolicy, PrecheckReport, PrecheckRequest},
};

/// Checks a script, and passes the report to `deliver`.
///
/// The report goes to a callback so that the caller can send it on before the syntax tree is freed, which is slow for
/// a large script.
pub fn check<T>(request: &PrecheckRequest, policy: &PrecheckPolicy, deliver: impl FnOnce(PrecheckReport) -> T) -> T {
    let started = Instant::now();
    let parsed = ruff_python_parser::parse_unchecked_source(&request.source, PySourceType::Python);
    let WalkResult { mut findings, required_modules, history } = walk::walk(parsed.suite(), request, policy);
    if let Some(error) = parsed.errors().first() {
        findings
            .push(SourceFinding { offset: error.location.start(), refusal: Refusal::new(Rule::Syntax, &error.error) });
    }
    findings.sort_by_key(|finding| finding.offset);
    findings.dedup();
    let lines = LineIndex::from_source_text(&request.source);
    let with_location = |SourceFinding { offset, refusal }| {
        let location = lines.line_column(offset, &request.source);
        Refusal { line: Some(location.line.get() as u32), column: Some(location.column.get() as u32), ..refusal }
    };
    deliver(PrecheckReport {
        history,
        left_out: findings.len().saturating_sub(MAX_DENIALS) as u64,
        findings: findings.into_iter().take(MAX_DENIALS).map(with_location).collect(),
        required_modules: required_modules.into_iter().map(with_location).collect(),
        duration: started.elapsed(),
    })
}
