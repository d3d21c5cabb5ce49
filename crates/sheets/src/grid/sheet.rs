//! One sheet of a grid: its cells, and where its changes and the matches of a search are.

use std::collections::HashMap;

use anvil_protocol::FormulaResult;

use super::{
    GridFiles,
    axis::{GridAxis, Line},
    cell::CellPair,
};
use crate::{
    align::Alignment,
    compare::Edit,
    model::{Address, Cell, Change, FileFormat, Row, Sheet},
};

/// A longer run of added, removed or moved rows is a block, or is empty. Its first rows stand for it among the changes.
const MAX_RUN: usize = 1000;
/// Columns are as wide as their edits, and as their cells in this many rows at each end of the sheet.
const MEASURED_ROWS: usize = 500;
const MIN_WIDTH: usize = 6;
/// A heading has the column's letters before the header's text.
const LETTERS_WIDTH: usize = 3;

/// A row and a column of the grid.
pub type GridIndex = (u32, u32);

pub struct SheetGrid<'a> {
    files: &'a GridFiles,
    pub old: Option<&'a Sheet>,
    pub new: Option<&'a Sheet>,
    pub change: Change,
    pub rows: GridAxis,
    pub columns: GridAxis,
    /// In order. A cell can have two: one of its content, and one of its format.
    edits: Vec<(GridIndex, Edit)>,
    results: HashMap<GridIndex, &'a FormulaResult>,
    /// Where "next change" stops, in order.
    pub changes: Vec<GridIndex>,
    /// The rows that the filter keeps, in order.
    pub changed_rows: Vec<u32>,
}

impl<'a> SheetGrid<'a> {
    pub fn unpaired(files: &'a GridFiles, sheet: &'a Sheet, change: Change) -> Self {
        let is_changed = change != Change::Same;
        Self {
            files,
            old: (change == Change::Removed).then_some(sheet),
            new: (change != Change::Removed).then_some(sheet),
            change,
            rows: GridAxis::unpaired(sheet.height, change),
            columns: GridAxis::unpaired(sheet.width, change),
            edits: Vec::new(),
            results: HashMap::new(),
            changes: Vec::from_iter(is_changed.then_some((0, 0))),
            changed_rows: sheet.rows().filter(|_| is_changed).map(|row| row.number).collect(),
        }
    }

    pub fn paired(
        files: &'a GridFiles,
        Alignment { old, new, rows, columns, .. }: Alignment<'a>,
        edits: Vec<(Address, Edit)>,
        results: &'a [FormulaResult],
    ) -> Self {
        let (rows, columns) = (GridAxis::paired(rows, new.height), GridAxis::paired(columns, new.width));
        let index = |at: Address| (rows.index_of_new(at.row), columns.index_of_new(at.column));
        let mut edits = Vec::from_iter(edits.into_iter().map(|(at, edit)| (index(at), edit)));
        edits.sort_unstable();
        let results: HashMap<_, _> =
            results.iter().filter_map(|result| Some((index(Address::parse(&result.cell)?), result))).collect();

        // Removing one row adjusts every formula below it, which would bury the real changes.
        let edited = edits.iter().filter(|(_, edit)| *edit != Edit::FormulaAdjusted).map(|(at, _)| *at);
        let is_in_kept_row = |at: &GridIndex| rows.line(at.0).change != Change::Added;
        let mut changes = Vec::from_iter(edited.chain(results.keys().copied().filter(is_in_kept_row)));
        changes.extend(rows.changed(MAX_RUN).map(|row| (row, 0)));
        let mut changed_rows = Vec::from_iter(changes.iter().map(|(row, _)| *row));
        let header = new.header().map_or(0, |header| rows.index_of_new(header.number));
        changes.extend(columns.changed(MAX_RUN).map(|column| (header, column)));
        changed_rows.extend(columns.changed(1).next().map(|_| header));
        changes.sort_unstable();
        changes.dedup();

        let change = if changes.is_empty() && edits.is_empty() { Change::Same } else { Change::Changed };
        let (old, new) = (Some(old), Some(new));
        let mut sheet =
            Self { files, old, new, change, rows, columns, edits, results, changes, changed_rows: Vec::new() };
        if sheet.columns.changed(1).next().is_some() {
            let is_whole = |column| matches!(sheet.columns.line(column).change, Change::Added | Change::Removed);
            changed_rows.extend(sheet.cells().map(|(at, _)| at).filter(|at| is_whole(at.1)).map(|at| at.0));
        }
        changed_rows.sort_unstable();
        changed_rows.dedup();
        changed_rows.retain(|row| *row < sheet.rows.length);
        sheet.changed_rows = changed_rows;
        sheet
    }

    /// The new sheet, or the old one if it was removed.
    pub fn shown(&self) -> Option<&'a Sheet> {
        self.new.or(self.old)
    }

    /// The header rows of the old and the new sheet. A text file has none.
    pub fn headers(&self) -> [Option<Row<'a>>; 2] {
        [self.old, self.new].map(|sheet| sheet.filter(|_| self.files.new.format != FileFormat::Text)?.header())
    }

    pub fn cell(&self, at @ (row, column): GridIndex) -> CellPair<'_> {
        let (row, column) = (self.rows.line(row), self.columns.line(column));
        let of = |sheet: Option<&'a Sheet>, side: fn(Line) -> Option<u32>| {
            Some(sheet?.cell(Address { row: side(row)?, column: side(column)? }))
        };
        let first = self.edits.partition_point(|(edited, _)| *edited < at);
        let count = self.edits[first..].iter().take_while(|(edited, _)| *edited == at).count();
        let whole =
            [Change::Removed, Change::Added].into_iter().find(|each| [row.change, column.change].contains(each));
        CellPair {
            files: self.files,
            old: of(self.old, |line| line.old),
            new: of(self.new, |line| line.new),
            whole,
            edits: &self.edits[first..first + count],
            result: self.results.get(&at).copied(),
        }
    }

    /// The non-empty cells of both sheets, in no order.
    fn cells(&self) -> impl Iterator<Item = (GridIndex, Cell<'a>)> {
        let old = self.old.into_iter().flat_map(Sheet::cells).filter_map(|cell| {
            Some(((self.rows.index_of_old(cell.at.row)?, self.columns.index_of_old(cell.at.column)?), cell))
        });
        let new = self.new.into_iter().flat_map(Sheet::cells);
        old.chain(
            new.map(|cell| ((self.rows.index_of_new(cell.at.row), self.columns.index_of_new(cell.at.column)), cell)),
        )
    }

    /// The cells whose old or new value, formula or result contains `lowercase` in any letter case, in order.
    pub fn search(&self, lowercase: &str) -> Vec<GridIndex> {
        let mut buffer = String::new();
        let mut has = |text: &str| {
            buffer.clear();
            if text.is_ascii() {
                buffer.push_str(text);
                buffer.make_ascii_lowercase();
            } else {
                buffer.push_str(&text.to_lowercase());
            }
            buffer.contains(lowercase)
        };
        let is_match = |(_, cell): &(GridIndex, Cell)| {
            has(cell.value.text) || (!cell.formula.is_empty() && has(&format!("={}", cell.formula)))
        };
        let mut found = Vec::from_iter(self.cells().filter(is_match).map(|(at, _)| at));
        found.extend(self.results.iter().filter(|(_, result)| has(&result.new)).map(|(at, _)| *at));
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The width that each column needs, in characters of a fixed-width font.
    pub fn widths(&self) -> Vec<usize> {
        let mut widths = vec![MIN_WIDTH; self.columns.length as usize];
        let ends = |sheet: Option<&'a Sheet>| {
            let rows = sheet.into_iter().flat_map(|sheet| {
                let last = sheet.rows().len().saturating_sub(MEASURED_ROWS).max(MEASURED_ROWS);
                sheet.rows().take(MEASURED_ROWS).chain(sheet.rows().skip(last))
            });
            rows.flat_map(Row::cells).map(|cell| cell.at)
        };
        let old =
            ends(self.old).filter_map(|at| self.rows.index_of_old(at.row).zip(self.columns.index_of_old(at.column)));
        let new = ends(self.new).map(|at| (self.rows.index_of_new(at.row), self.columns.index_of_new(at.column)));
        // Measuring millions of edits would be slow, so further down only a column's longest cells are measured.
        let mut most_bytes = vec![0; widths.len()];
        for at in old.chain(new).chain(self.changes.iter().copied()) {
            let (cell, column) = (self.cell(at), at.1 as usize);
            let is_near_top = (at.0 as usize) < MEASURED_ROWS;
            if most_bytes.get(column).is_some_and(|most| is_near_top || cell.bytes() > *most) {
                most_bytes[column] = cell.bytes().max(most_bytes[column]);
                widths[column] = cell.shown().width().max(widths[column]);
            }
        }
        let [old_header, new_header] = self.headers();
        if let Some(header) = if self.new.is_some() { new_header } else { old_header } {
            let row = if self.new.is_some() { self.rows.index_of_new(header.number) } else { header.number };
            for (column, width) in (0..).zip(&mut widths) {
                *width = (self.cell((row, column)).shown().width() + LETTERS_WIDTH).max(*width);
            }
        }
        widths
    }
}
