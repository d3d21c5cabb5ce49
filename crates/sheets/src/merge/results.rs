//! Calculates the merged workbook, and gives each formula the result to store. None is ever left stale.

use std::{mem, sync::Arc};

use super::plan::Plan;
use crate::{
    align::Alignment,
    calculate::{Recalculation, SheetEdits},
    formula::{FormulaRefs, references},
    model::{Address, Element, Part, PartKind, StoredValue, Workbook},
    patch::cells::{Content, SheetCells},
};

/// The alignments of the original's sheets with those of a merged workbook, by the original's index.
pub fn alignments<'a>(plan: &Plan, [old, merged]: [&'a Workbook; 2]) -> Vec<Option<Alignment<'a>>> {
    let mut alignments = Vec::from_iter(old.sheets.iter().map(|_| None));
    for ((entry, sheet), sort) in plan.sheets.iter().zip(&merged.sheets).zip(&plan.sorts) {
        if let Some((index, moves)) = entry.old.map(|index| (index, &plan.moves[0].sheets[index])) {
            alignments[index] =
                Some(Alignment::of_mappings([&old.sheets[index], sheet], &moves.rows, &moves.columns, *sort));
        }
    }
    alignments
}

pub struct Outcome {
    /// Some formula that the edits reach is left without a result.
    pub has_gaps: bool,
    /// Each of the `expected_values` is what its formula gives.
    pub is_as_expected: bool,
}

/// `skeleton` is the merged workbook without its cells. `expected_values` are given by merged sheet and cell.
pub fn store(
    original: &Workbook,
    mut skeleton: Workbook,
    plan: &Plan,
    sheets: &mut [SheetCells],
    expected_values: &[(usize, Address, StoredValue)],
) -> Outcome {
    for (index, cells) in sheets.iter_mut().enumerate() {
        add_parts_of_rows(original, &mut skeleton, plan, index, cells);
        cells.expected.name = mem::take(&mut skeleton.sheets[index].name);
        skeleton.sheets[index] = mem::take(&mut cells.expected);
    }
    skeleton.has_placeholder_results = false;
    let outcome = calculate([original, &skeleton], plan, sheets, expected_values);
    for (cells, sheet) in sheets.iter_mut().zip(skeleton.sheets) {
        cells.expected = sheet;
    }
    outcome
}

/// Adds what the calculation needs to know of the rows: their array formulas, and which are hidden.
fn add_parts_of_rows(original: &Workbook, merged: &mut Workbook, plan: &Plan, index: usize, cells: &SheetCells) {
    let mut add = |kind, anchor: String| {
        merged
            .parts
            .add(kind, Part { sheet: Some(index), anchor, label: String::new(), content: Arc::<Element>::default() });
    };
    let mut arrays = Vec::from_iter(cells.expected.array_cells.values().flatten());
    arrays.sort_by_key(|area| area.first);
    for area in arrays.into_iter().filter(|area| !cells.expected.cell(area.first).formula.starts_with("TABLE(")) {
        add(PartKind::ArrayFormula, area.to_string());
    }
    let hiding =
        |row: &u32| cells.rows.get(row)?.iter().find(|(name, _)| *name == "hidden").map(|(_, value)| value.is_some());
    let mut hidden = Vec::from_iter(cells.rows.keys().filter(|row| hiding(row) == Some(true)).copied());
    if let Some((old, moves)) = plan.sheets[index].old.map(|old| (old, &plan.moves[0].sheets[old])) {
        let corners = |kind| {
            original
                .parts
                .on_sheet(kind, Some(old))
                .iter()
                .filter_map(|part| Some(references(&part.anchor).next()?.area().first))
        };
        let moved = corners(PartKind::DynamicArray).filter_map(|at| moves.destination(at));
        moved.filter(|at| !cells.is_written(*at)).for_each(|at| add(PartKind::DynamicArray, at.to_string()));
        hidden.extend(
            corners(PartKind::HiddenRow)
                .filter_map(|at| moves.rows.slots.get(at.row))
                .filter(|row| hiding(row).is_none()),
        );
    }
    hidden.into_iter().for_each(|row| add(PartKind::HiddenRow, format!("{0}:{0}", row + 1)));
}

fn calculate(
    [original, merged]: [&Workbook; 2],
    plan: &Plan,
    sheets: &mut [SheetCells],
    expected_values: &[(usize, Address, StoredValue)],
) -> Outcome {
    let alignments = alignments(plan, [original, merged]);
    let edits = plan.sheets.iter().zip(&*sheets).map(|(entry, cells)| {
        let written = cells.patches.iter().filter(|(_, patch)| matches!(patch.content, Content::Written(_)));
        let cells = written.map(|(&(row, column), _)| Address { column, row }).collect();
        Some(SheetEdits { old_index: entry.old?, alignment: alignments[entry.old?].as_ref()?, cells })
    });
    // Past the limit on formulas nothing is calculated, and no stored result can be trusted.
    let recalculation =
        Recalculation::new([original, merged], edits.collect(), &FormulaRefs::new(original, &alignments)).ok();
    let mut has_gaps = false;
    for (index, (sheet, cells)) in
        merged.sheets.iter().zip(sheets).enumerate().filter(|(_, (sheet, _))| sheet.has_formulas)
    {
        let alignment = plan.sheets[index].old.and_then(|old| alignments[old].as_ref());
        let plain = sheet.cells().filter(|cell| !cell.formula.is_empty() && !sheet.array_cells.contains_key(&cell.at));
        let arrays =
            sheet.array_cells.values().flatten().filter(|_| recalculation.is_some()).flat_map(|area| area.addresses());
        let filled = sheet.array_cells.keys().copied().filter(|_| recalculation.is_none());
        for at in plain.map(|cell| cell.at).chain(arrays).chain(filled) {
            let old = alignment.and_then(|alignment| Some(alignment.old.cell(alignment.origin(at)?)));
            let has_result = old.is_some_and(|old| old.has_result()) && !cells.is_written(at);
            let is_trusted = has_result && !original.has_placeholder_results;
            let is_reached = recalculation.as_ref().is_none_or(|recalculation| recalculation.is_reached(index, at));
            if is_trusted
                && (!is_reached
                    || recalculation.as_ref().is_some_and(|recalculation| recalculation.is_unchanged(index, at)))
            {
                continue;
            }
            let result = recalculation.as_ref().and_then(|recalculation| recalculation.result(index, at));
            has_gaps |= result.is_none() && (is_reached || has_result);
            if result.is_some() || has_result {
                cells.patch(at).result = Some(result.unwrap_or(StoredValue::Empty));
            }
        }
    }
    let is_as_expected = expected_values.iter().all(|(sheet, at, value)| {
        match (recalculation.as_ref().and_then(|recalculation| recalculation.result(*sheet, *at)), value) {
            (Some(StoredValue::Number(one)), StoredValue::Number(other)) => (one - other).abs() <= one.abs() * 1e-12,
            (result, value) => result.as_ref() == Some(value),
        }
    });
    Outcome { has_gaps, is_as_expected }
}
