//! Scores `anvil ask` on SpreadsheetBench: `cargo bench --bench ask -- DIRECTORY [OPTION...]`.
//!
//! DIRECTORY holds `tasks.jsonl`. The model is the one that `ANVIL_MODEL` and `OPENAI_BASE_URL` name. `score.py` does
//! the work and lists the options. Each task's files and transcript are kept in `target/tmp/ask`.

#[allow(dead_code, unused_imports)]
#[path = "../../tests/anvil/support/mod.rs"]
mod support;

use std::{
    path::Path,
    process::{Command, ExitCode},
};

use support::{ANVIL, Daemon, in_checkout, tools};

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if arguments.is_empty() {
        println!("skipped: name the directory of the SpreadsheetBench tasks");
        return ExitCode::SUCCESS;
    }
    let daemon = Daemon::preloaded();
    let mut python = Command::new(tools::python());
    python.env("ANVIL_SOCKET", &daemon.socket).env("PYTHONPATH", in_checkout("benches/merge"));
    python.arg("-B").arg(in_checkout("benches/ask/score.py")).arg(ANVIL);
    python.arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("ask")).args(arguments);
    if python.status().unwrap().success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
