//! The tools' parameters. The doc comments here go into the JSON schemas, so the model reads them.

use std::collections::BTreeMap;

use rmcp::schemars;
use serde::Deserialize;

#[derive(Deserialize, schemars::JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
pub struct RunArguments {
    /// Python source.
    pub code: String,
    /// Workspace files or directories to copy in. The code opens each by its path relative to the workspace root.
    /// A directory comes without its hidden entries and virtual environments.
    #[serde(default)]
    pub files: Vec<String>,
    /// Any name. Calls with the same name share variables and files. A call that is killed is rolled back.
    /// The first call sets the session's capabilities, stdin, env, seed and roll_back_errors.
    pub session: Option<String>,
    /// "network" or "eval", if the code needs it. The user's profile decides.
    #[serde(default)]
    pub capabilities: Vec<String>,
    /// In place of the default time limit.
    pub timeout_seconds: Option<f64>,
    /// What input() and sys.stdin read.
    pub stdin: Option<String>,
    /// Environment variables, as an object of strings: {"NAME": "value"}.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Makes random and numpy repeatable.
    pub seed: Option<u32>,
    /// In a session, also roll back a call that raises an exception.
    #[serde(default)]
    pub roll_back_errors: bool,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
pub struct CheckArguments {
    /// Python source.
    pub code: String,
    /// As for run_python.
    #[serde(default)]
    pub files: Vec<String>,
    /// As for run_python.
    #[serde(default)]
    pub capabilities: Vec<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
pub struct ShowArguments {
    /// As run_python gave it.
    pub run_id: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
pub struct ApplyArguments {
    /// As run_python gave it.
    pub run_id: String,
    /// Only these of the files that it wrote or deleted. An unfinished file is offered only if it is named here.
    #[serde(default)]
    pub outputs: Vec<String>,
    /// Only the groups of changes with these ids, which the diff gives in square brackets.
    #[serde(default)]
    pub only: Vec<String>,
    /// The ids of groups to leave out.
    #[serde(default)]
    pub except: Vec<String>,
    /// Apply the code's own bytes. By default its edits are merged into the user's file, which keeps all else.
    #[serde(default)]
    pub as_written: bool,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
pub struct SessionArguments {
    /// Its name.
    pub session: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
pub struct RestoreArguments {
    /// Its name.
    pub session: String,
    /// As checkpoint_session gave it.
    pub mark: u32,
}
