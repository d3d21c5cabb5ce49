//! Times `anvil diff` on a large table with no key, as CSV and as xlsx, and the review of a run with many files.

#[allow(dead_code, unused_imports)]
#[path = "../../tests/anvil/support/mod.rs"]
mod support;
mod tables;
#[path = "../runs/targets.rs"]
mod targets;

use std::{
    path::Path,
    process::{Command, ExitCode},
    time::{Duration, Instant},
};

use nix::sys::resource::{UsageWho, getrusage};
use serde_json::Value;
use support::{ANVIL, Daemon, Samples, in_checkout, run_ok, tools, write};
use tables::write_pair;
use targets::Targets;

const ROWS: u64 = 100_000;
const ROUNDS: usize = 7;
const FILES: usize = 10_000;
const EDIT_EVERY_FILE: &str = "import pathlib
for path in pathlib.Path('data').iterdir(): path.write_text(path.read_text().replace('b,7', 'b,8'))";

fn main() -> ExitCode {
    let mut targets = Targets::default();
    let directory = tempfile::tempdir().unwrap();
    let summary = write_pair(directory.path(), ROWS);
    csv(directory.path(), &summary, &mut targets);
    xlsx(directory.path(), &summary, &mut targets);
    let [quarter, whole] = [FILES / 4, FILES].map(seconds_for_many_files);
    targets.at_most("a run that changes 10,000 files, s", whole, 15.0);
    targets.at_most("the same ÷ 2,500 files", whole / quarter, 5.0);
    targets.report()
}

fn csv(directory: &Path, summary: &Value, targets: &mut Targets) {
    let large = tempfile::tempdir().unwrap();
    let large_summary = write_pair(large.path(), ROWS * 10);
    time_anvil(directory, "csv", summary);
    // The largest child process so far is the inspector, so this is its peak.
    let peak_mb = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() as f64 / 1024.0;
    let both = |_| (time_anvil(directory, "csv", summary), time_anvil(large.path(), "csv", &large_summary));
    let (times, tenfold): (Samples, Samples) = (0..ROUNDS).map(both).unzip();
    let daff = time(Command::new(tools::daff()).arg("diff"), directory, "csv").0.as_secs_f64();
    let (anvil, tenfold) = (times.median() / 1000.0, tenfold.median() / 1000.0);
    println!("CSV, {summary}: anvil {anvil:.3} s, daff {daff:.1} s; ten times the rows {tenfold:.2} s");
    targets.at_least("CSV, times faster than daff", daff / anvil, 70.0);
    targets.at_most("CSV, peak MB", peak_mb, 200.0);
    targets.at_most("CSV with ten times the rows ÷ CSV", tenfold / anvil, 12.0);
}

fn xlsx(directory: &Path, summary: &Value, targets: &mut Targets) {
    let script = in_checkout("benches/diff/workbooks.py");
    let python = |verb| run_ok(Command::new(tools::python()).arg(&script).arg(verb).current_dir(directory));
    python("write");
    let calamine = || Duration::from_secs_f64(python("read").trim().parse().unwrap());
    let (anvil, calamine): (Samples, Samples) =
        (0..ROUNDS).map(|_| (time_anvil(directory, "xlsx", summary), calamine())).unzip();
    let (anvil, calamine) = (anvil.median() / 1000.0, calamine.median() / 1000.0);
    println!("xlsx: anvil {anvil:.2} s; python-calamine reads both files in {calamine:.2} s");
    targets.at_most("xlsx, s", anvil, 1.475);
    targets.at_most("xlsx ÷ python-calamine", anvil / calamine, 1.0);
}

/// Times `anvil run` from sending the files until it has merged and compared them all.
fn seconds_for_many_files(count: usize) -> f64 {
    let daemon = Daemon::start();
    for number in 0..count {
        write(daemon.path(&format!("data/{number}.csv")), format!("id,name,value\n1,a,{number}\n2,b,7\n"));
    }
    let started = Instant::now();
    let result = daemon.run_with(EDIT_EVERY_FILE, &["data"]);
    let seconds = started.elapsed().as_secs_f64();
    let diffs = result["diffs"].as_array().unwrap();
    assert_eq!(diffs.iter().filter(|diff| diff["summary"]["cells_changed"] == 1).count(), count);
    println!("{count} changed files: {seconds:.1} s");
    seconds
}

fn time(command: &mut Command, directory: &Path, extension: &str) -> (Duration, Vec<u8>) {
    let files = ["old", "new"].map(|name| format!("{name}.{extension}"));
    let started = Instant::now();
    let output = command.args(files).current_dir(directory).output().unwrap();
    assert!(output.stdout.len() > 10_000, "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    (started.elapsed(), output.stdout)
}

fn time_anvil(directory: &Path, extension: &str, expected: &Value) -> Duration {
    let (elapsed, json) = time(Command::new(ANVIL).args(["diff", "--json"]), directory, extension);
    let summary = &serde_json::from_slice::<Value>(&json).unwrap()["summary"];
    assert!(
        expected.as_object().unwrap().iter().all(|(key, count)| summary[key] == *count),
        "{summary} for {expected}"
    );
    elapsed
}
