//! Finds the rows and columns that a script inserted, removed or reordered on one sheet.
//!
//! The alignment of the diff is where this starts. But a script can also shift values by writing them elsewhere, which
//! moves no reference in Excel. And pandas leaves out lines that were never part of its table.

use std::collections::HashSet;

use super::{lines::LineChanges, pandas};
use crate::{
    align::{Alignment, Mapping, Sort},
    formula::{Moves, SheetMove},
    model::{Address, Area, Cell, Row, Sheet, Workbook},
};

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
    pub fn of_resaved(workbooks: [&Workbook; 2], sheets: [&Sheet; 2]) -> Self {
        let mut layout = Self::aligned(sheets);
        layout.rows.pair_overwritten(|_, _| true);
        layout.columns.pair_overwritten(|_, _| true);
        let aligned = [layout.rows.to_mapping(), layout.columns.to_mapping()];
        let has_formulas = workbooks[0].sheets.iter().any(|sheet| sheet.has_formulas);
        if aligned.iter().all(Mapping::is_identity) || !has_formulas {
            return layout;
        }
        // Of equally good candidates the last one wins, which moves both axes.
        let candidates = [[false, false], [false, true], [true, false], [true, true]].into_iter();
        let possible = candidates.filter(|moves| (0..2).all(|axis| moves[axis] || !aligned[axis].is_identity()));
        let best = possible.max_by_key(|moves| {
            let [rows, columns] =
                [0, 1].map(|axis| if moves[axis] { aligned[axis].clone() } else { Mapping::identity() });
            let name = sheets[0].name.clone();
            evidence(
                workbooks,
                sheets,
                SheetMove { new_name: Some(sheets[1].name.clone()), old_name: name, rows, columns },
                &aligned,
            )
        });
        let [old, new] = sheets.map(extent);
        for (axis, changes) in [&mut layout.rows, &mut layout.columns].into_iter().enumerate() {
            if best.is_some_and(|moves| !moves[axis]) {
                *changes = LineChanges::of(&Mapping::identity(), [old[axis], new[axis]]);
            }
        }
        layout
    }

    /// For a sheet that the script built anew, and for CSV. `is_skipped_line` tells the blank lines that pandas skips.
    pub fn of_rebuilt(sheets @ [old, new]: [&Sheet; 2], is_skipped_line: impl Fn(u32) -> bool) -> Self {
        let mut layout = Self::aligned(sheets);
        let first_row = new.rows().next().map_or(0, |row| row.number);
        let used = sheets.map(Sheet::used_columns);
        if old.cell_count() > 0 {
            layout.offsets = [first_row, used[1].first().copied().unwrap_or_default()];
        }
        layout.skipped =
            [skipped_rows(old, &layout.rows, is_skipped_line), skipped_columns(old, &used[0], &layout.columns)];
        for (axis, changes) in [&mut layout.rows, &mut layout.columns].into_iter().enumerate() {
            changes.pair_overwritten(|old, new| !layout.skipped[axis].contains(&old) && new >= layout.offsets[axis]);
        }
        layout
    }

    fn aligned([old, new]: [&Sheet; 2]) -> Self {
        let Alignment { rows, columns, sort, .. } = Alignment::new(old, new);
        Self {
            rows: LineChanges::of(&rows.mapping, [old.height, new.height]),
            columns: LineChanges::of(&columns.mapping, [old.width, new.width]),
            sort,
            skipped: Default::default(),
            offsets: [0; 2],
        }
    }
}

/// How well some moves explain the edited sheet. Inserting and removing lines moves formulas and formats, and changes
/// the sheet's stated size. Writing values elsewhere does none of that.
fn evidence(
    workbooks: [&Workbook; 2],
    [old, new]: [&Sheet; 2],
    sheet: SheetMove,
    aligned: &[Mapping; 2],
) -> [usize; 3] {
    let moves = Moves::new(vec![sheet]);
    let sheet = &moves.sheets[0];
    let is_same_formula = |cell: &Cell| {
        let after = sheet.destination(cell.at).map(|at| new.cell(at).formula);
        after.is_some_and(|after| {
            after == cell.formula || after == moves.cell_formula(cell.formula, 0, cell.at.row, || true)
        })
    };
    let formulas = old.cells().filter(|cell| !cell.formula.is_empty()).filter(is_same_formula).count();
    // A sort moves no reference, so there only formulas count against it.
    if aligned.iter().all(|mapping| mapping.removed().chain(mapping.inserted()).next().is_none()) {
        return [formulas, 0, 0];
    }
    let styles =
        old.cells().map(|cell| (cell.at, cell.style)).chain(old.blanks.iter().map(|(at, style)| (*at, *style)));
    let formats = styles.filter(|(_, style)| *style != 0).filter(|&(at, style)| {
        let after = sheet.destination(at).and_then(|at| workbooks[1].style(new.style(at)));
        workbooks[0].style(style).zip(after).is_some_and(|(before, after)| before.aspects == after.aspects)
    });
    let moved_end = old.stated_end.and_then(|last| sheet.area(Area { first: Address { column: 0, row: 0 }, last }));
    let ends = moved_end.map(|area| area.last).zip(new.stated_end);
    let size = ends
        .map_or(0, |(moved, after)| usize::from(moved.row == after.row) + usize::from(moved.column == after.column));
    [formulas, formats.count(), size]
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
        let first = used.iter().find(|column| !skipped.contains(column)).copied().unwrap_or_default();
        skipped.retain(|column| *column < first || used.binary_search(column).is_ok());
    }
    skipped
}
