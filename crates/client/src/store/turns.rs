//! The format of `turns.json`: the conversation with a model that ended in a run.

use std::{io, path::Path};

use anvil_protocol::{Denial, Outcome};
use serde::{Deserialize, Serialize};

use super::{
    StoredRun,
    directory::TURNS,
    json_file::{self, Durability},
};
use crate::ClientError;

const FORMAT: u32 = 1;

/// One request, and what the model did about it.
#[derive(Clone, Deserialize, Serialize)]
pub struct Turn {
    pub request: String,
    /// The run that the turn ended in.
    pub run_id: String,
    /// The run that it built on.
    pub follows: Option<String>,
    pub ending: Ending,
    /// The model's last words.
    pub reply: String,
    /// The answer to a question about the files, if the turn's code wrote one.
    pub answer: String,
    /// Why the turn failed.
    pub problem: String,
    pub steps: Vec<TurnStep>,
}

/// How a turn ended. Whether anything changed is taken from the diff, never from the model's words.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Changed,
    Unchanged,
    /// The model asked the person a question.
    Question,
    Failed,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct TurnStep {
    /// What the model said besides the code.
    pub words: String,
    pub code: String,
    pub outcome: Outcome,
    pub reason: String,
    /// The start and end of what the code printed.
    pub output: String,
    pub denials: Vec<Denial>,
    /// False if the step was rolled back, or the model took it back.
    pub is_kept: bool,
}

#[derive(Deserialize, Serialize)]
struct StoredTurns<T> {
    format: u32,
    turns: T,
}

pub(super) fn save(run: &Path, turns: &[Turn]) -> io::Result<()> {
    json_file::save(&run.join(TURNS), &StoredTurns { format: FORMAT, turns }, Durability::Unsynced)
}

impl StoredRun {
    /// Every turn up to this run. Empty if the run did not come from asking a model.
    pub fn turns(&self) -> Result<Vec<Turn>, ClientError> {
        let path = self.directory.path.join(TURNS);
        if !path.exists() {
            return Ok(Vec::new());
        }
        Ok(json_file::load(&path, FORMAT, |stored: &StoredTurns<Vec<Turn>>| stored.format)?.turns)
    }
}
