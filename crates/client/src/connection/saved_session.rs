//! Stores a session that another client has run, such as the Python client, as one run.

use std::collections::BTreeSet;

use anvil_policy::{Fingerprint, RelativePath};
use anvil_protocol::{Artifact, Outcome, RunRequest, RunResult, SavedSession, SavedStep, new_run_id};

use super::{Client, SessionState, session_state::command_as_code};
use crate::{ClientError, Inputs, RunReport, Store};

impl Client {
    /// Returns the new run's report: that of the last step, with the files and the diffs of all the steps.
    pub async fn store_saved_session(&self, session: SavedSession) -> Result<RunReport, ClientError> {
        Store::check_space()?;
        let mut state = SessionState::new(&Inputs::of_saved_session(&session)?)?;
        let mut report = add_steps(&mut state, session.steps)?;
        for file in session.outputs {
            let (path, mut fingerprint) = (RelativePath::new(&file.path)?.to_string(), Fingerprint::default());
            fingerprint.update(&file.content);
            let (size, sha256) = fingerprint.finish();
            state.files.add_output(Artifact { path, size, sha256, content: file.content, ..Artifact::default() });
        }
        state.files.deleted = BTreeSet::from_iter(session.deleted.into_iter().filter(|it| state.inputs().contains(it)));
        // A session can be saved more than once after the same step.
        report.result.run_id = new_run_id();
        let mut request = RunRequest::new("");
        if !session.profile.is_empty() {
            request.profile = session.profile;
        }
        self.store(&request, &state, &mut report).await?;
        Ok(report)
    }
}

/// Notes the steps' code, and the files that they left unfinished. Returns the last one's report, with their totals.
fn add_steps(state: &mut SessionState, steps: Vec<SavedStep>) -> Result<RunReport, ClientError> {
    let mut last = RunReport::new(RunResult { outcome: Outcome::Ok.into(), ..RunResult::default() })?;
    for SavedStep { code, argv, result, edited_path } in steps {
        let Some(result) = result else {
            state.files.note_edit(&RelativePath::new(&edited_path)?);
            continue;
        };
        let mut report = RunReport::new(result)?;
        state.files.note_unfinished(&report);
        state.add_step(&if argv.is_empty() { code } else { command_as_code(&argv) }, &report);
        report.add_totals(&last);
        last = report;
    }
    Ok(last)
}
