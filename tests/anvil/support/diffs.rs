//! Runs `anvil diff`, which needs no daemon, on files in a temporary directory.

use std::{path::Path, process::Command};

use serde_json::Value;
use tempfile::TempDir;

use super::{ANVIL, CommandOutput, ResultFields, anvil_at, run_ok, run_with_input, tools, write};

pub struct DiffDir(pub TempDir);

impl DiffDir {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        write(self.0.path().join(name), content);
        self
    }

    /// Runs Python in this directory, outside any jail, to create or check files.
    #[track_caller]
    pub fn python(&self, code: &str) -> &Self {
        run_ok(Command::new(tools::python()).args(["-c", code]).current_dir(&self.0));
        self
    }

    /// Runs `anvil diff` with an empty PATH, which shows that it needs no Python.
    pub fn run(&self, args: &[&str]) -> CommandOutput {
        run_with_input(anvil_at(Path::new(ANVIL), self.0.path()).env("PATH", "").arg("diff").args(args), "")
    }

    /// Returns the diff as JSON, after checking that the exit code agrees with it.
    #[track_caller]
    pub fn diff(&self, args: &[&str]) -> Value {
        let output = self.run(&[args, &["--json"]].concat());
        assert_eq!(output.code, Some(if output.json()["same"] == true { 0 } else { 1 }), "{output:#?}");
        output.json()
    }
}

/// Summarises a diff as its non-zero counts and then its warnings, such as `cells_changed=1 !precision_lost=1`.
pub fn diff_summary(diff: &Value) -> String {
    let counts = diff["summary"].as_object().unwrap().iter().filter(|(_, count)| *count != 0);
    let warnings = diff["warnings"].as_array().unwrap().iter();
    let counts = counts.map(|(key, count)| format!("{key}={count}"));
    counts
        .chain(warnings.map(|warning| format!("!{}={}", warning.text("kind"), warning["count"])))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Lists each changed cell in the form `D2: 8 > 99`.
pub fn edits(diff: &Value) -> Vec<String> {
    let list = |value: &Value, key: &str| value[key].as_array().unwrap().clone();
    let changes = list(diff, "sheets")
        .into_iter()
        .flat_map(|sheet| list(&sheet, "edits"))
        .flat_map(|group| list(&group, "cells"));
    let line = |change: Value| {
        format!("{}: {} > {}", change["new"].text("address"), change["old"].text("value"), change["new"].text("value"))
    };
    changes.map(line).collect()
}
