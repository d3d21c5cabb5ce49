//! Times `anvil diff` against daff on a large table with no key, and against itself on ten times the rows.

#[allow(dead_code, unused_imports)]
#[path = "../tests/anvil/support/mod.rs"]
mod support;

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    process::{Command, ExitCode},
    time::{Duration, Instant},
};

use nix::sys::resource::{UsageWho, getrusage};
use serde_json::{Value, json};
use support::{ANVIL, Samples, tools};

const ROWS: u64 = 100_000;
const ROUNDS: usize = 7;

/// A linear congruential generator, so that every run of the benchmark uses the same tables.
struct Random(u64);

impl Random {
    fn below(&mut self, end: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % end
    }

    fn cell(&mut self, column: usize) -> String {
        match column {
            0 => format!("C{:06}", self.below(50_000)),
            1 => format!("2024-{:02}-{:02}", 1 + self.below(12), 1 + self.below(28)),
            2 => ["north", "south", "east", "west"][self.below(4) as usize].to_owned(),
            3 => format!("item {}", self.below(2000)),
            4 => (1 + self.below(20)).to_string(),
            5 | 6 => format!("{}.{:02}", self.below(1000), self.below(100)),
            7 => ["yes", "no"][self.below(2) as usize].to_owned(),
            8 => format!("user{}@example.com", self.below(20_000)),
            _ => self.below(1_000_000).to_string(),
        }
    }
}

/// Writes `old.csv` and `new.csv`. The new file has 1% of the cells edited, one row in a thousand removed, and as many
/// added. Returns the summary that a correct diff has.
fn write_pair(directory: &Path, rows: u64) -> Value {
    let [mut old, mut new] =
        ["old.csv", "new.csv"].map(|name| BufWriter::new(File::create(directory.join(name)).unwrap()));
    let (mut random, mut edits) = (Random(rows), 0);
    for file in [&mut old, &mut new] {
        writeln!(file, "customer,date,region,item,quantity,price,cost,paid,email,reference").unwrap();
    }
    let (mut removed, mut added) = (0, 0);
    for number in 0..rows {
        if number % 1000 == 0 {
            (removed, added) = (random.below(1000), random.below(1000));
        }
        if number % 1000 == added {
            writeln!(new, "{}", (0..10).map(|column| random.cell(column)).collect::<Vec<_>>().join(",")).unwrap();
        }
        let mut row: Vec<_> = (0..10).map(|column| random.cell(column)).collect();
        writeln!(old, "{}", row.join(",")).unwrap();
        if number % 1000 != removed {
            for (column, cell) in row.iter_mut().enumerate() {
                if random.below(100) == 0 {
                    *cell = std::iter::repeat_with(|| random.cell(column)).find(|edited| edited != cell).unwrap();
                    edits += 1;
                }
            }
            writeln!(new, "{}", row.join(",")).unwrap();
        }
    }
    json!({"cells_changed": edits, "rows_added": rows / 1000, "rows_removed": rows / 1000, "rows_moved": 0})
}

fn time(command: &mut Command, directory: &Path) -> (Duration, Vec<u8>) {
    let started = Instant::now();
    let output = command.args(["old.csv", "new.csv"]).current_dir(directory).output().unwrap();
    assert!(output.stdout.len() > 10_000, "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    (started.elapsed(), output.stdout)
}

fn time_anvil(directory: &Path, expected: &Value) -> Duration {
    let (elapsed, json) = time(Command::new(ANVIL).args(["diff", "--json"]), directory);
    let summary = &serde_json::from_slice::<Value>(&json).unwrap()["summary"];
    assert!(
        expected.as_object().unwrap().iter().all(|(key, count)| summary[key] == *count),
        "{summary} for {expected}"
    );
    elapsed
}

fn main() -> ExitCode {
    let [small, large] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (small, large) = (small.path(), large.path());
    let (small_summary, large_summary) = (write_pair(small, ROWS), write_pair(large, ROWS * 10));
    time_anvil(small, &small_summary);
    // The largest child process so far is the inspector, so this is its peak.
    let peak_mb = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() as f64 / 1024.0;
    let (times, tenfold): (Samples, Samples) =
        (0..ROUNDS).map(|_| (time_anvil(small, &small_summary), time_anvil(large, &large_summary))).unzip();
    let daff = time(Command::new(tools::daff()).arg("diff"), small).0.as_secs_f64();
    let (anvil, tenfold) = (times.median() / 1000.0, tenfold.median() / 1000.0);
    println!(
        "{ROWS} rows, {small_summary}: anvil {anvil:.3} s and {peak_mb:.0} MB; daff {daff:.1} s, {:.0} times as long",
        daff / anvil
    );
    println!("{} rows: anvil {tenfold:.2} s, {:.1} times as long", ROWS * 10, tenfold / anvil);
    if daff / anvil >= 40.0 && peak_mb < 200.0 && tenfold / anvil <= 12.0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
