//! Finds the formulas whose result an edit may change, from their text alone.

use std::time::Instant;

use super::{
    Reason,
    formulas::{CellMaps, Formula, Formulas, first_within},
};
use crate::{
    align::Alignment,
    model::{Address, PartKind, Workbook},
};

/// What happened to a sheet that both workbooks have.
pub struct SheetEdits<'a> {
    pub old_index: usize,
    pub alignment: &'a Alignment<'a>,
    /// The cells with a new value or formula, by their new address.
    pub cells: Vec<Address>,
}

/// The formulas of the new workbook, each after its precedents.
pub struct Reach<'a> {
    formulas: &'a Formulas<'a>,
    order: Vec<usize>,
    deadline: Instant,
}

impl<'a> Reach<'a> {
    pub fn new(formulas: &'a Formulas, deadline: Instant) -> Self {
        let order = formulas.in_order(&Vec::from_iter(0..formulas.list.len()), |_| true, deadline);
        Self { formulas, order, deadline }
    }

    /// For each formula, whether the edit may change its result. `edits` are indexed by new sheet, and `is_new` tells
    /// whether the edit wrote a formula or changed the size of its ranges.
    pub fn of_edit(
        &self,
        [old, new]: [&Workbook; 2],
        edits: &[Option<SheetEdits>],
        is_new: impl Fn(usize) -> bool,
    ) -> Vec<bool> {
        let cells =
            |edits: &Option<SheetEdits>| edits.iter().flat_map(|edits| &edits.cells).map(|at| (*at, ())).collect();
        let changed: CellMaps<()> = edits.iter().map(cells).collect();
        // From this row and from this column on, a sheet's cells may have moved, gone or come.
        let first_shift = |edits: &Option<SheetEdits>| {
            edits.as_ref().map_or(Address { column: 0, row: 0 }, |edits| edits.alignment.first_shift())
        };
        let shifts: Vec<_> = edits.iter().map(first_shift).collect();
        let is_shifted = |sheet: usize, at: Address| at.row >= shifts[sheet].row || at.column >= shifts[sheet].column;
        let are_definitions_changed = definitions(old) != definitions(new);
        let is_anything_changed = are_definitions_changed
            || old.sheets.iter().map(|sheet| &sheet.name).ne(new.sheets.iter().map(|sheet| &sheet.name))
            || changed.iter().any(|cells| !cells.is_empty())
            || shifts.iter().any(|shift| shift.row.min(shift.column) < u32::MAX);
        self.with_dependents(changed, |index, Formula { sheet, area, precedents, .. }| {
            is_new(index)
                || is_shifted(*sheet, area.last)
                || (precedents.reads_anywhere && is_anything_changed)
                || (precedents.uses_definitions && are_definitions_changed)
                || precedents.areas.iter().any(|(sheet, area)| is_shifted(*sheet, area.last))
        })
    }

    /// For each formula, whether its result may change each time that the file is opened.
    pub fn of_volatile_functions(&self) -> Vec<bool> {
        let no_cells = vec![Default::default(); self.formulas.by_cell.len()];
        self.with_dependents(no_cells, |_, formula| formula.precedents.obstacle == Some(Reason::Volatile))
    }

    /// Marks the formulas for which `is_source` holds, and all that depend on those or on the `changed` cells.
    fn with_dependents(&self, mut changed: CellMaps<()>, is_source: impl Fn(usize, &Formula) -> bool) -> Vec<bool> {
        let mut is_marked = vec![false; self.formulas.list.len()];
        let mut unmarked = self.order.clone();
        // A later pass marks more only if the order had to cut a cycle.
        loop {
            let count = unmarked.len();
            unmarked.retain(|&index| {
                let formula = &self.formulas.list[index];
                is_marked[index] = is_source(index, formula)
                    || Instant::now() > self.deadline
                    || formula
                        .precedents
                        .areas
                        .iter()
                        .any(|&(sheet, area)| first_within(&changed[sheet], area).is_some());
                if is_marked[index] {
                    changed[formula.sheet].extend(formula.area.addresses().map(|at| (at, ())));
                }
                !is_marked[index]
            });
            if unmarked.len() == count {
                return is_marked;
            }
        }
    }
}

/// All that a formula's result can depend on, besides cells.
fn definitions(workbook: &Workbook) -> Vec<(Option<usize>, &str, &str, &str)> {
    let parts =
        [PartKind::Name, PartKind::Table, PartKind::HiddenRow].into_iter().flat_map(|kind| workbook.parts.of(kind));
    let mut all: Vec<_> = parts.map(|part| (part.sheet, &*part.label, &*part.anchor, &*part.content.text)).collect();
    all.sort_unstable();
    all
}
