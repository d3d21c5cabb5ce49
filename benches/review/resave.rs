//! Loads and saves each public workbook with openpyxl, and checks the diff against a separate reading of the XML.

use std::{collections::BTreeSet, fs, path::Path};

use serde_json::Value;

use crate::{
    support::{ResultFields, diffs::DiffDir},
    workbooks_in,
};

pub fn measure(directory: &Path) -> bool {
    let dir = DiffDir::new();
    let paths = workbooks_in(&directory.join("workbooks"));
    dir.write("resave.py", include_str!("resave.py")).python(&format!("import resave; resave.resave_all({paths:?})"));
    let facts: Value = serde_json::from_slice(&fs::read(dir.0.path().join("facts.json")).unwrap()).unwrap();
    let (mut with_losses, mut unnamed, mut false_changes) = (0, 0, 0);
    for facts in facts.as_array().unwrap() {
        let diff = dir.diff(&[facts.text("old"), facts.text("new")]);
        let texts = |list: &Value| {
            Vec::from_iter(list.as_array().unwrap().iter().map(|text| text.as_str().unwrap().to_owned()))
        };
        let report = [diff.field_of_each("warnings", "message").join(" "), texts(&diff["notes"]).join(" ")].concat();
        let losses = texts(&facts["losses"]);
        with_losses += usize::from(!losses.is_empty());
        for loss in losses.iter().filter(|loss| !report.contains(*loss)) {
            println!("{}: the loss of {loss} is not named", facts.text("old"));
            unnamed += 1;
        }
        let changed: BTreeSet<_> = texts(&facts["changed_cells"]).into_iter().collect();
        let summary = diff["summary"].as_object().unwrap();
        let other_counts =
            summary.iter().filter(|(key, count)| *key != "cells_changed" && *count != 0).map(|(key, _)| key.clone());
        for change in edited_cells(&diff).into_iter().filter(|cell| !changed.contains(cell)).chain(other_counts) {
            println!("{}: false change {change}", facts.text("old"));
            false_changes += 1;
        }
    }
    let count = facts.as_array().unwrap().len();
    println!(
        "{count} workbooks resaved, {with_losses} with losses: {unnamed} losses unnamed, {false_changes} false changes"
    );
    unnamed + false_changes == 0
}

/// Each as the index of its sheet and its address, such as `0!B2`.
fn edited_cells(diff: &Value) -> Vec<String> {
    let list = |value: &Value, key: &str| value[key].as_array().unwrap().clone();
    let cells = |(index, sheet): (usize, Value)| {
        let changes = list(&sheet, "edits").into_iter().flat_map(|group| list(&group, "cells"));
        Vec::from_iter(changes.map(|change| format!("{index}!{}", change["old"].text("address"))))
    };
    list(diff, "sheets").into_iter().enumerate().flat_map(cells).collect()
}
