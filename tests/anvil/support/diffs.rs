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

/// A directory in which `code` has made some workbooks.
#[track_caller]
pub fn dir_with(code: &str) -> DiffDir {
    let dir = DiffDir::new();
    dir.write("workbooks.py", include_str!("../../clients/workbooks.py"));
    generate(&dir, code);
    dir
}

/// Runs `code` in `dir`, with the workbook builders of `tests/clients/workbooks.py` in scope.
#[track_caller]
pub fn generate(dir: &DiffDir, code: &str) {
    dir.python(&format!("from workbooks import *\n{code}"));
}

/// Loads `source` with openpyxl, runs `code` with `book` and `sheet` defined, saves `new.xlsx`, and returns the diff.
#[track_caller]
pub fn diff_after_edit(dir: &DiffDir, source: &str, code: &str) -> Value {
    generate(dir, &format!("edit({source:?}, {code:?})"));
    dir.diff(&[source, "new.xlsx"])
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

/// Lists each changed result in the form `Totals!B9: 10 > 12`.
pub fn results(diff: &Value) -> Vec<String> {
    let line = |result: &Value| {
        format!("{}!{}: {} > {}", result.text("sheet"), result.text("cell"), result.text("old"), result.text("new"))
    };
    diff["results"].as_array().unwrap().iter().map(line).collect()
}

/// Lists each warning as `kind: message`, and then each note but the one about lost cached results.
pub fn messages(diff: &Value) -> Vec<String> {
    let warnings = diff["warnings"].as_array().unwrap().iter();
    let notes = diff["notes"].as_array().unwrap().iter().map(|note| format!("note: {}", note.as_str().unwrap()));
    let all = warnings.map(|warning| format!("{}: {}", warning.text("kind"), warning.text("message"))).chain(notes);
    all.filter(|message| !message.contains("lost the cached result")).collect()
}

/// Checks that exactly one of the diff's `messages` has this kind and contains this text.
#[track_caller]
pub fn assert_says(diff: &Value, kind: &str, text: &str) {
    let all = messages(diff);
    let count = all.iter().filter(|message| message.starts_with(kind) && message.contains(text)).count();
    assert_eq!(count, 1, "{kind}: {text}\n{all:#?}");
}

pub fn diff_csv(old: &str, new: &str) -> Value {
    DiffDir::new().write("old.csv", old).write("new.csv", new).diff(&["old.csv", "new.csv"])
}
