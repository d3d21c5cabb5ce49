//! Has code prechecked, and finds out whether the modules that it needs are installed.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anvil_jail::{Step, StepError};
use anvil_policy::{Layer, Refusal, RelativePath, Rule, Rules, top_level};
use anvil_precheck::{History, PrecheckRequest};
use anvil_protocol::{
    Outcome,
    mirrors::{CheckResult, RunSpec},
};

use super::result_builder::milliseconds;
use crate::{observations::Journal, run, workers::pool::Pool};

const LIST_MISSING: &str = "import importlib.util, sys
print(*(name for name in sys.argv[1:] if name not in sys.modules and not importlib.util.find_spec(name)))";

pub struct Checker {
    pub pool: Arc<Pool>,
    pub rules: Arc<Rules>,
    pub uid: u32,
}

/// What the precheck makes of code.
#[derive(Default)]
pub struct Checked {
    pub finding: Finding,
    /// What the code would leave for a next step.
    pub history: History,
    took: Duration,
}

#[derive(Default)]
pub enum Finding {
    #[default]
    Nothing,
    /// CPython is left to say so in its own words.
    OnlySyntax(Refusal),
    Blocked {
        reason: String,
    },
}

impl Checker {
    pub fn note_refused_capabilities(&self, journal: &Journal) {
        self.rules.refused_capabilities().for_each(|refusal| journal.note(Layer::Capability, refusal));
    }

    /// Notes the findings that keep the code from running.
    pub async fn check(
        &self,
        source: &str,
        local_modules: BTreeSet<String>,
        history: &History,
        journal: &Journal,
    ) -> Result<Checked, StepError> {
        let rules = &self.rules;
        if !rules.applies(Layer::Precheck) {
            return Ok(Checked::default());
        }
        let request = PrecheckRequest { source: source.to_owned(), local_modules, history: history.clone() };
        let report =
            self.pool.factory.host.inspectors.precheck(self.uid, &request, rules, &self.pool.factory.roots).await?;
        let mut findings = report.findings;
        findings.extend(self.missing(report.required_modules).await?);
        findings.sort_by_key(|finding| (finding.line, finding.column));
        let finding = match findings.as_slice() {
            [] => Finding::Nothing,
            [only] if only.rule == Rule::Syntax => Finding::OnlySyntax(only.clone()),
            [first, ..] => {
                let reason = rules.explain(first).message;
                findings.into_iter().for_each(|finding| journal.note(Layer::Precheck, finding));
                journal.note_findings_left_out(report.left_out);
                Finding::Blocked { reason }
            }
        };
        Ok(Checked { finding, history: report.history, took: report.duration })
    }

    /// The answer to the `Check` call.
    pub async fn report(&self, source: &str, inputs: &[RelativePath]) -> Result<CheckResult, StepError> {
        let journal = Journal::new(None);
        self.note_refused_capabilities(&journal);
        let checked = self.check(source, local_modules(inputs), &History::default(), &journal).await?;
        let outcome = match checked.finding {
            Finding::Nothing => Outcome::Ok,
            Finding::Blocked { .. } => Outcome::Blocked,
            Finding::OnlySyntax(error) => {
                journal.note(Layer::Precheck, error);
                Outcome::Error
            }
        };
        let observed = journal.take(&self.rules);
        let notices = observed.notices().collect();
        Ok(CheckResult {
            outcome,
            denials: observed.denials,
            capabilities: crate::execution::result_builder::capability_decisions(&self.rules),
            notices,
            duration_ms: milliseconds(checked.took),
        })
    }

    /// A module that was not there when the daemon started may be now, or may come from a finder. A jail can tell.
    async fn missing(&self, mut needs: Vec<Refusal>) -> Result<Vec<Refusal>, StepError> {
        needs.retain(|need| !self.pool.factory.host.interpreter.modules.contains(&need.target));
        if !needs.is_empty() {
            let args = needs.iter().map(|need| need.target.clone()).collect();
            let errand = run::errand(&self.pool, RunSpec { args, ..RunSpec::new(LIST_MISSING) });
            let printed = errand.await.step("look for modules")?.stdout;
            let missing: BTreeSet<_> = printed.split(u8::is_ascii_whitespace).collect();
            needs.retain(|need| missing.contains(need.target.as_bytes()));
        }
        Ok(needs)
    }
}

/// The names under which inputs, or the directories that they are in, could be imported.
pub fn local_modules<'a>(inputs: impl IntoIterator<Item = &'a RelativePath>) -> BTreeSet<String> {
    let module = |path: &'a RelativePath| {
        let (mut directories, name) = path.split();
        directories.next().or_else(|| name.strip_suffix(".py").or(name.strip_suffix(".so")))
    };
    inputs.into_iter().filter_map(module).map(|name| top_level(name).to_owned()).collect()
}
