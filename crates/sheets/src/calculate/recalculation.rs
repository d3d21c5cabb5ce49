//! Calculates the formulas that an edit reaches, and decides which of their results Anvil vouches for.
//!
//! - A formula with a stored result is trusted if the engine reproduces that result from the original's cells.
//! - Any other formula is trusted if the engine has been checked on each of its functions.
//! - A formula that the edit does not reach keeps its stored result, unless that depends on the date or on chance.
//! - Whatever reads an untrusted result is untrusted.

use std::{collections::BTreeMap, time::Instant};

use super::{
    Reason,
    engine::{self, Grid, Outcome, Value},
    formulas::{Formula, FormulaKind, Formulas},
    reach::{Reach, SheetEdits},
};
use crate::{
    formula::FormulaRefs,
    limits::{CALCULATION_TIMEOUT, MAX_FORMULAS},
    model::{Address, CellType, FileFormat, NumberKind, PartKind, StoredValue, Workbook},
};

/// The relative difference up to which the engine agrees with a stored result, and up to which a result is unchanged.
const AGREEMENT: f64 = 1e-9;
const NOISE: f64 = 1e-13;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Old,
    New,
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
        let is_reached = this.settle_unreached(deadline);
        this.reached = (0..is_reached.len()).filter(|&index| is_reached[index]).collect();
        let old_roots: Vec<_> = this.reached.iter().filter_map(|&index| this.counterparts[index]).collect();
        for (side, roots) in [(Side::Old, &old_roots), (Side::New, &this.reached)] {
            let grid = this.grid(side);
            for index in grid.formulas.in_order(roots, |index| grid.outcome(index).is_none(), deadline) {
                this.settle(side, index);
            }
        }
        Ok(this)
    }

    /// Settles the stored results that stay as they are. Returns for each new formula whether the edit reaches it.
    fn settle_unreached(&self, deadline: Instant) -> Vec<bool> {
        let Self { old, new, edits, counterparts, .. } = self;
        let reach = Reach::new(&new.formulas, deadline);
        // A range that lost its last rows, or one of its sheets, holds no cell that moved.
        let sizes = |formula: &Formula| Vec::from_iter(formula.precedents.areas.iter().map(|(_, area)| area.size()));
        let is_new = |index: usize| {
            counterparts[index]
                .is_none_or(|before| sizes(&old.formulas.list[before]) != sizes(&new.formulas.list[index]))
        };
        let is_reached = match new.workbook.format {
            FileFormat::Xlsx => reach.of_edit([old.workbook, new.workbook], edits, is_new),
            _ => vec![false; counterparts.len()],
        };
        for index in 0..old.formulas.list.len() {
            if let Some(stored) = old.stored(index) {
                old.settle(index, Ok(stored));
            }
        }
        let is_volatile = reach.of_volatile_functions();
        for index in (0..counterparts.len()).filter(|&index| !is_reached[index] && !is_volatile[index]) {
            if let Some(stored) = new.stored(index).or_else(|| old.stored(counterparts[index]?)) {
                new.settle(index, Ok(stored));
            }
        }
        is_reached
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

    /// Whether the formula in a cell of the new workbook reads its own result.
    pub fn is_circular(&self, sheet: usize, at: Address) -> bool {
        let outcome = self.new.formulas.by_cell[sheet].get(&at).and_then(|index| self.new.outcome(*index));
        matches!(outcome, Some(Err(Reason::Circular)))
    }

    /// The type and the text of what a cell shows. `None` if it has a formula that Anvil cannot vouch for.
    pub fn shown(&self, side: Side, sheet: usize, at: Address) -> Option<(CellType, String)> {
        Some(self.describe(side, sheet, at, &self.value(side, sheet, at)?))
    }

    /// Whether the edit may change the result in a cell of the new workbook.
    pub fn is_reached(&self, sheet: usize, at: Address) -> bool {
        self.new.formulas.by_cell[sheet].get(&at).is_some_and(|index| self.reached.binary_search(index).is_ok())
    }

    /// The result to store in a cell of the new workbook. `None` if Anvil cannot vouch for one.
    pub fn result(&self, sheet: usize, at: Address) -> Option<StoredValue<'static>> {
        engine::to_stored(self.value(Side::New, sheet, at)?)
    }

    /// Whether a cell of the new workbook has the result that the old one stores for it.
    pub fn is_unchanged(&self, sheet: usize, at: Address) -> bool {
        let old = self.origin(sheet, at).map(|(sheet, at)| self.old.stored_value(sheet, at));
        old.zip(self.value(Side::New, sheet, at)).is_some_and(|(old, new)| engine::are_close(&old, &new, NOISE))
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
}

fn agree(one: &[Value], other: &[Value]) -> bool {
    one.iter().zip(other).all(|(one, other)| engine::are_close(one, other, AGREEMENT))
}
