//! A diff laid out as grids, with the unchanged cells of each changed row beside the changed ones.

use std::collections::{BTreeMap, BTreeSet};

use anvil_protocol::{Cell, Diff, DiffWarning, SheetDiff};
use serde::Serialize;
use serde_json::Value;

use super::{
    outline,
    words::{Thousands, cell_excerpt, counted, excerpt, visible},
};
use crate::{
    Preview,
    address::{column_of, letters},
    preview::SheetPreview,
};

const CHARACTERS: usize = 80;
/// A browser lays out nothing much taller.
const MAX_ROWS: usize = 500_000;
const MAX_COLUMNS: usize = 200;

#[derive(Serialize)]
pub struct DiffGrids {
    output: String,
    title: String,
    verdict: String,
    warnings: Vec<DiffWarning>,
    notes: Vec<String>,
    grids: Vec<Grid>,
    footnotes: Vec<String>,
}

#[derive(Serialize)]
pub struct Grid {
    title: String,
    notes: Vec<String>,
    /// Each one's index, letters and heading.
    columns: Vec<(u32, String, String)>,
    rows: Vec<Row>,
}

#[derive(Default, Serialize)]
struct Row {
    label: String,
    cells: BTreeMap<u32, Content>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content {
    Same(String),
    Changed {
        #[serde(skip_serializing_if = "Option::is_none")]
        old: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        new: Option<String>,
    },
}

impl Content {
    fn of(change: &str, text: String) -> Self {
        match change {
            "removed" => Self::Changed { old: Some(text), new: None },
            "added" => Self::Changed { old: None, new: Some(text) },
            _ => Self::Same(text),
        }
    }
}

/// Rows by their numbers in one of the two files.
#[derive(Default)]
struct Rows(BTreeMap<u32, Row>);

impl Rows {
    fn at(&mut self, number: u32) -> &mut Row {
        self.0.entry(number).or_insert_with(|| Row { label: number.to_string(), ..Row::default() })
    }

    fn put(&mut self, address: &str, content: Content) -> Option<&mut Row> {
        let (column, row) = address.split_at(address.find(|character: char| character.is_ascii_digit())?);
        let (column, row) = (column_of(column)?, self.at(row.parse().ok()?));
        // A cell's format may have changed as well as its value, which matters more and is put first.
        row.cells.entry(column).or_insert(content);
        Some(row)
    }

    fn put_all(&mut self, change: &str, cells: &[Cell]) {
        for cell in cells {
            self.put(&cell.address, Content::of(change, cell_excerpt(cell, 0, CHARACTERS)));
        }
    }

    fn into_grid(self, title: String, mut notes: Vec<String>, sheet: Option<&SheetPreview>) -> Grid {
        let values = |number| {
            let rows = &sheet?.rows;
            rows.binary_search_by_key(&number, |row| row.0).ok().map(|index| &rows[index].1)
        };
        let header = sheet.and_then(|sheet| values(sheet.header_row?));
        let touched = BTreeSet::from_iter(self.0.values().flat_map(|row| row.cells.keys().copied()));
        if self.0.len() > MAX_ROWS || touched.len() > MAX_COLUMNS {
            notes.push("This grid is too large to be shown whole. `anvil show --all` lists the rest.".to_owned());
        }
        let mut columns = BTreeSet::from_iter(touched.into_iter().take(MAX_COLUMNS));
        let width = sheet.and_then(|sheet| sheet.rows.first()).map_or(1, |row| row.1.len());
        columns.extend((0..width as u32).take(MAX_COLUMNS - columns.len()));
        let rows = self.0.into_iter().take(MAX_ROWS).map(|(number, mut row)| {
            for (column, value) in (0..).zip(values(number).into_iter().flatten()).filter(|cell| !cell.1.is_null()) {
                row.cells.entry(column).or_insert_with(|| Content::Same(plain(value)));
            }
            row
        });
        let heading = |column: u32| header.and_then(|header| header.get(column as usize)).map(plain);
        let columns = columns.into_iter().map(|column| (column, letters(column), heading(column).unwrap_or_default()));
        Grid { title, notes, columns: columns.collect(), rows: rows.collect() }
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => visible(text),
        other => other.to_string(),
    }
}

/// `old` and `new` are as much of the two files as is at hand.
pub fn review(diff: &Diff, old: &Preview, new: &Preview) -> DiffGrids {
    let changed = diff.sheets.iter().filter(|sheet| sheet.change != "same");
    let mut grids: Vec<_> = changed.flat_map(|sheet| sheet_grids(sheet, old, new)).collect();
    if !diff.lines.is_empty() {
        let rows = diff.lines.iter().take(MAX_ROWS).map(|line| Row {
            label: line.new.or(line.old).unwrap_or_default().to_string(),
            cells: [(0, Content::of(&line.change, visible(&line.text)))].into(),
        });
        let columns = vec![(0, String::new(), "Text".to_owned())];
        grids.push(Grid { title: "Lines".to_owned(), notes: Vec::new(), columns, rows: rows.collect() });
    }
    let is_truncated = diff.truncated || diff.lines.len() > MAX_ROWS;
    DiffGrids {
        output: diff.new.name.clone(),
        title: outline::title(diff),
        verdict: outline::verdict(diff),
        warnings: diff.warnings.clone(),
        notes: diff.notes.iter().cloned().chain(is_truncated.then(|| outline::TRUNCATED.to_owned())).collect(),
        grids,
        footnotes: outline::facts(diff).into_iter().chain(outline::not_compared(diff)).collect(),
    }
}

/// What went, at its old address, and then what changed or came, at its new one.
fn sheet_grids(sheet: &SheetDiff, old: &Preview, new: &Preview) -> Vec<Grid> {
    let (mut before, mut after) = (Rows::default(), Rows::default());
    for row in &sheet.rows {
        let rows = if row.change == "removed" { &mut before } else { &mut after };
        rows.put_all(&row.change, &row.cells);
        if row.cells.is_empty() {
            let placeholder = rows.at(row.row);
            placeholder.cells.insert(0, Content::of(&row.change, "(empty row)".to_owned()));
            placeholder.label.extend((row.count > 1).then(|| format!("–{}", row.row + row.count - 1)));
        }
    }
    for column in &sheet.columns {
        (if column.change == "removed" { &mut before } else { &mut after }).put_all(&column.change, &column.cells);
    }
    let (formats, values): (Vec<_>, Vec<_>) = sheet.edits.iter().partition(|group| group.kind == "format");
    for group in values.into_iter().chain(formats) {
        for change in &group.cells {
            let [old, new] = outline::sides(group, change, CHARACTERS).map(Some);
            after.put(&change.new.address, Content::Changed { old, new });
        }
    }
    let title = |part: &str| outline::sheet_title(sheet).map_or(part.to_owned(), |name| format!("{name} · {part}"));
    let (gone, kept): (Vec<_>, Vec<_>) = sheet.columns.iter().partition(|column| column.change == "removed");
    let notes = |rows: u64, fate: &str, columns: Vec<_>| {
        let rows = (rows > 0).then(|| format!("{} {fate}", counted(rows, "row")));
        Vec::from_iter(rows.into_iter().chain(columns.into_iter().map(outline::column_change)))
    };
    let removals = notes(sheet.rows_removed, "removed", gone);
    let mut others = [sheet.notes.clone(), notes(sheet.rows_added, "added", kept)].concat();
    others.extend(sheet.edits.iter().map(outline::group_title));
    let [old, new] =
        [(old, &sheet.old_name), (new, &sheet.name)].map(|(file, name)| file.sheets.iter().find(|it| it.name == *name));
    let has_others = !others.is_empty() || removals.is_empty();
    let removed = (!removals.is_empty()).then(|| before.into_grid(title("Removed"), removals, old));
    removed.into_iter().chain(has_others.then(|| after.into_grid(title("Changed"), others, new))).collect()
}

/// A file as it is.
pub fn contents(preview: &Preview) -> Vec<Grid> {
    let sheets = preview.sheets.iter().map(|sheet| {
        let mut rows = Rows::default();
        sheet.rows.iter().filter(|row| Some(row.0) != sheet.header_row).for_each(|row| _ = rows.at(row.0));
        let size = format!("{} × {}", Thousands(sheet.height.into()), Thousands(sheet.width.into()));
        let is_whole = sheet.rows.last().is_none_or(|row| row.0 >= sheet.height && row.1.len() >= sheet.width as usize);
        let note = if is_whole { size } else { format!("{} of {size}", sheet.range) };
        rows.into_grid(excerpt(&sheet.name, 0, CHARACTERS), vec![note], Some(sheet))
    });
    sheets.collect()
}
