//! Warns of new rows that adjoin a range, look like its data, and are not in it.

use std::collections::{BTreeMap, HashSet};

use anvil_protocol::Diff;

use super::{
    cells::CellFindings,
    edit::Edit,
    pair::WorkbookPair,
    warnings::{CellWarning, CellWarnings},
};
use crate::{
    align::Alignment,
    formula::{Reference, references},
    model::{Address, Area, Cell, CellType, PartKind},
    render::cell_text,
    wording::{qualified, quoted},
};

pub fn warn(pair: &WorkbookPair, findings: &[CellFindings], diff: &mut Diff) {
    let has_new_cells = |findings: &&CellFindings| {
        let is_filled = |(_, edit): &(u32, Edit)| matches!(edit, Edit::Filled | Edit::FormulaAdded);
        !findings.sheets.alignment.rows.added.is_empty() || findings.edits.keys().any(is_filled)
    };
    let grown = findings.iter().filter(has_new_cells).map(|findings| {
        let alignment = findings.sheets.alignment;
        let header_row = alignment.new.header().map(|row| row.number);
        (
            findings.sheets.new_index,
            GrownSheet { alignment, header_row, reported: HashSet::new(), warnings: CellWarnings::default() },
        )
    });
    let mut grown: BTreeMap<_, _> = grown.collect();
    if grown.is_empty() {
        return;
    }
    let mut check = |reference: &Reference, home, kind, user: &dyn Fn() -> String| {
        if let Some(sheet) = pair.new_sheet_of(reference, home).and_then(|sheet| grown.get_mut(&sheet)) {
            sheet.check(reference.area(), kind, user);
        }
    };
    for (index, sheet) in pair.new.sheets.iter().enumerate().filter(|(_, sheet)| sheet.has_formulas) {
        for cell in sheet.cells() {
            // A running total ends in its own row on purpose.
            let is_running = |range: &Reference| range.sheet.is_none() && range.area().last.row == cell.at.row;
            let user = || format!("{} is {}", pair.new_location(index, cell.at), cell_text(&cell.into()));
            references(cell.formula)
                .filter(|range| !is_running(range))
                .for_each(|range| check(&range, Some(index), None, &user));
        }
    }
    for kind in [PartKind::Chart, PartKind::Name, PartKind::PivotSource, PartKind::Table] {
        for part in pair.new.parts.of(kind) {
            let formulas = if kind == PartKind::Table { vec![part.anchor.clone()] } else { part.formulas().collect() };
            for range in formulas.iter().flat_map(|formula| references(formula)) {
                let subject = if part.label.is_empty() { "It".to_owned() } else { quoted(&part.label) };
                let sheet = range.sheet.as_deref().unwrap_or_default();
                check(&range, part.sheet, Some(kind), &|| {
                    format!("{subject} covers {}", qualified(sheet, range.area()))
                });
            }
        }
    }
    for sheet in grown.into_values() {
        diff.warnings.extend(sheet.warnings.into_warnings(&sheet.alignment.new.name));
    }
}

/// A sheet that has new cells.
struct GrownSheet<'a> {
    alignment: &'a Alignment<'a>,
    header_row: Option<u32>,
    /// The first cell of each run of rows that has been reported. Many ranges can end above the same one.
    reported: HashSet<(Address, Option<PartKind>)>,
    warnings: CellWarnings,
}

impl GrownSheet<'_> {
    /// `kind` and `user` say what the range belongs to.
    fn check(&mut self, area: Area, kind: Option<PartKind>, user: &dyn Fn() -> String) {
        if area.height() < 2 {
            return;
        }
        for (edge, other_edge, step) in [(area.last.row, area.first.row, 1), (area.first.row, area.last.row, -1)] {
            let next_row = |row: &u32| row.checked_add_signed(step);
            let Some(outside) = next_row(&edge) else { continue };
            let cells = self.alignment.new.row(outside).cells().filter(|cell| area.columns().contains(&cell.at.column));
            let is_left_out = |column| {
                let at = |row| Address { column, row };
                // A range that already left out some rows of its column, such as one quarter's, may do so again.
                let beyond = other_edge.checked_add_signed(-step).map(at);
                let is_partial = beyond
                    .is_some_and(|beyond| self.continues(beyond, at(other_edge)) && !self.alignment.was_empty(beyond));
                let is_old = [edge, other_edge].iter().any(|row| !self.alignment.was_empty(at(*row)));
                is_old && !is_partial && self.is_new_data(at(outside), at(edge))
            };
            let Some(column) = cells.map(|cell| cell.at.column).find(|column| is_left_out(*column)) else { continue };
            if !self.reported.insert((Address { column, row: outside }, kind)) {
                continue;
            }
            let rows = std::iter::successors(Some(outside), next_row).map(|row| Address { column, row });
            let left_out: Vec<_> = rows.take_while(|at| self.is_new_data(*at, Address { column, row: edge })).collect();
            for at in left_out {
                self.warnings.add(CellWarning::OutsideRange(kind), at, user);
            }
        }
    }

    fn is_new_data(&self, at: Address, inside: Address) -> bool {
        self.continues(at, inside) && self.alignment.was_empty(at)
    }

    /// Whether the cell `at` holds the same sort of data as the cell `inside` the range, and is no header or total.
    fn continues(&self, at: Address, inside: Address) -> bool {
        let sheet = self.alignment.new;
        let is_like = |cell: Cell, model: Cell| match (cell.formula, model.formula) {
            ("", "") => cell.value.kind == model.value.kind,
            ("", _) => cell.value.kind == CellType::Number,
            (_, "") => references(cell.formula).next().is_some_and(|first| first.area().rows() == (at.row..=at.row)),
            _ => cell.formula_shape() == model.formula_shape(),
        };
        let (cell, model) = (sheet.cell(at), sheet.cell(inside));
        !cell.is_empty()
            && Some(at.row) != self.header_row
            && is_like(cell, model)
            && !sheet.row(at.row).is_labelled_total()
    }
}
