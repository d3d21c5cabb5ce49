//! What passes between a session and its caller, besides what a run has.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{BadInput, MB, RunResult, request::check_code};

/// The most that one value may take as JSON.
pub const MAX_VALUE_BYTES: usize = 128 * MB as usize;
const MAX_NAME_BYTES: usize = 200;

pub struct StepSpec {
    pub code: String,
    pub timeout_seconds: Option<f64>,
    pub tools: Vec<Tool>,
    /// Each as JSON.
    pub variables: BTreeMap<String, String>,
}

#[derive(Serialize)]
pub struct Tool {
    pub name: String,
    pub ends_step: bool,
}

impl StepSpec {
    /// The names that it defines before its code runs.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.tools.iter().map(|tool| &tool.name).chain(self.variables.keys())
    }

    pub fn check(&self) -> Result<(), BadInput> {
        check_code(&self.code)?;
        let is_bad = |name: &&String| name.is_empty() || name.len() > MAX_NAME_BYTES;
        self.names().find(is_bad).map_or(Ok(()), |name| Err(BadInput::Name(name.clone())))
    }
}

pub struct ToolCall {
    pub id: u64,
    pub name: String,
    pub arguments_json: String,
}

#[derive(Serialize)]
pub struct ToolResult {
    pub id: u64,
    pub value_json: String,
    pub error_types: Vec<String>,
    pub error_message: String,
}

pub struct StepResult {
    pub result: RunResult,
    pub value_json: String,
    pub state_lost: bool,
}
