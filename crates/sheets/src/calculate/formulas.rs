//! The formulas of one workbook, and the order in which they depend on each other.

use std::{
    collections::{BTreeMap, HashSet},
    time::Instant,
};

use super::precedents::{Definitions, Precedents};
use crate::model::{Address, Area, PartKind, Workbook};

pub struct Formula<'a> {
    pub sheet: usize,
    /// The cells that it fills. Only an array formula fills more than one.
    pub area: Area,
    pub text: &'a str,
    pub kind: FormulaKind,
    pub precedents: Precedents,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FormulaKind {
    Plain,
    /// Entered with Ctrl+Shift+Enter. Its size is fixed.
    Array,
    /// It grows and shrinks with its result.
    DynamicArray,
}

/// A value for some cells of each sheet, by the sheet's index.
pub type CellMaps<T> = Vec<BTreeMap<Address, T>>;

pub struct Formulas<'a> {
    pub list: Vec<Formula<'a>>,
    /// For each cell that a formula fills, that formula's index in `list`.
    pub by_cell: CellMaps<usize>,
    pub definitions: Definitions<'a>,
}

impl<'a> Formulas<'a> {
    /// How many cells formulas fill, at most. It is quick to count.
    pub fn count(workbook: &Workbook) -> u64 {
        let arrays = workbook.parts.of(PartKind::ArrayFormula).iter().filter_map(|part| Area::parse(&part.anchor));
        let with_formulas = workbook.sheets.iter().filter(|sheet| sheet.has_formulas);
        let cells = with_formulas.flat_map(|sheet| sheet.cells()).filter(|cell| !cell.formula.is_empty());
        cells.count() as u64 + arrays.map(|area| area.size() - 1).sum::<u64>()
    }

    pub fn of(workbook: &'a Workbook) -> Self {
        let by_cell = vec![BTreeMap::new(); workbook.sheets.len()];
        let mut formulas = Self { list: Vec::new(), by_cell, definitions: Definitions::of(workbook) };
        let anchors =
            |kind| workbook.parts.of(kind).iter().filter_map(|part| part.sheet.zip(Area::parse(&part.anchor)));
        let dynamic: HashSet<_> = anchors(PartKind::DynamicArray).collect();
        for (sheet, area) in anchors(PartKind::ArrayFormula) {
            let is_dynamic = dynamic.contains(&(sheet, area.first.into()));
            let kind = if is_dynamic { FormulaKind::DynamicArray } else { FormulaKind::Array };
            formulas.add(sheet, area, workbook.sheets[sheet].cell(area.first).formula, kind);
        }
        for (index, sheet) in workbook.sheets.iter().enumerate().filter(|(_, sheet)| sheet.has_formulas) {
            for cell in sheet.cells() {
                formulas.add(index, cell.at.into(), cell.formula, FormulaKind::Plain);
            }
        }
        formulas
    }

    fn add(&mut self, sheet: usize, area: Area, text: &'a str, kind: FormulaKind) {
        if !(text.is_empty() || self.by_cell[sheet].contains_key(&area.first)) {
            self.by_cell[sheet].extend(area.addresses().map(|at| (at, self.list.len())));
            let precedents = self.definitions.precedents(text, sheet, area.first);
            self.list.push(Formula { sheet, area, text, kind, precedents });
        }
    }

    /// The `roots` and the formulas that they depend on, each after its own precedents. Formulas for which `is_wanted`
    /// is false are left out. A cycle is cut anywhere. After the deadline, the order is arbitrary.
    pub fn in_order(&self, roots: &[usize], is_wanted: impl Fn(usize) -> bool, deadline: Instant) -> Vec<usize> {
        // Removing each formula from these maps when it is reached keeps overlapping ranges from costing twice.
        let wanted =
            |cells: &BTreeMap<_, _>| cells.clone().into_iter().filter(|(_, index)| is_wanted(*index)).collect();
        let mut unreached: CellMaps<usize> = self.by_cell.iter().map(wanted).collect();
        let reach = |unreached: &mut CellMaps<usize>, index: usize| {
            let Formula { sheet, area, .. } = self.list[index];
            let is_own = |at: &Address| self.by_cell[sheet][at] == index;
            area.addresses().filter(is_own).filter(|at| unreached[sheet].remove(at).is_some()).count() > 0
        };
        let mut order = Vec::new();
        // Each entry is a formula, and how many of its areas are done.
        let mut stack = Vec::new();
        for &root in roots {
            stack.extend(reach(&mut unreached, root).then_some((root, 0)));
            while let Some((index, done)) = stack.last_mut() {
                let Some(&(sheet, area)) =
                    self.list[*index].precedents.areas.get(*done).filter(|_| Instant::now() < deadline)
                else {
                    order.push(*index);
                    stack.pop();
                    continue;
                };
                match first_within(&unreached[sheet], area).copied() {
                    Some(next) => stack.extend(reach(&mut unreached, next).then_some((next, 0))),
                    None => *done += 1,
                }
            }
        }
        order
    }
}

/// The value of the first cell in `area` that has one.
pub fn first_within<T>(cells: &BTreeMap<Address, T>, area: Area) -> Option<&T> {
    let mut from = area.first;
    loop {
        let (&at, value) = cells.range(from..).next().filter(|(at, _)| at.column <= area.last.column)?;
        if area.contains(at) {
            return Some(value);
        }
        from = Address { column: at.column + u32::from(at.row > area.last.row), row: area.first.row };
    }
}
