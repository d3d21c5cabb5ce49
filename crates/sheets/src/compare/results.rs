//! Reports the formulas whose result changes, and those that Anvil cannot vouch for.

use std::collections::HashMap;

use anvil_protocol::{Diff, FormulaResult, Uncalculated};

use super::{cells::CellFindings, listing::ListingBudget, pair::WorkbookPair};
use crate::{
    calculate::{ChangedResult, Reason, Recalculation, SheetEdits},
    model::{CellType, Sheet},
};

const MAX_REASONS: usize = 50;
const CELLS_PER_REASON: usize = 5;

/// `None` if there are no formulas, or too many.
pub fn recalculate<'a>(
    pair: &'a WorkbookPair,
    findings: &[CellFindings<'a>],
    diff: &mut Diff,
) -> Option<Recalculation<'a>> {
    let has_formulas = pair.old.sheets.iter().chain(&pair.new.sheets).any(|sheet| sheet.has_formulas);
    if !has_formulas || diff.old.sha256 == diff.new.sha256 {
        return None;
    }
    let mut edits: Vec<_> = pair.new.sheets.iter().map(|_| None).collect();
    for findings @ CellFindings { sheets, .. } in findings {
        let cells = findings.edited_cells().collect();
        edits[sheets.new_index] = Some(SheetEdits { old_index: sheets.old_index, alignment: sheets.alignment, cells });
    }
    let recalculation = Recalculation::new([pair.old, pair.new], edits, &pair.formula_refs);
    let give_up = |count| Uncalculated { reason: Reason::TooManyFormulas.to_string(), count, cells: Vec::new() };
    recalculation.map_err(|count| diff.uncalculated.push(give_up(count))).ok()
}

/// Fills in the diff's results, and returns all of them in the same order: the most important first.
pub fn report(
    pair: &WorkbookPair,
    recalculation: Option<&Recalculation>,
    diff: &mut Diff,
    listing: &mut ListingBudget,
) -> Vec<ChangedResult> {
    let Some(recalculation) = recalculation else { return Vec::new() };
    let mut results = recalculation.changed_results();
    let is_new_error = |result: &ChangedResult| result.new.0 == CellType::Error && result.old.0 != CellType::Error;
    // A total is written once, while a formula for one row is filled down its column.
    let mut copies = HashMap::new();
    results.sort_by_cached_key(|result| {
        let sheet = &pair.new.sheets[result.sheet];
        let counts = copies.entry(result.sheet).or_insert_with(|| count_copies(sheet));
        let copies = counts.get(&(result.at.column, sheet.cell(result.at).formula_shape())).copied();
        (
            !is_new_error(result),
            copies.unwrap_or(u32::MAX),
            result.old.1.is_empty(),
            result.sheet,
            result.at.row,
            result.at.column,
        )
    });
    diff.results_changed = results.len() as u64;
    diff.new_errors = results.iter().filter(|result| is_new_error(result)).count() as u64;
    // Half of the budget is kept for the edits themselves.
    listing.with_half(|listing| {
        for ChangedResult { sheet, at, old: (_, old), new: (_, new) } in &results {
            let sheet = &pair.new.sheets[*sheet].name;
            if !listing.try_reserve(sheet.len() + old.len() + new.len()) {
                break;
            }
            diff.results.push(FormulaResult {
                sheet: sheet.clone(),
                cell: at.to_string(),
                old: old.clone(),
                new: new.clone(),
            });
        }
    });
    for (reason, cells) in recalculation.uncalculated() {
        let count = cells.len() as u64;
        if let Some(last) = diff.uncalculated.get_mut(MAX_REASONS) {
            (last.reason, last.count) = ("has another cause".to_owned(), last.count + count);
            continue;
        }
        let cells = cells.iter().take(CELLS_PER_REASON).map(|&(sheet, at)| pair.new_location(sheet, at)).collect();
        diff.uncalculated.push(Uncalculated { reason: reason.to_string(), count, cells });
    }
    results
}

/// How many formulas have each column and shape.
fn count_copies(sheet: &Sheet) -> HashMap<(u32, u64), u32> {
    let mut counts = HashMap::new();
    for cell in sheet.cells().filter(|cell| !cell.formula.is_empty()) {
        *counts.entry((cell.at.column, cell.formula_shape())).or_default() += 1;
    }
    counts
}
