//! Compares the cells of two aligned sheets.

use std::collections::BTreeMap;

use super::{
    edit::{self, Edit},
    warnings::CellWarnings,
};
use crate::{
    align::Alignment,
    formula::FormulaRefs,
    model::{Address, Cell, FileFormat, Style, WarningKind, Workbook},
    render::cell_text,
};

/// Where one cell is in the old sheet and in the new one.
#[derive(Clone, Copy)]
pub struct AddressPair {
    pub old: Address,
    pub new: Address,
}

/// What the comparison of two sheets' cells found.
#[derive(Default)]
pub struct CellFindings {
    /// The edited cells, by their new column and the kind of edit.
    pub edits: BTreeMap<(u32, Edit), Vec<AddressPair>>,
    pub warnings: CellWarnings,
    /// How many formulas had a cached result and now have none.
    pub lost_results: u64,
}

/// Two aligned sheets, with the context that is needed to compare their cells.
pub struct SheetPair<'a> {
    /// The old workbook and the new one.
    pub workbooks: [&'a Workbook; 2],
    pub alignment: &'a Alignment<'a>,
    pub formula_refs: &'a FormulaRefs<'a>,
    /// The old sheet's index in its workbook.
    pub old_sheet_index: usize,
}

impl<'a> SheetPair<'a> {
    /// Compares every cell that lies in a paired row and a paired column.
    pub fn compare_cells(&self) -> CellFindings {
        let Alignment { old, new, rows, columns, .. } = self.alignment;
        let mut new_column_of = vec![None; old.width as usize];
        let mut old_column_of = vec![None; new.width as usize];
        for &(old_column, new_column) in &columns.pairs {
            new_column_of[old_column as usize] = Some(new_column);
            old_column_of[new_column as usize] = Some(old_column);
        }
        let mut findings = CellFindings::default();
        // The cells of the current new row that have not been compared yet, by column.
        let mut pending = vec![None; new.width as usize];
        let (mut old_rows, mut new_rows) = (old.cursor(), new.cursor());
        for &(old_number, new_number) in &rows.pairs {
            let (old_row, new_row) = (old_rows(old_number), new_rows(new_number));
            let mut pending_count = new_row.cells().len();
            for cell in new_row.cells() {
                pending[cell.at.column as usize] = Some(cell);
            }
            for before in old_row.cells() {
                let Some(column) = new_column_of[before.at.column as usize] else { continue };
                let after = pending[column as usize].take();
                pending_count -= usize::from(after.is_some());
                self.compare(
                    &before,
                    &after.unwrap_or(Cell::empty(Address { column, row: new_number })),
                    &mut findings,
                );
            }
            if pending_count == 0 {
                continue;
            }
            // The remaining cells were empty before, or are in added columns.
            for after in new_row.cells() {
                let was_pending = pending[after.at.column as usize].take().is_some();
                if was_pending && let Some(column) = old_column_of[after.at.column as usize] {
                    self.compare(&Cell::empty(Address { column, row: old_number }), &after, &mut findings);
                }
            }
        }
        findings
    }

    pub fn cells_at(&self, AddressPair { old, new }: AddressPair) -> [Cell<'a>; 2] {
        [self.alignment.old.row(old.row).cell(old.column), self.alignment.new.row(new.row).cell(new.column)]
    }

    /// The styles of an old and a new cell. `None` for an empty cell, or if styles are not read from that file format.
    pub fn styles(&self, cells: [&Cell; 2]) -> [Option<&'a Style>; 2] {
        [0, 1].map(|side| {
            let styles = &self.workbooks[side].styles;
            styles.get(usize::from(cells[side].style)).or(styles.first()).filter(|_| !cells[side].is_empty())
        })
    }

    #[inline]
    fn compare(&self, old: &Cell, new: &Cell, findings: &mut CellFindings) {
        let edit = if old.formula.is_empty() && new.formula.is_empty() {
            edit::classify_values(old.value, new.value)
        } else {
            self.compare_formulas(old, new, findings)
        };
        if let Some(edit) = edit {
            findings.record(edit, old, new);
        }
        if let [Some(before), after] = self.styles([old, new]) {
            if let Some(aspects) = after.and_then(|after| before.differences(after)) {
                findings.record(Edit::Format(aspects), old, new);
            }
            // CSV has no number formats, so a padding format is certainly gone there.
            let is_new_format_known = after.is_some() || self.workbooks[1].format == FileFormat::Csv;
            let new_format = after.map_or("General", Style::number_format);
            if is_new_format_known && edit::loses_padding(old, before.number_format(), new, new_format) {
                let width = before.number_format().len();
                let example = || format!("{} was shown as {:0>width$}", new.at, old.value.text);
                findings.warnings.add(WarningKind::LeadingZerosLost, new.at, example);
            }
        }
    }

    fn compare_formulas(&self, old: &Cell, new: &Cell, findings: &mut CellFindings) -> Option<Edit> {
        if old.formula.is_empty() || new.formula.is_empty() {
            return Some(if new.formula.is_empty() { Edit::FormulaReplaced } else { Edit::FormulaAdded });
        }
        let is_same_text = old.formula == new.formula;
        if !is_same_text && !self.formula_refs.is_adjusted(old.formula, new.formula, self.old_sheet_index) {
            return Some(Edit::Formula);
        }
        if is_same_text && let Some(reason) = self.formula_refs.why_stale(old.formula, Some(self.old_sheet_index)) {
            let origin = if old.at == new.at { String::new() } else { format!(", which was {},", old.at) };
            let example = || format!("{}{origin} is {}, but {reason}", new.at, cell_text(&(*new).into()));
            findings.warnings.add(WarningKind::StaleFormula, new.at, example);
        }
        let had_result = !old.value.text.is_empty();
        let has_result = !new.value.text.is_empty() || new.has_empty_result();
        findings.lost_results += u64::from(had_result && !has_result);
        if had_result && has_result && edit::classify_values(old.value, new.value).is_some() {
            Some(Edit::Result)
        } else {
            (!is_same_text).then_some(Edit::FormulaAdjusted)
        }
    }
}

impl CellFindings {
    /// Records an edit, and any warnings that it calls for.
    fn record(&mut self, edit: Edit, old: &Cell, new: &Cell) {
        self.edits.entry((new.at.column, edit)).or_default().push(AddressPair { old: old.at, new: new.at });
        let warning = match edit {
            Edit::FormulaReplaced => Some(WarningKind::FormulaReplaced),
            Edit::LeadingZerosLost => Some(WarningKind::LeadingZerosLost),
            Edit::PrecisionLost => Some(WarningKind::PrecisionLost),
            _ => None,
        };
        let is_retyped = matches!(edit, Edit::Type(..) | Edit::LeadingZerosLost | Edit::PrecisionLost)
            && edit::type_change(old.value, new.value).is_some();
        for warning in warning.into_iter().chain(is_retyped.then_some(WarningKind::TypeChanged)) {
            let example = || format!("{}: {} → {}", new.at, cell_text(&(*old).into()), cell_text(&(*new).into()));
            self.warnings.add(warning, new.at, example);
        }
    }
}
