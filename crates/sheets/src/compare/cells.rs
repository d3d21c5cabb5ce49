//! Compares the cells of two aligned sheets.

use std::collections::BTreeMap;

use crate::{
    address::Address,
    align::Alignment,
    book::{Book, Cell},
    edit::{self, Edit},
    render::cell_text,
    style::Style,
    targets::Targets,
    warnings::{Tally, Warning},
};

/// The old address and the new one.
pub type Places = (Address, Address);

#[derive(Default)]
pub struct Findings {
    /// By new column.
    pub edits: BTreeMap<(u32, Edit), Vec<Places>>,
    pub tally: Tally,
    pub lost_results: u64,
}

pub struct Comparison<'a> {
    pub books: [&'a Book; 2],
    pub alignment: &'a Alignment<'a>,
    pub targets: &'a Targets<'a>,
    /// The old sheet's index.
    pub home: usize,
}

impl<'a> Comparison<'a> {
    pub fn findings(&self) -> Findings {
        let Alignment { old, new, rows, columns, .. } = self.alignment;
        let (mut new_of, mut old_of) = (vec![None; old.width as usize], vec![None; new.width as usize]);
        for &(ours, theirs) in &columns.pairs {
            (new_of[ours as usize], old_of[theirs as usize]) = (Some(theirs), Some(ours));
        }
        let (mut findings, mut unmet) = (Findings::default(), vec![None; new.width as usize]);
        let (mut old_rows, mut new_rows) = (old.cursor(), new.cursor());
        for &(ours, theirs) in &rows.pairs {
            let (old_row, new_row) = (old_rows(ours), new_rows(theirs));
            let mut met = 0;
            new_row.cells().for_each(|cell| unmet[cell.at.column as usize] = Some(cell));
            for before in old_row.cells() {
                let Some(column) = new_of[before.at.column as usize] else { continue };
                let after = unmet[column as usize].take().inspect(|_| met += 1);
                self.compare(&before, &after.unwrap_or(Cell::empty(Address { column, row: theirs })), &mut findings);
            }
            for after in new_row.cells().take(if met < new_row.cells().len() { usize::MAX } else { 0 }) {
                if let Some(column) = unmet[after.at.column as usize].take().and(old_of[after.at.column as usize]) {
                    self.compare(&Cell::empty(Address { column, row: ours }), &after, &mut findings);
                }
            }
        }
        findings
    }

    pub fn cells_at(&self, (old, new): Places) -> [Cell<'a>; 2] {
        [self.alignment.old.row(old.row).cell(old.column), self.alignment.new.row(new.row).cell(new.column)]
    }

    /// `None` for an empty cell, and for a format whose styles are not read.
    pub fn styles(&self, cells: [&Cell; 2]) -> [Option<&'a Style>; 2] {
        [0, 1].map(|side| {
            let styles = &self.books[side].styles;
            styles.get(usize::from(cells[side].style)).or(styles.first()).filter(|_| !cells[side].is_empty())
        })
    }

    #[inline]
    fn compare(&self, old: &Cell, new: &Cell, findings: &mut Findings) {
        let edit = if old.formula.is_empty() && new.formula.is_empty() {
            edit::of_values(old.value, new.value)
        } else {
            self.compare_formulas(old, new, findings)
        };
        if let Some(edit) = edit {
            findings.note(edit, old, new);
        }
        if let [Some(before), after] = self.styles([old, new]) {
            let aspects = after.map_or(0, |after| before.differences(after));
            if aspects != 0 {
                findings.note(Edit::Format(aspects), old, new);
            }
            let is_known = after.is_some() || self.books[1].format == super::read::Format::Csv;
            let new_format = after.map_or("General", Style::number_format);
            if is_known && edit::loses_padding(old, before.number_format(), new, new_format) {
                let width = before.number_format().len();
                let example = || format!("{} was shown as {:0>width$}", new.at, old.value.text);
                findings.tally.note(Warning::LeadingZerosLost, new.at, example);
            }
        }
    }

    fn compare_formulas(&self, old: &Cell, new: &Cell, findings: &mut Findings) -> Option<Edit> {
        if old.formula.is_empty() || new.formula.is_empty() {
            return Some(if new.formula.is_empty() { Edit::FormulaReplaced } else { Edit::FormulaAdded });
        }
        let is_same_text = old.formula == new.formula;
        if !is_same_text && !self.targets.follows(old.formula, new.formula, self.home) {
            return Some(Edit::Formula);
        }
        if is_same_text && let Some(fate) = self.targets.why_stale(old.formula, Some(self.home)) {
            let origin = if old.at == new.at { String::new() } else { format!(", which was {},", old.at) };
            let example = || format!("{}{origin} is {}, but {fate}", new.at, cell_text(&(*new).into()));
            findings.tally.note(Warning::StaleFormula, new.at, example);
        }
        let has_result = [old, new].map(|cell| !cell.value.text.is_empty());
        findings.lost_results += u64::from(has_result == [true, false] && !new.has_empty_result());
        let are_results_known = has_result[0] && (has_result[1] || new.has_empty_result());
        if are_results_known && edit::of_values(old.value, new.value).is_some() {
            Some(Edit::Result)
        } else {
            (!is_same_text).then_some(Edit::FormulaAdjusted)
        }
    }
}

impl Findings {
    fn note(&mut self, edit: Edit, old: &Cell, new: &Cell) {
        self.edits.entry((new.at.column, edit)).or_default().push((old.at, new.at));
        let warning = match edit {
            Edit::FormulaReplaced => Some(Warning::FormulaReplaced),
            Edit::LeadingZerosLost => Some(Warning::LeadingZerosLost),
            Edit::PrecisionLost => Some(Warning::PrecisionLost),
            _ => None,
        };
        let is_retyped = matches!(edit, Edit::Type(..) | Edit::LeadingZerosLost | Edit::PrecisionLost)
            && edit::type_change(old.value, new.value).is_some();
        for warning in warning.into_iter().chain(is_retyped.then_some(Warning::TypeChanged)) {
            let example = || format!("{}: {} → {}", new.at, cell_text(&(*old).into()), cell_text(&(*new).into()));
            self.tally.note(warning, new.at, example);
        }
    }
}
