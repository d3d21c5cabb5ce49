//! Measures the review on public workbooks: `cargo bench --bench review -- DIRECTORY [PART...]`.
//!
//! DIRECTORY holds `workbooks/` and `spreadsheetbench/`, as docs/performance.md describes. The parts are `scale`,
//! `results`, `resave` and `mutations`. With none named, all of them run.

#[allow(dead_code, unused_imports)]
#[path = "../../tests/anvil/support/mod.rs"]
mod support;

mod mutations;
mod resave;
mod results;
mod scale;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use walkdir::WalkDir;

/// Each part prints what it measured, and returns whether that meets its target.
type Part = fn(&Path) -> bool;

/// `scale` comes first, because it reads the peak memory of all child processes so far.
const PARTS: [(&str, Part); 4] = [
    ("scale", scale::measure),
    ("results", results::measure),
    ("resave", resave::measure),
    ("mutations", mutations::measure),
];

/// The xlsx and xlsm files below a directory.
fn workbooks_in(directory: &Path) -> Vec<PathBuf> {
    let paths = WalkDir::new(directory).sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "xlsx" || extension == "xlsm")).collect()
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let Some((directory, named)) = arguments.split_first() else {
        println!("skipped: name the directory of the public workbooks");
        return ExitCode::SUCCESS;
    };
    let directory = Path::new(directory).canonicalize().unwrap();
    let parts = PARTS.iter().filter(|(name, _)| named.is_empty() || named.iter().any(|named| named == name));
    let missed: Vec<_> = parts.filter(|(_, measure)| !measure(&directory)).map(|(name, _)| *name).collect();
    if missed.is_empty() {
        return ExitCode::SUCCESS;
    }
    println!("missed its target: {}", missed.join(", "));
    ExitCode::FAILURE
}
