//! A directory of files to compare, with no daemon.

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

    /// Runs Python here, unjailed, to make files.
    #[track_caller]
    pub fn python(&self, code: &str) -> &Self {
        run_ok(Command::new(tools::python()).args(["-c", code]).current_dir(&self.0));
        self
    }

    pub fn run(&self, args: &[&str]) -> CommandOutput {
        run_with_input(anvil_at(Path::new(ANVIL), self.0.path()).env("PATH", "").arg("diff").args(args), "")
    }

    #[track_caller]
    pub fn diff(&self, args: &[&str]) -> Value {
        let ran = self.run(&[args, &["--json"]].concat());
        assert_eq!(ran.code, Some(if ran.json()["same"] == true { 0 } else { 1 }), "{ran:#?}");
        ran.json()
    }
}

/// The counts that are not zero, and then each warning's kind and count.
pub fn diff_summary(diff: &Value) -> String {
    let counts = diff["summary"].as_object().unwrap().iter().filter(|(_, count)| *count != 0);
    let warnings = diff["warnings"].as_array().unwrap().iter();
    let counts = counts.map(|(key, count)| format!("{key}={count}"));
    counts.chain(warnings.map(|each| format!("!{}={}", each.text("kind"), each["count"]))).collect::<Vec<_>>().join(" ")
}

/// Each edit as `D2: 8 > 99`.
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
