//! Compares the cells of two aligned sheets.

use std::collections::BTreeMap;

use super::{
    dates::DateColumns,
    edit::{self, Edit},
    pair::{AddressPair, SheetPair},
    rounding::join_rounded_cells,
};
use crate::{
    align::Alignment,
    model::{Address, Cell, FileFormat, Style, StyleAspects},
};

/// What the comparison of two sheets' cells found.
pub struct CellFindings<'a> {
    pub sheets: SheetPair<'a>,
    /// The edited cells, by their new column and the kind of edit.
    pub edits: BTreeMap<(u32, Edit), Vec<AddressPair>>,
    /// Formulas with the same text that now point at other data.
    pub stale: Vec<AddressPair>,
    /// Numbers that their format no longer pads with zeros.
    pub unpadded: Vec<AddressPair>,
    /// How many formulas had a cached result and now have none, and the reverse.
    pub lost_results: u64,
    pub gained_results: u64,
    dates: DateColumns,
}

impl<'a> CellFindings<'a> {
    /// Compares every cell that lies in a paired row and a paired column.
    pub fn of(sheets: SheetPair<'a>) -> Self {
        let Alignment { old, new, rows, columns, .. } = sheets.alignment;
        let mut new_column_of = vec![None; old.width as usize];
        // A column that was cleared may lie past the new sheet's last one.
        let width = columns.pairs.iter().map(|(_, new)| new + 1).fold(new.width, u32::max) as usize;
        let mut old_column_of = vec![None; width];
        for &(old_column, new_column) in &columns.pairs {
            new_column_of[old_column as usize] = Some(new_column);
            old_column_of[new_column as usize] = Some(old_column);
        }
        let (edits, stale, unpadded, dates) = Default::default();
        let mut findings = Self { sheets, edits, stale, unpadded, lost_results: 0, gained_results: 0, dates };
        // The cells of the current new row that have not been compared yet, by column.
        let mut pending = vec![None; width];
        let (mut old_rows, mut new_rows) = (old.cursor(), new.cursor());
        // In CSV files that are read alike, rows with the same text need no comparison cell by cell.
        let is_text_enough =
            [sheets.workbooks.old, sheets.workbooks.new].iter().all(|book| book.format == FileFormat::Csv)
                && old.has_decimal_comma == new.has_decimal_comma
                && columns.pairs.iter().all(|(old, new)| old == new);
        for &(old_number, new_number) in &rows.pairs {
            let (old_row, new_row) = (old_rows(old_number), new_rows(new_number));
            if is_text_enough && old_row.has_same_text(new_row) {
                continue;
            }
            let mut pending_count = new_row.cells().len();
            for cell in new_row.cells() {
                pending[cell.at.column as usize] = Some(cell);
            }
            for before in old_row.cells() {
                let Some(column) = new_column_of[before.at.column as usize] else { continue };
                let after = pending[column as usize].take();
                pending_count -= usize::from(after.is_some());
                findings.compare(&before, &after.unwrap_or(Cell::empty(Address { column, row: new_number })));
            }
            if pending_count == 0 {
                continue;
            }
            // The remaining cells were empty before, or are in added columns.
            for after in new_row.cells() {
                let was_pending = pending[after.at.column as usize].take().is_some();
                if was_pending && let Some(column) = old_column_of[after.at.column as usize] {
                    findings.compare(&Cell::empty(Address { column, row: old_number }), &after);
                }
            }
        }
        for &columns @ (_, column) in &columns.pairs {
            for pair in findings.dates.left_unconverted(sheets, columns) {
                findings.edits.entry((column, Edit::DateSwapped)).or_default().push(pair);
            }
            join_rounded_cells(&mut findings, column);
        }
        findings
    }

    /// The new addresses of the cells with a new value, type or formula.
    pub fn edited_cells(&self) -> impl Iterator<Item = Address> {
        let edits = self.edits.iter().filter(|((_, edit), _)| edit.changes_content() && *edit != Edit::Result);
        edits.flat_map(|(_, pairs)| pairs).map(|pair| pair.new)
    }

    #[inline]
    fn compare(&mut self, old: &Cell, new: &Cell) {
        let pair = AddressPair { old: old.at, new: new.at };
        let edit = if old.formula.is_empty() && new.formula.is_empty() {
            edit::classify_values(old.value, new.value).and_then(|edit| self.dates.refine(edit, self.sheets, old, new))
        } else {
            self.compare_formulas(old, new)
        };
        if let Some(edit) = edit {
            self.edits.entry((new.at.column, edit)).or_default().push(pair);
        }
        let [Some(before), after] = self.sheets.styles([old, new]) else { return };
        // Text cannot become a date without a new number format, so that is no second change.
        let is_implied =
            |aspects| aspects == StyleAspects::NUMBER_FORMAT && matches!(edit, Some(Edit::SameDate { .. }));
        if let Some(aspects) = after.and_then(|after| before.differences(after)).filter(|aspects| !is_implied(*aspects))
        {
            self.edits.entry((new.at.column, Edit::Format(aspects))).or_default().push(pair);
        }
        // CSV has no number formats, so a padding format is certainly gone there.
        let is_new_format_known = after.is_some() || self.sheets.workbooks.new.format == FileFormat::Csv;
        let new_format = after.map_or("General", Style::number_format);
        if is_new_format_known && edit::loses_padding(old, before.number_format(), new, new_format) {
            self.unpadded.push(pair);
        }
    }

    fn compare_formulas(&mut self, old: &Cell, new: &Cell) -> Option<Edit> {
        let is_written = self.sheets.workbooks.edits.map(|edits| (edits.is_written)(self.sheets.new_index, new.at));
        if old.formula.is_empty() || new.formula.is_empty() {
            // A cell that an array formula fills is empty in the file while that has no result.
            let edit = if new.formula.is_empty() { Edit::FormulaReplaced } else { Edit::FormulaAdded };
            return (is_written != Some(false)).then_some(edit);
        }
        let (formula_refs, home) = (&self.sheets.workbooks.formula_refs, Some(self.sheets.old_index));
        let is_same_text = old.formula == new.formula;
        if !is_same_text && is_written.unwrap_or_else(|| !formula_refs.is_adjusted(old.formula, new.formula, home)) {
            return Some(Edit::Formula);
        }
        if is_same_text && formula_refs.why_stale(old.formula, home).is_some() {
            self.stale.push(AddressPair { old: old.at, new: new.at });
        }
        let (had_result, has_result) = (!old.value.text.is_empty(), new.has_result());
        self.lost_results += u64::from(had_result && !has_result);
        self.gained_results += u64::from(!old.has_result() && !new.value.text.is_empty());
        if is_written.is_none()
            && old.has_result()
            && has_result
            && edit::classify_values(old.value, new.value).is_some()
        {
            Some(Edit::Result)
        } else {
            (!is_same_text).then_some(Edit::FormulaAdjusted)
        }
    }
}
