//! Reads Python source without running it, and finds what the policy would refuse. The crate is pure: source in,
//! findings out.
//!
//! The precheck explains and does not enforce. A false finding would block honest code, so when it cannot be sure it
//! reports nothing, and leaves the decision to the checks at run time.
//!
//! | Module | Job |
//! |---|---|
//! | `request` | What [`check`] takes and returns |
//! | `magics` | Blanks out a notebook's own syntax, such as `%time` |
//! | `prescan` | A first pass over the whole script, for things that make names and paths unreliable |
//! | `walk` | The main pass, which produces the findings |
//! | `scope`, `value` | What is known about the value of each name |
//! | `symbols`, `path_arguments` | Tables of refused functions, and of the arguments that are paths |
//! | `handlers` | Whether code catches the error of a missing file |
//! | `history` | What one step of a session passes on to the next |

mod handlers;
mod history;
mod magics;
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
use ruff_python_parser::parse_unchecked_source;
use ruff_source_file::LineIndex;

pub use self::{
    history::History,
    request::{Imports, PrecheckPolicy, PrecheckReport, PrecheckRequest},
};
use self::{
    magics::Cell,
    walk::{SourceFinding, WalkResult},
};

/// Checks a script, and passes the report to `deliver`.
///
/// The report goes to a callback so that the caller can send it on before the syntax tree is freed, which is slow for
/// a large script.
pub fn check<T>(request: &PrecheckRequest, policy: &PrecheckPolicy, deliver: impl FnOnce(PrecheckReport) -> T) -> T {
    let started = Instant::now();
    let as_python = parse_unchecked_source(&request.source, PySourceType::Python);
    // As in the jail, only code that is not valid Python is read as a notebook's cell.
    let as_cell = as_python.has_invalid_syntax().then(|| parse_unchecked_source(&request.source, PySourceType::Ipynb));
    let cell = as_cell.as_ref().map(|parsed| Cell::new(&request.source, parsed.tokens()));
    let rewritten = cell.as_ref().map(Cell::python).filter(|python| *python != request.source);
    let reparsed = rewritten.as_ref().map(|python| parse_unchecked_source(python, PySourceType::Python));
    let (source, parsed) = (rewritten.as_ref().unwrap_or(&request.source), reparsed.as_ref().unwrap_or(&as_python));

    let effects = cell.as_ref().map(|cell| cell.effects).unwrap_or_default();
    let WalkResult { mut findings, mut required_modules, mut imports, history } =
        walk::walk(parsed.suite(), effects, request, policy);
    // A magic can import anything, and can change the environment.
    if cell.is_some() {
        imports = Imports { may_import_others: true, ..Imports::default() };
    }
    if let Some(install) = cell.and_then(|cell| cell.first_install) {
        required_modules.retain(|import| import.offset < install);
    }
    if let Some(error) = parsed.errors().first() {
        findings
            .push(SourceFinding { offset: error.location.start(), refusal: Refusal::new(Rule::Syntax, &error.error) });
    }
    findings.sort_by_key(|finding| finding.offset);
    findings.dedup();
    let lines = LineIndex::from_source_text(source);
    let with_location = |SourceFinding { offset, refusal }| {
        let location = lines.line_column(offset, source);
        Refusal { line: Some(location.line.get() as u32), column: Some(location.column.get() as u32), ..refusal }
    };
    deliver(PrecheckReport {
        imports,
        history,
        left_out: findings.len().saturating_sub(MAX_DENIALS) as u64,
        findings: findings.into_iter().take(MAX_DENIALS).map(with_location).collect(),
        required_modules: required_modules.into_iter().map(with_location).collect(),
        duration: started.elapsed(),
    })
}
