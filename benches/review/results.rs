//! Compares Anvil's results with those that Excel stored, in the hardest case: every formula is new to Anvil, and has
//! no stored result to check against.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::Path,
};

use anvil_protocol::Cell;
use regex::bytes::Regex;
use serde_json::Value;

use crate::support::mutation::{diff_bytes, pack, unpack};

const TARGET: f64 = 0.92;

#[derive(PartialEq, Eq, PartialOrd, Ord, Debug)]
enum Verdict {
    /// Every formula is vouched for, and is equal to Excel's result.
    Equal,
    /// Some are not vouched for, and the others are equal.
    Withheld,
    Wrong,
}

pub fn measure(directory: &Path) -> bool {
    let directory = directory.join("spreadsheetbench");
    let tasks = fs::read_to_string(directory.join("tasks.jsonl")).unwrap();
    let tasks = tasks.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut counts = BTreeMap::<_, u32>::new();
    for task in tasks.filter(|task| task["recalculable"] == true) {
        let id = task["id"].as_str().unwrap();
        let (verdict, detail) = judge(&fs::read(directory.join(id).join("answer.xlsx")).unwrap());
        if verdict != Verdict::Equal {
            println!("{id}: {verdict:?}: {detail}");
        }
        *counts.entry(verdict).or_default() += 1;
    }
    let share = f64::from(counts[&Verdict::Equal]) / f64::from(counts.values().sum::<u32>());
    println!("answers: {counts:?}; {:.1}% have every formula equal to Excel's result", share * 100.0);
    share >= TARGET
}

fn judge(answer: &[u8]) -> (Verdict, String) {
    let mut files = unpack(answer);
    let stored_result = Regex::new(r"(</f>|<f [^>]*/>)\s*(<v[ >][^<]*</v>|<v/>)").unwrap();
    for (_, bytes) in files.iter_mut().filter(|(name, _)| name.contains("worksheets/")) {
        *bytes = stored_result.replace_all(bytes, b"$1").into_owned();
    }
    // Against an empty table, every cell is listed as added.
    let stored = diff_bytes("answer.csv", b"", answer);
    let calculated = diff_bytes("answer.csv", b"", &pack(&files, "", None));
    let results: HashMap<_, _> =
        calculated.results.iter().map(|result| ((&result.sheet, &result.cell), result.new.as_str())).collect();
    let mut is_any_missing = false;
    for sheet in &stored.sheets {
        let cells = sheet.rows.iter().flat_map(|row| &row.cells).filter(|cell| !cell.formula.is_empty());
        for cell in cells {
            // A result that is the empty text is no change from an empty cell, and so is not listed.
            match results.get(&(&sheet.name, &cell.address)) {
                Some(result) if !is_equal(cell, result) => {
                    return (
                        Verdict::Wrong,
                        format!("{} {:.200} is {:?}, not {result:?}", cell.address, cell.formula, cell.value),
                    );
                }
                None if !cell.value.is_empty() => is_any_missing = true,
                _ => {}
            }
        }
    }
    match calculated.uncalculated.first() {
        Some(first) => (Verdict::Withheld, format!("{} {}", first.cells[0], first.reason)),
        None if is_any_missing => (Verdict::Wrong, "a result is taken to be empty".to_owned()),
        None => (Verdict::Equal, String::new()),
    }
}

fn is_equal(stored: &Cell, result: &str) -> bool {
    let numbers =
        stored.value.parse::<f64>().ok().zip(result.parse::<f64>().ok()).filter(|_| stored.r#type == "number");
    stored.value == result
        || numbers.is_some_and(|(stored, result)| (stored - result).abs() <= 1e-9 * stored.abs().max(1.0))
}
