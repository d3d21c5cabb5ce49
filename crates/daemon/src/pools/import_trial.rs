//! Tries imports in a jail before a template makes them. `import_trial.py` is the other side.
//!
//! A template is not under seccomp, and a script chooses these names. So a template makes only imports that were refused
//! nothing in a jail, printed nothing, left no thread, and did not depend on that jail's files.

use std::sync::Arc;

use anvil_policy::top_level;
use anvil_protocol::Outcome;
use serde::Deserialize;

use super::caller_pools::libraries_of;
use crate::{
    execution::internal_run::{self, ObservedRun},
    workers::Pool,
};

#[derive(Default, Deserialize)]
pub struct TrialReport {
    /// The imports that are safe to make in advance, and slow enough to be worth it.
    pub imports: Vec<String>,
    pub depends_on_seed: bool,
}

/// Returns `None` if some imports must be left to each run, and none of the others is worth a template.
pub async fn run(pool: &Arc<Pool>, imports: &[String]) -> Option<TrialReport> {
    let (together, libraries) = (try_together(pool, imports).await, libraries_of(imports));
    if together.is_some() || libraries.len() == 1 {
        return together;
    }
    let mut passed = Vec::from(imports);
    for library in libraries {
        let own = Vec::from_iter(imports.iter().filter(|name| top_level(name) == library).cloned());
        if try_together(pool, &own).await.is_none() {
            passed.retain(|name| !own.contains(name));
        }
    }
    try_together(pool, &passed).await.filter(|report| !report.imports.is_empty())
}

async fn try_together(pool: &Arc<Pool>, imports: &[String]) -> Option<TrialReport> {
    let has_namespaces = if pool.factory.host.isolation.has_namespaces() { "True" } else { "False" };
    let source = format!("import sys, _anvil\n_anvil.import_trial.main(sys.argv[1:], has_namespaces={has_namespaces})");
    let ObservedRun { end, observed, threads } = internal_run::run_observed(pool, &source, imports).await.ok()?;
    let stdout = &end.stdout.kept;
    let is_silent = end.stderr.kept.is_empty() && stdout.trim_ascii() == &stdout[..];
    let is_clean = end.verdict.outcome == Outcome::Ok && observed.denial_count == 0 && !observed.depends_on_files;
    let report: TrialReport = serde_json::from_slice(stdout).ok().filter(|_| is_silent && is_clean && threads == 1)?;
    let was_tried = |name: &String| imports.iter().any(|tried| tried == name || top_level(tried) == name);
    report.imports.iter().all(was_tried).then_some(report)
}
