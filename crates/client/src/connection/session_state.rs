//! What a session has done so far: its files and its code. That is enough to store it, or to go on in a new session.

use anvil_policy::Layer;
use anvil_protocol::{self as v1, Artifact, Outcome};

use super::session_files::SessionFiles;
use crate::{
    ClientError, Inputs, RunReport, StoredRun,
    store::{Destination, Recorder},
};

/// Begins each step of a script that has several. `anvil run` ends such a step as a session does.
pub(super) const STEP_MARKER: &str = "# %% anvil step\n";

/// The Python that stands for a command in a stored run.
pub(super) fn command_as_code(argv: &[String]) -> String {
    // A list of strings in JSON is also one in Python.
    format!("import subprocess\nsubprocess.run({})", serde_json::json!(argv))
}

#[derive(Clone, Default)]
pub struct SessionState {
    pub(super) files: SessionFiles,
    /// The code of the steps that ran. One that the precheck blocked, or that was rolled back, is not among them.
    steps: Vec<String>,
}

impl SessionState {
    /// The state before the first step.
    pub fn new(inputs: &Inputs) -> Result<Self, ClientError> {
        Ok(Self { files: SessionFiles { inputs: inputs.snapshot()?, ..SessionFiles::default() }, steps: Vec::new() })
    }

    /// The state that a stored run ended in.
    pub fn after(run: &StoredRun) -> Result<Self, ClientError> {
        let mut state = Self::new(&Inputs::of_run(run)?)?;
        for output in &run.record.outputs {
            let content = run.read_output(&output.name)?.into();
            let (path, size, sha256) = (output.name.clone(), output.size, output.sha256.clone());
            state.files.add_output(Artifact { path, size, sha256, content, ..Artifact::default() });
        }
        state.files.deleted.extend(run.record.result.deleted.iter().cloned());
        state.steps.extend(Some(run.code()?).filter(|code| !code.is_empty()));
        Ok(state)
    }

    /// The files as they were first sent.
    pub fn inputs(&self) -> &Inputs {
        &self.files.inputs
    }

    /// Fails if one of them has the name of an earlier input or output.
    pub fn add_inputs(&mut self, inputs: &Inputs) -> Result<(), ClientError> {
        let is_taken = |name: &str| self.files.inputs.contains(name) || self.files.outputs.contains_key(name);
        if let Some(name) = inputs.names().find(|name| is_taken(name.as_str())) {
            return Err(anvil_policy::BadInput::DuplicateInput(name.to_string()).into());
        }
        self.files.add_inputs(inputs.snapshot()?, usize::MAX);
        Ok(())
    }

    /// The files as the steps have left them.
    pub fn current_files(&self) -> Result<Inputs, ClientError> {
        let SessionFiles { inputs, outputs, deleted, .. } = &self.files;
        let outputs = outputs.values().map(|output| (output.path.clone(), output.content.clone()));
        let mut files = inputs.clone().without(deleted);
        files.extend(Inputs::from_contents(outputs)?, usize::MAX);
        Ok(files)
    }

    /// Leaves a file that a step created out of the stored run.
    pub fn forget_output(&mut self, name: &str) {
        self.files.outputs.remove(name);
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    pub(super) fn add_step(&mut self, code: &str, report: &RunReport) {
        let was_blocked = report.result.denials.iter().any(|denial| denial.layer == Layer::Precheck.to_string());
        match report.result.outcome() {
            _ if was_blocked => {}
            Outcome::Ok => self.steps.push(code.to_owned()),
            // It is part of the record, since it may have changed something first.
            outcome => self.steps.push(format!("# Ended as {outcome}:\n{code}")),
        }
    }

    /// The steps as one script.
    pub fn code(&self) -> String {
        // One step needs no marker, except that `plt.show()` closes a figure only in a step.
        if let [only] = self.steps.as_slice()
            && !only.contains("show(")
        {
            return only.clone();
        }
        let marked = |code: &String| format!("{STEP_MARKER}{}\n", code.trim_start_matches(STEP_MARKER).trim_end());
        Vec::from_iter(self.steps.iter().map(marked)).join("\n")
    }

    /// Writes the files into a new run, with the id in `report`. Afterwards `report` lists the files of all the steps.
    pub(super) fn record(&self, report: &mut RunReport) -> Result<Recorder, ClientError> {
        let SessionFiles { inputs, outputs, deleted, unfinished } = &self.files;
        let mut recorder = Recorder::begin(&report.result.run_id, &Destination::Store)?;
        for piece in inputs.pieces() {
            recorder.add_original(&piece?)?;
        }
        for artifact in outputs.values() {
            recorder.add_output(&v1::File::piece(&artifact.path, artifact.content.clone()))?;
        }
        report.result.artifacts = outputs.values().cloned().collect();
        report.result.deleted = deleted.iter().cloned().collect();
        report.unfinished.clone_from(unfinished);
        Ok(recorder)
    }
}
