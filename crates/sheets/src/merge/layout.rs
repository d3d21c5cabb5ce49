//! Finds the rows and columns that a script inserted, removed or reordered on one sheet.
//!
//! The alignment of the diff is where this starts. `shifts` refines it for a sheet that the script loaded. For one that
//! was built anew, this finds the lines that pandas left out because they were never part of its table.

use std::collections::HashSet;

use super::{
    lines::LineChanges,
    pandas,
    shifts::{Evidence, Shifts, shifts_of},
};
use crate::{
    align::{Alignment, Mapping, Run, Sort},
    model::{Cell, CellBudget, CellType, Row, Sheet, Workbook},
};

const SAMPLED_ROWS: usize = 2000;

pub struct Layout {
    pub rows: LineChanges,
    pub columns: LineChanges,
    pub sort: Option<Sort>,
    /// The removed rows and columns that pandas is taken to have left out.
    pub skipped: [HashSet<u32>; 2],
    /// How many empty rows and columns come before a rebuilt table. They only say where pandas put it.
    pub offsets: [u32; 2],
}

/// The rows and the columns up to the last cell.
pub fn extent(sheet: &Sheet) -> [u32; 2] {
    [sheet.rows().last().map_or(0, |row| row.number + 1), sheet.width]
}

impl Layout {
    /// For a sheet that the script loaded and saved again.
    pub fn of_resaved(workbooks: [&Workbook; 2], indexes: [usize; 2]) -> Self {
        let sheets @ [old, new] = [0, 1].map(|side| &workbooks[side].sheets[indexes[side]]);
        let alignment @ Alignment { sort, .. } = Alignment::new(old, new);
        let shifts = Evidence::new(workbooks, indexes).best_shifts(shifts_of(alignment, old));
        Self::new(sheets, &shifts, sort)
    }

    /// For a sheet that the script built anew, and for CSV. `has_index` says that pandas wrote an index
    /// column. `is_skipped_line` tells the blank lines that pandas skips.
    pub fn of_rebuilt(
        sheets @ [old, new]: [&Sheet; 2],
        has_index: bool,
        is_skipped_line: impl Fn(u32) -> bool,
    ) -> Self {
        let results = old.has_formulas.then(|| results_of(old)).flatten();
        let alignment @ Alignment { sort, .. } = Alignment::new(results.as_ref().unwrap_or(old), new);
        let mut layout = Self::new(sheets, &aligned_or_in_place(sheets, shifts_of(alignment, old), has_index), sort);
        let first_row = new.rows().next().map_or(0, |row| row.number);
        let used = sheets.map(Sheet::used_columns);
        layout.offsets = [first_row, used[1].first().copied().unwrap_or_default()];
        if old.cell_count() == 0 {
            return Self::new(sheets, &[Mapping::identity(), Mapping::identity()], None);
        }
        layout.skipped =
            [skipped_rows(old, &layout.rows, is_skipped_line), skipped_columns(old, &used[0], &layout.columns)];
        for (axis, changes) in [&mut layout.rows, &mut layout.columns].into_iter().enumerate() {
            changes.pair_overwritten(|old, new| !layout.skipped[axis].contains(&old) && new >= layout.offsets[axis]);
        }
        layout
    }

    fn new([old, new]: [&Sheet; 2], [rows, columns]: &Shifts, sort: Option<Sort>) -> Self {
        let (rows, columns) =
            (LineChanges::of(rows, [old.height, new.height]), LineChanges::of(columns, [old.width, new.width]));
        Self { rows, columns, sort, skipped: Default::default(), offsets: [0; 2] }
    }
}

/// The sheet with results in place of its formulas, which is how the script saw it.
fn results_of(old: &Sheet) -> Option<Sheet> {
    let (mut results, mut budget) = (Sheet::default(), CellBudget::default());
    for cell in old.cells().filter(|cell| cell.value.kind != CellType::Error) {
        results.push(Cell { formula: "", ..cell }, &mut budget).ok()?;
    }
    (results.height, results.width) = (old.height, old.width);
    Some(results)
}

/// A table without a proper header can mislead the alignment. If more of its values are found with the rows, or the
/// columns, left in place, then those stayed in place.
fn aligned_or_in_place([old, new]: [&Sheet; 2], [rows, columns]: Shifts, has_index: bool) -> Shifts {
    let in_place = [Mapping::identity(), Mapping::new(vec![Run::endless(0, has_index.into())])];
    let score = |[rows, columns]: &Shifts| {
        let sample = old.rows().step_by(old.rows().len() / SAMPLED_ROWS + 1);
        let pairs = sample.filter_map(|row| Some((row, new.row(rows.destination(row.number)?))));
        let is_found = |cell: &Cell, row: Row| {
            columns
                .destination(cell.at.column)
                .is_some_and(|column| row.cell(column).value.loose_hash() == cell.value.loose_hash())
        };
        let found = pairs.map(|(own, row)| {
            own.cells().filter(|cell| !pandas::is_missing(cell.value) && is_found(cell, row)).count()
        });
        // Equal columns can be paired in any order.
        (found.sum::<usize>(), !columns.is_reordered())
    };
    // In a small table, an edited row can look like its neighbour by chance. A tie then means that no row moved.
    let is_small = old.height == new.height && old.rows().len() < SAMPLED_ROWS;
    let has_stayed =
        is_small && score(&[Mapping::identity(), columns.clone()]) >= score(&[rows.clone(), columns.clone()]);
    let rows = if has_stayed { Mapping::identity() } else { rows };
    if columns == in_place[1] {
        return [rows, columns];
    }
    let candidates = [in_place.clone(), [rows.clone(), in_place[1].clone()], [rows, columns]];
    candidates.into_iter().max_by_key(score).unwrap_or(in_place)
}

/// The titles above the header, and at the bottom a total with what follows it, or rows that show nothing.
fn skipped_rows(old: &Sheet, rows: &LineChanges, is_skipped_line: impl Fn(u32) -> bool) -> HashSet<u32> {
    let removed = &rows.removed;
    let header = old.header().map_or(0, |header| header.number);
    let titles = removed.get(..header as usize).filter(|titles| titles.last().is_some_and(|last| last + 1 == header));
    let trailing = removed.iter().rev().zip((0..old.height).rev()).take_while(|(removed, row)| *removed == row).count();
    let trailing = &removed[removed.len() - trailing..];
    let shows_nothing = |row: Row| row.cells().all(|cell| pandas::is_missing(cell.value));
    let shown = trailing.iter().rposition(|row| !shows_nothing(old.row(*row))).map_or(0, |last| last + 1);
    // pandas keeps the empty rows at the end of a CSV file.
    let shown = if old.name.is_empty() { trailing.len() } else { shown };
    let mut start = trailing.iter().position(|row| old.row(*row).is_labelled_total()).unwrap_or(shown).min(shown);
    while (1..trailing.len()).contains(&start) && old.row(trailing[start - 1]).cells().len() == 0 {
        start -= 1;
    }
    // If rows with only delimiters were removed too, the script removed empty rows on purpose.
    let empty = Vec::from_iter(removed.iter().filter(|row| **row > header && old.row(**row).cells().len() == 0));
    let blank_lines = if empty.iter().all(|row| is_skipped_line(**row)) { empty } else { Vec::new() };
    titles.unwrap_or_default().iter().chain(&trailing[start..]).chain(blank_lines).copied().collect()
}

/// The columns that show nothing.
fn skipped_columns(old: &Sheet, used: &[u32], columns: &LineChanges) -> HashSet<u32> {
    let mut skipped = HashSet::from_iter(columns.removed.iter().copied());
    if !skipped.is_empty() {
        let header = old.header().map_or(0, |header| header.number);
        for cell in old.cells().filter(|cell| cell.at.row >= header && !pandas::is_missing(cell.value)) {
            skipped.remove(&cell.at.column);
        }
        // An empty column between others is one that pandas reads, and that the script dropped.
        let mut read = used.iter().filter(|column| !skipped.contains(column)).copied();
        let first = read.next().unwrap_or_default();
        let table = first..=read.next_back().unwrap_or(first);
        skipped.retain(|column| !table.contains(column) || used.binary_search(column).is_ok());
    }
    skipped
}
