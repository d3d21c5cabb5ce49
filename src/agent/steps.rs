//! Runs the steps of one turn, and stores what they did. Nothing that a failed step did is ever kept.

use std::{collections::BTreeSet, future::pending};

use anvil_client::{Client, ClientError, Draft, Ending, Inputs, RunReport, Session, SessionState, Turn, TurnStep};
use anvil_protocol::{Outcome, Rollback, elide_middle};

use super::{
    AskSettings,
    ending::Progress,
    review::{self, Changes},
};

const MAX_STORED_OUTPUT_CHARACTERS: usize = 20_000;
const MAX_SUMMARY_CHARACTERS: usize = 6000;
const LAST_STEP_FAILED: &str = "the model's last step failed and was undone, so the diff may lack what it describes";

/// Where a turn begins.
pub struct TurnStart<'a> {
    pub client: &'a Client,
    pub settings: &'a AskSettings,
    /// What the earlier turns left, and what that changes.
    pub state: &'a SessionState,
    pub changes: Changes,
    /// The files that an earlier turn changed before it failed.
    pub unfinished: BTreeSet<String>,
}

pub struct Steps<'a> {
    start: TurnStart<'a>,
    pub session: Session,
    /// The result of making the session ready.
    pub opening: RunReport,
    steps: Vec<(TurnStep, RunReport)>,
    /// The session's files with their diffs, if a step has changed any.
    draft: Option<Draft>,
}

impl TurnStart<'_> {
    async fn open_session(&self, state: &SessionState) -> Result<(Session, RunReport), ClientError> {
        self.client.reopen_session(self.settings.policy.clone(), Rollback::Failed, state).await
    }
}

impl<'a> Steps<'a> {
    /// `session` is the last turn's. It is used if it is still open.
    pub async fn begin(start: TurnStart<'a>, mut session: Option<Session>) -> Result<Self, ClientError> {
        let (session, opening) = match session.take_if(Session::is_open) {
            Some(mut session) => {
                let report = session.empty_step(&Inputs::default()).await?;
                (session, report)
            }
            None => start.open_session(start.state).await?,
        };
        Ok(Self { start, session, opening, steps: Vec::new(), draft: None })
    }

    pub fn count(&self) -> u32 {
        self.steps.len() as u32
    }

    pub fn are_used_up(&self) -> bool {
        self.count() >= self.start.settings.steps
    }

    /// Whether `code` is that of the last step, and that step changed files and was kept.
    pub fn is_last_edit(&self, code: &str) -> bool {
        self.steps.last().is_some_and(|step| is_edit_by(step, code))
    }

    /// The same, for any step.
    pub fn is_earlier_edit(&self, code: &str) -> bool {
        self.steps.iter().any(|step| is_edit_by(step, code))
    }

    /// How often `code` has failed since the last good step.
    pub fn failures_of(&self, code: &str) -> usize {
        let failed = self.steps.iter().rev().take_while(|(step, _)| step.outcome != Outcome::Ok);
        failed.filter(|(step, _)| step.code.trim() == code.trim()).count()
    }

    /// Returns the result, and whether the session had to be opened again.
    pub async fn run(&mut self, words: &str, code: &str) -> Result<(&RunReport, bool), ClientError> {
        let before = self.session.state().clone();
        let mut step = self.session.step(code, &Inputs::default(), None, pending()).await?;
        // A session reports a refused capability once, and the person sees only the model's steps.
        step.report.result.denials.splice(..0, self.opening.result.denials.drain(..));
        let result = &step.report.result;
        let (outcome, is_kept) = (result.outcome(), result.outcome() == Outcome::Ok);
        let was_not_rolled_back = !is_kept && self.session.state().step_count() > before.step_count();
        if !is_kept {
            *self.session.state_mut() = before;
        }
        let needs_restart = step.state_lost || was_not_rolled_back;
        if needs_restart && outcome != Outcome::Cancelled {
            self.session = self.start.open_session(self.session.state()).await?.0;
        }
        let turn_step = TurnStep {
            words: words.to_owned(),
            code: code.to_owned(),
            outcome,
            reason: result.reason.clone(),
            output: elide_middle(&String::from_utf8_lossy(&result.stdout), MAX_STORED_OUTPUT_CHARACTERS),
            denials: result.denials.clone(),
            is_kept,
        };
        self.steps.push((turn_step, step.report));
        Ok((self.last_report(), needs_restart))
    }

    fn last_report(&self) -> &RunReport {
        self.steps.last().map_or(&self.opening, |(_, report)| report)
    }

    /// Compares the session's files with the originals, and returns the summary for the model.
    pub async fn review(&mut self) -> Result<String, ClientError> {
        self.draft = None;
        let draft = self.draft.insert(self.new_draft().await?);
        Ok(elide_middle(&review::summary(draft.run(), draft.diffs()), MAX_SUMMARY_CHARACTERS))
    }

    async fn new_draft(&self) -> Result<Draft, ClientError> {
        self.start.client.draft(&self.start.settings.policy, self.session.state(), self.last_report()).await
    }

    /// Goes back to the files that the turn began with.
    pub async fn undo(&mut self) -> Result<(), ClientError> {
        self.session = self.start.open_session(self.start.state).await?.0;
        self.steps.iter_mut().for_each(|(step, _)| step.is_kept = false);
        self.draft = None;
        Ok(())
    }

    pub fn progress(&self) -> Progress {
        let draft = self.draft.as_ref();
        Progress {
            has_changes: draft.is_some_and(|draft| Changes::of(draft.run(), draft.diffs()) != self.start.changes),
            has_answer: draft.is_some_and(|draft| review::answer_file(draft.run()).is_some()),
            has_good_step: self.steps.iter().any(|(step, _)| step.is_kept),
            did_last_step_fail: self.steps.last().is_some_and(|(step, _)| step.outcome != Outcome::Ok),
        }
    }

    /// Stores the run that `turn` ends in, and fills in its `run_id`, `answer` and `steps`.
    pub async fn store(mut self, earlier: &[Turn], turn: &mut Turn) -> Result<(RunReport, Session), ClientError> {
        let did_last_step_fail = self.progress().did_last_step_fail;
        let draft = match self.draft.take() {
            Some(draft) => draft,
            None => self.new_draft().await?,
        };
        let (steps, reports): (Vec<_>, Vec<_>) = self.steps.into_iter().unzip();
        let mut report = job_report(self.opening, reports, turn);
        report.result.notices.extend(self.start.state.inputs().notices());
        let mut unfinished = if turn.ending == Ending::Changed { BTreeSet::new() } else { self.start.unfinished };
        if turn.ending == Ending::Failed {
            unfinished.extend(Changes::of(draft.run(), draft.diffs()).since(&self.start.changes).cloned());
        } else if did_last_step_fail && turn.ending == Ending::Changed {
            report.result.notices.push(LAST_STEP_FAILED.to_owned());
        }
        (turn.run_id, turn.steps) = (draft.run().record.run_id.clone(), steps);
        let answer_file = review::answer_file(draft.run()).map(str::to_owned);
        if let Some(name) = &answer_file {
            turn.answer = String::from_utf8_lossy(&draft.run().read_output(name)?).trim_end().to_owned();
        }
        let turns = Vec::from_iter(earlier.iter().chain([&*turn]).cloned());
        draft.keep(&mut report, unfinished, &self.session.state().code(), &turns)?;
        // An answer belongs to its own turn. A later one must not offer to create its file.
        answer_file.inspect(|name| self.session.state_mut().forget_output(name));
        Ok((report, self.session))
    }
}

fn is_edit_by((step, report): &(TurnStep, RunReport), code: &str) -> bool {
    step.is_kept && report.has_changed_files() && step.code.trim() == code.trim()
}

/// The last step's result, with the turn's own outcome and the totals of all steps. For a turn that did not fail, that
/// is the last step that did not.
fn job_report(opening: RunReport, mut steps: Vec<RunReport>, turn: &Turn) -> RunReport {
    let has_failed = turn.ending == Ending::Failed;
    let last = steps.iter().rposition(|step| has_failed || step.result.outcome() == Outcome::Ok);
    let mut report = last.map_or(opening, |index| steps.remove(index));
    steps.iter().for_each(|step| report.add_totals(step));
    if has_failed {
        report.result.set_outcome(Outcome::Error);
        report.result.reason.clone_from(&turn.problem);
    }
    report
}
