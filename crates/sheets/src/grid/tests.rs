//! Property tests of the grid, on random tables with random changes.

use std::{collections::BTreeMap, convert::Infallible};

use anvil_policy::Fingerprint;
use anvil_protocol::{Dialect, Diff, DiffFile};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Grid, GridFiles, GridRequest};
use crate::{
    CompareRequest, MergeRequest, PairedBy, Selection, compare, merge,
    model::{Address, column_index},
    tests::{Grid as Table, change, config, tables_and_changes},
    wording::visible,
};

/// The text of each non-empty cell.
type Cells = BTreeMap<Address, String>;

fn csv(table: &Table) -> Vec<u8> {
    table.iter().map(|row| row.join(",") + "\n").collect::<String>().into_bytes()
}

/// The diff, the request for its grid, and the grid's files.
fn review(old: &Table, new: &Table, is_merged: bool, max_listed_bytes: usize) -> (Diff, GridRequest, GridFiles) {
    let file = |name: &str, table| {
        let (size, sha256) = Fingerprint::of(csv(table).as_slice()).unwrap().finish();
        DiffFile { name: name.into(), size, sha256, ..DiffFile::default() }
    };
    let dialects = [0, 1].map(|_| Dialect { delimiter: ",".into(), ..Dialect::default() });
    let pair = CompareRequest {
        old: vec![file("old.csv", old)],
        new: file("new.csv", new),
        paired_by: PairedBy::Named,
        dialects: dialects.clone(),
        max_listed_bytes,
    };
    let content = |file: &DiffFile| Ok::<_, Infallible>(csv(if file.name == "old.csv" { old } else { new }));
    let (diff, merged) = if is_merged {
        let selection = Selection::default();
        let request = MergeRequest { pair, baselines: vec![None], is_new_file: false, selection, first_id: 1 };
        let merged = merge(&request, content).unwrap().unwrap();
        (merged.review.diff, merged.bytes)
    } else {
        (compare(&pair, content).unwrap().unwrap().diff, None)
    };
    let request = GridRequest::of_diff(&diff, dialects);
    let reviewed =
        |file: &DiffFile| merged.clone().filter(|_| file.name == "new.csv").map_or_else(|| content(file), Ok);
    let files = GridFiles::read(&request, reviewed).unwrap().unwrap();
    (diff, request, files)
}

fn ask(grid: &mut Grid, query: Value) -> Value {
    grid.answer(serde_json::from_value(query).unwrap()).unwrap()
}

fn window(grid: &mut Grid, only_changed: bool) -> Value {
    let all = json!({ "start": 0, "end": 1000 });
    ask(grid, json!({ "kind": "window", "sheet": 0, "only_changed": only_changed, "rows": all, "columns": all }))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// The new file's cells, and the old file's texts in sorted order, as a person would read them off the grid.
fn read_off(window: &Value) -> (Cells, Vec<String>) {
    let (mut new, mut old) = (Cells::new(), Vec::new());
    for row in list(&window["rows"]) {
        for (cell, column) in list(&row["cells"]).iter().zip(list(&window["columns"])) {
            let text = |value: &Value| value.as_str().filter(|text| !["", "(empty)"].contains(text)).map(str::to_owned);
            let column = column_index(column["label"].as_str().unwrap()).unwrap();
            let at = Address { column, row: row["number"].as_u64().unwrap() as u32 - 1 };
            if cell["change"] != "removed" {
                new.extend(text(&cell["text"]).map(|text| (at, text)));
            }
            if cell["change"] != "added" {
                old.extend(text(cell.get("old").unwrap_or(&cell["text"])));
            }
        }
    }
    old.sort();
    (new, old)
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn a_grid_shows_both_files_whole_and_agrees_with_their_diff(
        (old, changes) in tables_and_changes(),
        is_merged: bool,
        max_listed_bytes in prop_oneof![Just(usize::MAX), 0..1500usize],
    ) {
        let mut new = old.clone();
        changes.into_iter().for_each(|each| change(&mut new, each));
        let (diff, request, files) = review(&old, &new, is_merged, max_listed_bytes);
        let grid = &mut Grid::new(&files, &request);
        let all = window(grid, false);
        let (shown_new, shown_old) = read_off(&all);
        let new_cells = files.new.sheets[0].cells().map(|cell| (cell.at, visible(cell.value.text)));
        prop_assert_eq!(shown_new, Cells::from_iter(new_cells));
        let mut old_texts = Vec::from_iter(old.iter().flatten().map(|text| visible(text)));
        old_texts.retain(|text| !text.is_empty());
        old_texts.sort();
        prop_assert_eq!(shown_old, old_texts);

        let rows = list(&all["rows"]);
        if !diff.truncated {
            let edited = rows.iter().flat_map(|row| list(&row["cells"])).filter(|cell| cell["change"] == "edited");
            // A diff does not list the moves of empty rows, so the grid may show such a row as removed and added.
            let has_text = |row: &Value| list(&row["cells"]).iter().any(|cell| cell["text"] != "");
            let removed = rows.iter().filter(|row| row["change"] == "removed" && has_text(row));
            let listed = diff.sheets[0].rows.iter().filter(|row| row.change == "removed" && !row.cells.is_empty());
            prop_assert_eq!(edited.count() as u64, diff.summary.cells_changed + diff.summary.formats_changed);
            prop_assert_eq!(removed.count(), listed.count());
        }
        let filtered = window(grid, true);
        let is_change = |cell: &Value| cell["change"] != "same" && cell["text"] != "";
        let has_change = |row: &&Value| list(&row["cells"]).iter().any(is_change);
        prop_assert!(rows.iter().filter(has_change).all(|row| list(&filtered["rows"]).contains(row)));
    }

    #[test]
    fn next_visits_each_match_once_and_previous_goes_back((old, changes) in tables_and_changes()) {
        let mut new = old.clone();
        changes.into_iter().for_each(|each| change(&mut new, each));
        let (_, request, files) = review(&old, &new, false, usize::MAX);
        let grid = &mut Grid::new(&files, &request);
        let mut expected = Vec::new();
        for (row, content) in list(&window(grid, false)["rows"]).iter().enumerate() {
            let has_a = |text: &Value| text.as_str().is_some_and(|text| text.contains(['a', 'A']));
            let is_match = |(_, cell): &(usize, &Value)| has_a(&cell["old"]) || has_a(&cell["text"]);
            let cursor = |(column, _)| json!({ "sheet": 0, "row": row, "column": column, "only_changed": false });
            expected.extend(list(&content["cells"]).iter().enumerate().filter(is_match).map(cursor));
        }
        for (index, from) in expected.iter().enumerate() {
            for (is_backward, step) in [(false, 1), (true, expected.len() - 1)] {
                let query = json!({
                    "kind": "next", "from": from, "text": "A", "is_backward": is_backward, "includes_start": false,
                });
                prop_assert_eq!(&ask(grid, query)["cursor"], &expected[(index + step) % expected.len()]);
            }
        }
    }
}
