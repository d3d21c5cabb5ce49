//! Finds the formulas that an edit reaches, and decides which of their results Anvil vouches for.
//!
//! - A formula with a stored result is trusted if the engine reproduces that result from the original's cells.
//! - Any other formula is trusted if the engine has been checked on each of its functions.
//! - A formula that the edit does not reach keeps its stored result, trusted or not.
//! - Whatever reads an untrusted result is untrusted.

use std::{collections::BTreeMap, time::Instant};

use super::{
    Reason,
    engine::{self, Grid, Outcome, Value},
    formulas::{CellMaps, Formula, FormulaKind, Formulas, first_within},
};
use crate::{
    align::Alignment,
    formula::FormulaRefs,
    limits::{CALCULATION_TIMEOUT, MAX_FORMULAS},
    model::{Address, CellType, FileFormat, NumberKind, PartKind, Workbook},
};

/// The relative difference up to which the engine agrees with a stored result, and up to which a result is unchanged.
const AGREEMENT: f64 = 1e-9;
const NOISE: f64 = 1e-13;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Old,
    New,
}

/// What happened to a sheet that both workbooks have.
pub struct SheetEdits<'a> {
    pub old_index: usize,
    pub alignment: &'a Alignment<'a>,
    /// The cells with a new value or formula, by their new address.
    pub cells: Vec<Address>,
}

pub struct ChangedResult {
    /// The index of the sheet, and the address, in the new workbook.
    pub sheet: usize,
    pub at: Address,
    /// Empty if the cell is new, or if its old result is not known.
    pub old: (CellType, String),
    pub new: (CellType, String),
}

pub struct Recalculation<'a> {
    old: Grid<'a>,
    new: Grid<'a>,
    /// Indexed by new sheet. `None` for a sheet that was added.
    edits: Vec<Option<SheetEdits<'a>>>,
    /// For each new formula, the old formula that it still is.
    counterparts: Vec<Option<usize>>,
    /// The new formulas whose result the edit may change.
    reached: Vec<usize>,
}

impl<'a> Recalculation<'a> {
    /// If a workbook has too many formulas, the error is their number.
    pub fn new(
        [old, new]: [&'a Workbook; 2],
        edits: Vec<Option<SheetEdits<'a>>>,
        formula_refs: &FormulaRefs,
    ) -> Result<Self, u64> {
        let count = Formulas::count(old).max(Formulas::count(new));
        if count > MAX_FORMULAS as u64 {
            return Err(count);
        }
        let deadline = Instant::now() + CALCULATION_TIMEOUT;
        let (old, new) = (Grid::new(old, deadline), Grid::new(new, deadline));
        let mut this = Self { old, new, edits, counterparts: Vec::new(), reached: Vec::new() };
        this.counterparts =
            this.new.formulas.list.iter().map(|formula| this.counterpart(formula, formula_refs)).collect();
        let is_reached = this.find_reached(deadline);
        this.reached = (0..is_reached.len()).filter(|&index| is_reached[index]).collect();

        for index in 0..this.old.formulas.list.len() {
            this.old.stored(index).map(|stored| this.old.settle(index, Ok(stored)));
        }
        for index in (0..is_reached.len()).filter(|&index| !is_reached[index]) {
            let stored = this.new.stored(index).or_else(|| this.old.stored(this.counterparts[index]?));
            stored.map(|stored| this.new.settle(index, Ok(stored)));
        }
        let old_roots: Vec<_> = this.reached.iter().filter_map(|&index| this.counterparts[index]).collect();
        for (side, roots) in [(Side::Old, &old_roots), (Side::New, &this.reached)] {
            let grid = this.grid(side);
            for index in grid.formulas.in_order(roots, |index| grid.outcome(index).is_none(), deadline) {
                this.settle(side, index);
            }
        }
        Ok(this)
    }

    pub fn changed_results(&self) -> Vec<ChangedResult> {
        let formulas = self.reached.iter().map(|&index| &self.new.formulas.list[index]);
        let cells = formulas.flat_map(|formula| formula.area.addresses().map(|at| (formula.sheet, at)));
        let changed = cells.filter_map(|(sheet, at)| {
            let new = self.value(Side::New, sheet, at)?;
            let origin = self.origin(sheet, at);
            let old = origin.and_then(|(sheet, at)| self.value(Side::Old, sheet, at));
            if old.as_ref().is_some_and(|old| engine::are_close(old, &new, NOISE)) {
                return None;
            }
            let old = origin.zip(old).map(|((sheet, at), old)| self.describe(Side::Old, sheet, at, &old));
            let new = self.describe(Side::New, sheet, at, &new);
            Some(ChangedResult { sheet, at, old: old.unwrap_or((CellType::Empty, String::new())), new })
        });
        changed.filter(|result| result.old.1 != result.new.1 || result.old.0 == CellType::Number).collect()
    }

    /// The formulas that the edit reaches and that Anvil cannot vouch for, each as a sheet's index and an address.
    pub fn uncalculated(&self) -> BTreeMap<Reason, Vec<(usize, Address)>> {
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for &index in &self.reached {
            if let Some(Err(reason)) = self.new.outcome(index) {
                let formula = &self.new.formulas.list[index];
                by_reason.entry(reason.clone()).or_default().push((formula.sheet, formula.area.first));
            }
        }
        by_reason
    }

    /// The type and the text of what a cell shows. `None` if it has a formula that Anvil cannot vouch for.
    pub fn shown(&self, side: Side, sheet: usize, at: Address) -> Option<(CellType, String)> {
        Some(self.describe(side, sheet, at, &self.value(side, sheet, at)?))
    }

    fn value(&self, side: Side, sheet: usize, at: Address) -> Option<Value> {
        let grid = self.grid(side);
        let Some(&index) = grid.formulas.by_cell[sheet].get(&at) else { return Some(grid.stored_value(sheet, at)) };
        self.settle(side, index);
        grid.result_at(index, at)?.ok().cloned()
    }

    fn describe(&self, side: Side, sheet: usize, at: Address, value: &Value) -> (CellType, String) {
        let workbook = self.grid(side).workbook;
        let style = workbook.style(workbook.sheets[sheet].style(at));
        engine::describe(value, style.map_or(NumberKind::Number, |style| style.number_kind), workbook.is_1904)
    }

    fn grid(&self, side: Side) -> &Grid<'a> {
        if side == Side::Old { &self.old } else { &self.new }
    }

    /// Calculates a formula, unless it is settled already.
    fn settle(&self, side: Side, index: usize) {
        let grid = self.grid(side);
        if grid.outcome(index).is_none() {
            let vouch = |index, outcome| self.vouch(side, index, outcome);
            grid.settle(index, vouch(index, grid.evaluate(index, &vouch)));
        }
    }

    /// Passes the engine's outcome on if Anvil can vouch for it.
    fn vouch(&self, side: Side, index: usize, outcome: Outcome) -> Outcome {
        let (grid, values) = (self.grid(side), outcome?);
        let stored = grid.stored(index);
        if stored.as_ref().is_some_and(|stored| agree(stored, &values)) {
            return Ok(values);
        }
        let counterpart = if side == Side::New { self.counterparts[index] } else { None };
        match (counterpart.and_then(|old| Some((old, self.old.stored(old)?))), stored) {
            // A script that edits the XML leaves the old result in place. Any other result is a program's own.
            (Some((old, before)), stored) if stored.as_ref().is_none_or(|stored| agree(stored, &before)) => {
                let reproduced = self.old.evaluate(old, &|index, outcome| self.vouch(Side::Old, index, outcome))?;
                if agree(&before, &reproduced) { Ok(values) } else { Err(Reason::Disagrees) }
            }
            (_, Some(_)) => Err(Reason::Disagrees),
            _ if grid
                .workbook
                .parts
                .of(PartKind::Calculation)
                .iter()
                .any(|part| part.content.get("fullPrecision") == "0") =>
            {
                Err(Reason::unsupported("precision as displayed"))
            }
            _ => grid.formulas.list[index].precedents.doubt.clone().map_or(Ok(values), Err),
        }
    }

    /// The old sheet and address of a cell of the new workbook.
    fn origin(&self, sheet: usize, at: Address) -> Option<(usize, Address)> {
        let edits = self.edits[sheet].as_ref()?;
        Some((edits.old_index, edits.alignment.origin(at)?))
    }

    fn counterpart(&self, new: &Formula, formula_refs: &FormulaRefs) -> Option<usize> {
        let (sheet, at) = self.origin(new.sheet, new.area.first)?;
        let index = *self.old.formulas.by_cell[sheet].get(&at)?;
        let old = &self.old.formulas.list[index];
        let shape =
            |formula: &Formula| (formula.area.height(), formula.area.width(), formula.kind == FormulaKind::Plain);
        let is_same = old.text == new.text || formula_refs.is_adjusted(old.text, new.text, Some(sheet));
        // Other formats give their formulas in other words, and without their names.
        (is_same && shape(old) == shape(new) && self.old.workbook.format == FileFormat::Xlsx).then_some(index)
    }

    /// For each new formula, whether the edit may change its result.
    fn find_reached(&self, deadline: Instant) -> Vec<bool> {
        let formulas = &self.new.formulas;
        let mut is_reached = vec![false; formulas.list.len()];
        if self.new.workbook.format != FileFormat::Xlsx {
            return is_reached;
        }
        let mut changed: CellMaps<()> = (self.edits.iter())
            .map(|edits| edits.iter().flat_map(|edits| &edits.cells).map(|at| (*at, ())).collect())
            .collect();
        // From this row and from this column on, a sheet's cells may have moved, gone or come.
        let shifts: Vec<_> = (self.edits.iter())
            .map(|edits| edits.as_ref().map_or(Address { column: 0, row: 0 }, |edits| edits.alignment.first_shift()))
            .collect();
        let is_shifted = |sheet: usize, at: Address| at.row >= shifts[sheet].row || at.column >= shifts[sheet].column;
        let are_definitions_changed = definitions(self.old.workbook) != definitions(self.new.workbook);
        let names = |grid: &Grid| Vec::from_iter(grid.workbook.sheets.iter().map(|sheet| sheet.name.clone()));
        let is_anything_changed = are_definitions_changed
            || names(&self.old) != names(&self.new)
            || changed.iter().any(|cells| !cells.is_empty())
            || shifts.iter().any(|shift| shift.row.min(shift.column) < u32::MAX);

        let all: Vec<_> = (0..formulas.list.len()).collect();
        let mut unreached = formulas.in_order(&all, |_| true, deadline);
        // One pass is enough, unless the order had to cut a cycle.
        loop {
            let count = unreached.len();
            unreached.retain(|&index| {
                let Formula { sheet, area, precedents, .. } = &formulas.list[index];
                is_reached[index] = self.counterparts[index].is_none()
                    || is_shifted(*sheet, area.last)
                    || (precedents.reads_anywhere && is_anything_changed)
                    || (precedents.uses_definitions && are_definitions_changed)
                    || Instant::now() > deadline
                    || precedents.areas.iter().any(|&(sheet, area)| {
                        is_shifted(sheet, area.last) || first_within(&changed[sheet], area).is_some()
                    });
                changed[*sheet].extend(area.addresses().filter(|_| is_reached[index]).map(|at| (at, ())));
                !is_reached[index]
            });
            if unreached.len() == count {
                return is_reached;
            }
        }
    }
}

fn agree(one: &[Value], other: &[Value]) -> bool {
    one.iter().zip(other).all(|(one, other)| engine::are_close(one, other, AGREEMENT))
}

/// All that a formula's result can depend on, besides cells.
fn definitions(workbook: &Workbook) -> Vec<(Option<usize>, &str, &str, &str)> {
    let parts =
        [PartKind::Name, PartKind::Table, PartKind::HiddenRow].into_iter().flat_map(|kind| workbook.parts.of(kind));
    let mut all: Vec<_> = parts.map(|part| (part.sheet, &*part.label, &*part.anchor, &*part.content.text)).collect();
    all.sort_unstable();
    all
}
