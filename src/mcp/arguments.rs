//! The tools' parameters. The doc comments here go into the JSON schemas, so the model reads them.

use std::{collections::BTreeMap, path::Path};

use anvil_protocol::Command;
use rmcp::schemars;
use serde::Deserialize;

#[derive(Default, Deserialize, schemars::JsonSchema)]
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
    /// What `run_command` runs in place of the code.
    #[serde(skip)]
    pub command: Option<Command>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
pub struct CommandArguments {
    /// A line for the shell. It starts in the directory that holds the files.
    command: String,
    /// As for run_python. A command that names git also gets .git.
    #[serde(default)]
    files: Vec<String>,
    /// Any name. Calls with the same name share files, installed packages and background processes, also with
    /// run_python. The first call sets the session's capabilities.
    session: Option<String>,
    /// "network", if the command needs it, as pip does. The user's profile decides.
    #[serde(default)]
    capabilities: Vec<String>,
    /// In place of the default time limit.
    timeout_seconds: Option<f64>,
    /// The command's standard input.
    stdin: Option<String>,
    /// Environment variables, as an object of strings: {"NAME": "value"}.
    #[serde(default)]
    env: BTreeMap<String, String>,
}

impl From<CommandArguments> for RunArguments {
    fn from(call: CommandArguments) -> Self {
        let CommandArguments { command, files, session, capabilities, timeout_seconds, stdin, env } = call;
        // Models write for bash. A jail sees the host's programs.
        let shell = if Path::new("/bin/bash").exists() { "bash" } else { "sh" };
        let argv = vec![shell.to_owned(), "-c".to_owned(), command];
        let command = Some(Command { argv, directory: String::new(), env, stdin: stdin.unwrap_or_default().into() });
        Self { command, files, session, capabilities, timeout_seconds, ..Self::default() }
    }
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
