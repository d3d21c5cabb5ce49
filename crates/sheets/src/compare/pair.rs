//! Two workbooks whose sheets have been paired and aligned.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use crate::{
    align::Alignment,
    calculate::{Recalculation, Side},
    formula::{FormulaRefs, Reference},
    model::{Address, Cell, CellType, PartKind, Style, Workbook},
    wording::qualified,
};

pub struct WorkbookPair<'a> {
    pub old: &'a Workbook,
    pub new: &'a Workbook,
    /// Indexed by old sheet. `None` for a sheet that was removed.
    pub alignments: &'a [Option<Alignment<'a>>],
    /// For each new sheet, its index in the old workbook.
    pub old_indexes: Vec<Option<usize>>,
    pub formula_refs: FormulaRefs<'a>,
    /// Each new sheet's index, by its name in lower case.
    pub new_indexes_by_name: HashMap<String, usize>,
    /// Set if Anvil made the new workbook by a merge.
    pub edits: Option<KnownEdits<'a>>,
}

/// What a script edited. Any other change to a formula, a result or a part only follows from that.
#[derive(Clone, Copy)]
pub struct KnownEdits<'a> {
    /// Is given a new sheet and a cell of it.
    pub is_written: &'a dyn Fn(usize, Address) -> bool,
    pub parts: &'a HashSet<PartKind>,
}

/// A sheet that both workbooks have.
#[derive(Clone, Copy)]
pub struct SheetPair<'a> {
    pub workbooks: &'a WorkbookPair<'a>,
    pub alignment: &'a Alignment<'a>,
    pub old_index: usize,
    pub new_index: usize,
}

/// Where one cell is in the old sheet and in the new one.
#[derive(Clone, Copy)]
pub struct AddressPair {
    pub old: Address,
    pub new: Address,
}

impl<'a> WorkbookPair<'a> {
    pub fn new(
        [old, new]: [&'a Workbook; 2],
        alignments: &'a [Option<Alignment<'a>>],
        old_indexes: Vec<Option<usize>>,
    ) -> Self {
        let new_indexes_by_name = new.sheets.iter().map(|sheet| sheet.name.to_lowercase()).zip(0..).collect();
        let formula_refs = FormulaRefs::new(old, alignments);
        Self { old, new, alignments, old_indexes, formula_refs, new_indexes_by_name, edits: None }
    }

    /// Whether parts of this kind are known to have changed only by moving with their cells.
    pub fn has_only_moved(&self, kind: PartKind) -> bool {
        self.edits.is_some_and(|edits| !edits.parts.contains(&kind))
    }

    /// `None` if the sheet was added.
    pub fn sheet(&'a self, new_index: usize) -> Option<SheetPair<'a>> {
        let old_index = self.old_indexes[new_index]?;
        Some(SheetPair { workbooks: self, alignment: self.alignments[old_index].as_ref()?, old_index, new_index })
    }

    /// In the new order.
    pub fn sheets(&'a self) -> impl Iterator<Item = SheetPair<'a>> {
        (0..self.new.sheets.len()).filter_map(|new_index| self.sheet(new_index))
    }

    /// The index of the new sheet that a reference points into. `home` is the sheet that holds the reference.
    pub fn new_sheet_of(&self, reference: &Reference, home: Option<usize>) -> Option<usize> {
        reference.sheet.as_ref().map_or(home, |name| self.new_indexes_by_name.get(&name.to_lowercase()).copied())
    }

    /// Such as `Totals!B9`.
    pub fn new_location(&self, sheet: usize, at: Address) -> String {
        qualified(&self.new.sheets[sheet].name, at)
    }
}

impl<'a> SheetPair<'a> {
    pub fn cells_at(&self, AddressPair { old, new }: AddressPair) -> [Cell<'a>; 2] {
        [self.alignment.old.cell(old), self.alignment.new.cell(new)]
    }

    /// The paired rows of an old and a new column.
    pub fn pairs_in(&self, (old, new): (u32, u32)) -> impl Iterator<Item = AddressPair> {
        let pair = move |rows: &(u32, u32)| AddressPair {
            old: Address { column: old, row: rows.0 },
            new: Address { column: new, row: rows.1 },
        };
        self.alignment.rows.pairs.iter().map(pair)
    }

    /// The styles of an old and a new cell. `None` for an empty cell, or if styles are not read from that file format.
    pub fn styles(&self, [old, new]: [&Cell; 2]) -> [Option<&'a Style>; 2] {
        [(self.workbooks.old, old), (self.workbooks.new, new)]
            .map(|(workbook, cell)| workbook.style(cell.style).filter(|_| !cell.is_empty()))
    }

    /// The type and the text of what a cell shows. `None` if it has a formula that Anvil cannot vouch for.
    pub fn shown(
        &self,
        side: Side,
        cell: &Cell<'a>,
        results: Option<&Recalculation>,
    ) -> Option<(CellType, Cow<'a, str>)> {
        if cell.formula.is_empty() {
            return shown_constant(cell);
        }
        let (kind, text) =
            results?.shown(side, if side == Side::Old { self.old_index } else { self.new_index }, cell.at)?;
        Some((kind, text.into()))
    }
}

/// What a cell shows, unless it has a formula.
pub fn shown_constant<'a>(cell: &Cell<'a>) -> Option<(CellType, Cow<'a, str>)> {
    cell.formula.is_empty().then(|| (cell.value.kind, cell.value.text.into()))
}
