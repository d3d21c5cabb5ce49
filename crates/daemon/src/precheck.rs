//! Has an inspector precheck code, and finds out whether the modules that it imports are installed.

use std::{collections::BTreeSet, time::Duration};

use anvil_jail::{Step, StepError};
use anvil_policy::{Layer, Refusal, RelativePath, Rule, top_level};
use anvil_precheck::{History, PrecheckReport, PrecheckRequest};
use anvil_protocol::{CheckResult, Outcome};

use crate::{
    execution::{Executor, Grant, Trace, capability_decisions, internal_run, milliseconds},
    observations::ObservationLog,
};

const LIST_MISSING_MODULES: &str = "import importlib.util, sys
print(*(name for name in sys.argv[1:] if name not in sys.modules and not importlib.util.find_spec(name)))";

#[derive(Default)]
pub struct Prechecked {
    pub decision: PrecheckDecision,
    /// What the code would leave for a session's next step.
    pub history: History,
    duration: Duration,
}

#[derive(Default)]
pub enum PrecheckDecision {
    #[default]
    Run,
    /// The code is still run, so that CPython reports the error in its own words.
    SyntaxError(Refusal),
    Blocked {
        reason: String,
    },
}

/// Checks a script as if it had no inputs. Its imports decide which worker gets them. `None` if the request skips this.
pub async fn before_inputs(grant: &Grant, source: &str) -> Result<Option<PrecheckReport>, StepError> {
    inspect(grant, source, BTreeSet::new(), &History::default()).await
}

/// Checks a script that is about to run. The report from `before_inputs` stands, unless an input is a module.
pub async fn before_script(
    executor: &Executor,
    source: &str,
    first_check: Option<PrecheckReport>,
    trace: &mut Trace,
) -> Result<Prechecked, StepError> {
    if !local_modules(executor.workspace.paths()).is_empty() {
        return before_running(executor, source, &History::default(), trace).await;
    }
    decide_and_trace(executor, first_check, trace).await
}

/// Checks code that is about to run in `executor`, unless the request skips the precheck.
pub async fn before_running(
    executor: &Executor,
    source: &str,
    history: &History,
    trace: &mut Trace,
) -> Result<Prechecked, StepError> {
    let report = inspect(&executor.grant, source, local_modules(executor.workspace.paths()), history).await?;
    decide_and_trace(executor, report, trace).await
}

/// Answers the `Check` call.
pub async fn check_only(grant: &Grant, source: &str, inputs: &[RelativePath]) -> Result<CheckResult, StepError> {
    let log = ObservationLog::new(&grant.rules, None);
    let prechecked = match inspect(grant, source, local_modules(inputs), &History::default()).await? {
        Some(report) => decide(grant, report, &log).await?,
        None => Prechecked::default(),
    };
    let outcome = match prechecked.decision {
        PrecheckDecision::Run => Outcome::Ok,
        PrecheckDecision::Blocked { .. } => Outcome::Blocked,
        PrecheckDecision::SyntaxError(error) => {
            log.note_refusal(Layer::Precheck, error);
            Outcome::Error
        }
    };
    let observed = log.take(&grant.rules);
    Ok(CheckResult {
        outcome: outcome.into(),
        notices: observed.notices(),
        denials: observed.denials,
        capabilities: capability_decisions(&grant.rules),
        duration_ms: milliseconds(prechecked.duration),
    })
}

/// Returns `None` if the request skips the precheck.
async fn inspect(
    grant: &Grant,
    source: &str,
    local_modules: BTreeSet<String>,
    history: &History,
) -> Result<Option<PrecheckReport>, StepError> {
    if !grant.rules.applies(Layer::Precheck) {
        return Ok(None);
    }
    let factory = &grant.pool.factory;
    let request = PrecheckRequest { source: source.to_owned(), local_modules, history: history.clone() };
    factory.host.inspectors.precheck(grant.uid, &request, &grant.rules, &factory.roots).await.map(Some)
}

async fn decide_and_trace(
    executor: &Executor,
    report: Option<PrecheckReport>,
    trace: &mut Trace,
) -> Result<Prechecked, StepError> {
    let Some(report) = report else { return Ok(Prechecked::default()) };
    let prechecked = decide(&executor.grant, report, &executor.log).await?;
    trace.finish("precheck");
    Ok(prechecked)
}

/// Findings that block the code are added to `log`.
async fn decide(grant: &Grant, report: PrecheckReport, log: &ObservationLog) -> Result<Prechecked, StepError> {
    let mut findings = report.findings;
    // Code that can start pip may install what it goes on to import.
    if !grant.rules.allows_processes {
        findings.extend(not_installed(grant, report.required_modules).await?);
    }
    findings.sort_by_key(|finding| (finding.line, finding.column));
    let decision = match findings.as_slice() {
        [] => PrecheckDecision::Run,
        [only] if only.rule == Rule::Syntax => PrecheckDecision::SyntaxError(only.clone()),
        [first, ..] => {
            let reason = grant.rules.explain(first).message;
            for finding in findings {
                log.note_refusal(Layer::Precheck, finding);
            }
            log.note_unlisted_denials(report.left_out);
            PrecheckDecision::Blocked { reason }
        }
    };
    Ok(Prechecked { decision, history: report.history, duration: report.duration })
}

/// The daemon lists the installed modules when it starts or reloads, and a session keeps the list that it began with. A
/// module that is not on it may have been installed since, or may come from an import hook, so a jail looks for it.
async fn not_installed(grant: &Grant, mut imports: Vec<Refusal>) -> Result<Vec<Refusal>, StepError> {
    imports.retain(|import| !grant.pool.factory.host.interpreter.modules.contains(&import.target));
    if !imports.is_empty() {
        let names: Vec<_> = imports.iter().map(|import| import.target.clone()).collect();
        let end = internal_run::run(&grant.pool, LIST_MISSING_MODULES, &names).await.step("look for modules")?;
        let missing: BTreeSet<_> = end.stdout.kept.split(u8::is_ascii_whitespace).collect();
        imports.retain(|import| missing.contains(import.target.as_bytes()));
    }
    Ok(imports)
}

/// The names under which the inputs could be imported: `util` for `util.py`, and `lib` for `lib/a.py`.
fn local_modules<'a>(inputs: impl IntoIterator<Item = &'a RelativePath>) -> BTreeSet<String> {
    let module = |path: &'a RelativePath| {
        let (mut directories, name) = path.split();
        directories.next().or_else(|| name.strip_suffix(".py").or(name.strip_suffix(".so")))
    };
    inputs.into_iter().filter_map(module).map(|name| top_level(name).to_owned()).collect()
}
