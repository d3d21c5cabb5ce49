//! Lays a diff out as grids for the console. Each changed row shows its unchanged cells too, for context.

use std::collections::{BTreeMap, BTreeSet};

use anvil_protocol::{Cell, Diff, DiffWarning, SheetDiff};
use serde::Serialize;
use serde_json::Value;

use super::{cell_text::cell_excerpt, overview::Overview, phrases};
use crate::{
    model::{Address, Change, EditKind, Preview, SheetPreview, column_letters},
    wording::{Thousands, counted, excerpt, visible},
};

/// How many characters of a cell are shown.
const MAX_CHARACTERS: usize = 80;
/// Browsers cannot lay out a page that is much taller than this many rows.
const MAX_ROWS: usize = 500_000;
const MAX_COLUMNS: usize = 200;

/// One diff, as the console's JavaScript receives it.
#[derive(Serialize)]
pub struct DiffGrids {
    /// The name of the new file.
    output: String,
    title: String,
    verdict: String,
    /// The rest of the overview, without its warnings.
    results: Vec<String>,
    warnings: Vec<DiffWarning>,
    notes: Vec<String>,
    grids: Vec<Grid>,
    footnotes: Vec<String>,
}

#[derive(Serialize)]
pub struct Grid {
    title: String,
    notes: Vec<String>,
    /// Each column's index, letters and heading.
    columns: Vec<(u32, String, String)>,
    rows: Vec<GridRow>,
}

#[derive(Default, Serialize)]
struct GridRow {
    label: String,
    /// By column index.
    cells: BTreeMap<u32, GridCell>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum GridCell {
    Same(String),
    Changed {
        #[serde(skip_serializing_if = "Option::is_none")]
        old: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        new: Option<String>,
    },
}

impl GridCell {
    fn of(change: Change, text: String) -> Self {
        match change {
            Change::Removed => Self::Changed { old: Some(text), new: None },
            Change::Added => Self::Changed { old: None, new: Some(text) },
            _ => Self::Same(text),
        }
    }
}

/// Collects a grid's rows, by their number in one of the two files, counting from 1.
#[derive(Default)]
struct GridBuilder(BTreeMap<u32, GridRow>);

impl GridBuilder {
    /// The row with this number, which is created if it is missing.
    fn row_mut(&mut self, number: u32) -> &mut GridRow {
        self.0.entry(number).or_insert_with(|| GridRow { label: number.to_string(), ..GridRow::default() })
    }

    /// Sets a cell, unless it is set already.
    fn put(&mut self, address: &str, content: GridCell) {
        let Some(Address { column, row }) = Address::parse(address) else { return };
        self.row_mut(row.saturating_add(1)).cells.entry(column).or_insert(content);
    }

    fn put_all(&mut self, change: Change, cells: &[Cell]) {
        for cell in cells {
            self.put(&cell.address, GridCell::of(change, cell_excerpt(cell, 0, MAX_CHARACTERS)));
        }
    }

    /// Finishes the grid, taking the headings and the unchanged cells from `sheet`.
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
                row.cells.entry(column).or_insert_with(|| GridCell::Same(value_text(value)));
            }
            row
        });
        let heading = |column: u32| header.and_then(|header| header.get(column as usize)).map(value_text);
        let columns =
            columns.into_iter().map(|column| (column, column_letters(column), heading(column).unwrap_or_default()));
        Grid { title, notes, columns: columns.collect(), rows: rows.collect() }
    }
}

fn value_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => visible(text),
        other => other.to_string(),
    }
}

/// Lays out a diff. The previews of the old and new file supply the unchanged cells, as far as they reach.
pub fn review(diff: &Diff, old: &Preview, new: &Preview) -> DiffGrids {
    let changed = phrases::changed_sheets(diff);
    let mut grids: Vec<_> = changed.flat_map(|sheet| sheet_grids(sheet, old, new)).collect();
    if !diff.lines.is_empty() {
        let rows = diff.lines.iter().take(MAX_ROWS).map(|line| GridRow {
            label: line.new.or(line.old).unwrap_or_default().to_string(),
            cells: [(0, GridCell::of(Change::of(&line.change), visible(&line.text)))].into(),
        });
        let columns = vec![(0, String::new(), "Text".to_owned())];
        grids.push(Grid { title: "Lines".to_owned(), notes: Vec::new(), columns, rows: rows.collect() });
    }
    let Overview { mut lines, warnings_start, .. } = Overview::of(diff);
    let is_truncated = diff.truncated || diff.lines.len() > MAX_ROWS;
    DiffGrids {
        output: diff.new.name.clone(),
        title: phrases::title(diff),
        verdict: phrases::verdict(diff),
        results: lines.drain(1..warnings_start).map(|(_, line)| line).collect(),
        warnings: diff.warnings.clone(),
        notes: phrases::notes(diff).chain(is_truncated.then(|| phrases::TRUNCATED.to_owned())).collect(),
        grids,
        footnotes: phrases::file_details(diff).into_iter().chain(phrases::not_compared(diff)).collect(),
    }
}

/// Up to two grids for a sheet: what was removed, at its old address, and what was changed or added, at its new one.
fn sheet_grids(sheet: &SheetDiff, old: &Preview, new: &Preview) -> Vec<Grid> {
    let (removed_rows, changed_rows) = lay_out_cells(sheet);
    let (removed_columns, other_columns): (Vec<_>, Vec<_>) =
        sheet.columns.iter().partition(|column| Change::of(&column.change) == Change::Removed);
    let notes = |rows: u64, change: Change, columns: Vec<_>| {
        let rows = (rows > 0).then(|| format!("{} {}", counted(rows, "row"), change.name()));
        Vec::from_iter(rows.into_iter().chain(columns.into_iter().map(phrases::column_change)))
    };
    let removed_notes = notes(sheet.rows_removed, Change::Removed, removed_columns);
    let mut changed_notes = [sheet.notes.clone(), notes(sheet.rows_added, Change::Added, other_columns)].concat();
    changed_notes.extend(sheet.edits.iter().map(phrases::group_title));

    let title = |part: &str| phrases::sheet_title(sheet).map_or(part.to_owned(), |name| format!("{name} · {part}"));
    let mut grids = Vec::new();
    if !removed_notes.is_empty() {
        let preview = old.sheets.iter().find(|preview| preview.name == sheet.old_name);
        grids.push(removed_rows.into_grid(title("Removed"), removed_notes, preview));
    }
    if !changed_notes.is_empty() || grids.is_empty() {
        let preview = new.sheets.iter().find(|preview| preview.name == sheet.name);
        grids.push(changed_rows.into_grid(title("Changed"), changed_notes, preview));
    }
    grids
}

/// Sorts a sheet's listed cells into those that were removed, and those that were changed or added.
fn lay_out_cells(sheet: &SheetDiff) -> (GridBuilder, GridBuilder) {
    let (mut removed, mut changed) = (GridBuilder::default(), GridBuilder::default());
    for row in &sheet.rows {
        let change = Change::of(&row.change);
        let rows = if change == Change::Removed { &mut removed } else { &mut changed };
        rows.put_all(change, &row.cells);
        if row.cells.is_empty() {
            let placeholder = rows.row_mut(row.row);
            placeholder.cells.insert(0, GridCell::of(change, "(empty row)".to_owned()));
            if row.count > 1 {
                placeholder.label += &format!("–{}", row.row + row.count - 1);
            }
        }
    }
    for column in &sheet.columns {
        let change = Change::of(&column.change);
        let rows = if change == Change::Removed { &mut removed } else { &mut changed };
        rows.put_all(change, &column.cells);
    }
    // If both a cell's value and its format changed, the value matters more, so it is put in first.
    let (formats, values): (Vec<_>, Vec<_>) =
        sheet.edits.iter().partition(|group| EditKind::parse(&group.kind) == Some(EditKind::Format));
    for group in values.into_iter().chain(formats) {
        for change in &group.cells {
            let [old, new] = phrases::old_and_new_text(group, change, MAX_CHARACTERS).map(Some);
            changed.put(&change.new.address, GridCell::Changed { old, new });
        }
    }
    (removed, changed)
}

/// Lays out a file's content with no diff, as one grid for each sheet.
pub fn contents(preview: &Preview) -> Vec<Grid> {
    let sheets = preview.sheets.iter().map(|sheet| {
        let mut rows = GridBuilder::default();
        for (number, _) in sheet.rows.iter().filter(|(number, _)| Some(*number) != sheet.header_row) {
            rows.row_mut(*number);
        }
        let size = format!("{} × {}", Thousands(sheet.height.into()), Thousands(sheet.width.into()));
        let is_whole = sheet.rows.last().is_none_or(|row| row.0 >= sheet.height && row.1.len() >= sheet.width as usize);
        let note = if is_whole { size } else { format!("{} of {size}", sheet.range().unwrap_or_default()) };
        rows.into_grid(excerpt(&sheet.name, 0, MAX_CHARACTERS), vec![note], Some(sheet))
    });
    sheets.collect()
}
