//! Measures merging: `cargo bench --bench merge -- DIRECTORY [PART...]`.
//!
//! DIRECTORY holds `workbooks/` and `spreadsheetbench/`, as docs/performance.md describes. The parts are `whole`,
//! `tasks` and `scale`. With none named, all of them run. Each is a Python script beside this file, which also runs on
//! its own, and keeps its files in `target/tmp/merge/PART`.

#[allow(dead_code, unused_imports)]
#[path = "../../tests/anvil/support/mod.rs"]
mod support;

use std::{
    path::Path,
    process::{Command, ExitCode},
};

use support::{ANVIL, in_checkout, tools};

/// Each part's name, and the subdirectory that it reads.
const PARTS: [(&str, Option<&str>); 3] =
    [("whole", Some("workbooks")), ("tasks", Some("spreadsheetbench")), ("scale", None)];

/// Runs a part's script, and returns whether it met its target.
fn measure(part: &str, data: Option<impl AsRef<Path>>) -> bool {
    let mut python = Command::new(tools::python());
    python.arg("-B").arg(in_checkout(&format!("benches/merge/{part}.py"))).arg(ANVIL);
    python.args(data.as_ref().map(AsRef::as_ref));
    python.arg("--keep").arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("merge").join(part));
    python.status().unwrap().success()
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let Some((directory, named)) = arguments.split_first() else {
        println!("skipped: name the directory of the public workbooks");
        return ExitCode::SUCCESS;
    };
    if let Some(unknown) = named.iter().find(|name| PARTS.iter().all(|(part, _)| part != name)) {
        println!("there is no part named {unknown}");
        return ExitCode::FAILURE;
    }
    let missed: Vec<_> = PARTS
        .into_iter()
        .filter(|(part, _)| named.is_empty() || named.iter().any(|name| name == part))
        .filter(|(part, data)| !measure(part, data.map(|data| Path::new(directory).join(data))))
        .map(|(part, _)| part)
        .collect();
    if missed.is_empty() {
        return ExitCode::SUCCESS;
    }
    println!("missed its target: {}", missed.join(", "));
    ExitCode::FAILURE
}
