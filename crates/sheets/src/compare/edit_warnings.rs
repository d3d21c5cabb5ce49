//! Warns of the edits to cells that are likely to be damage.

use std::collections::HashSet;

use anvil_protocol::Diff;

use super::{
    cells::CellFindings,
    edit::{self, Edit},
    warnings::{CellWarning, CellWarnings},
};
use crate::{
    model::{Cell, Row},
    render::cell_text,
    wording::is_invisible,
};

pub fn warn(findings: &CellFindings, diff: &mut Diff) {
    let sheets = findings.sheets;
    let mut warnings = CellWarnings::default();
    let rewritten = findings.edits.keys().filter(|(_, edit)| matches!(edit, Edit::SameDate { .. }));
    let date_columns: HashSet<_> = rewritten.map(|(column, _)| *column).collect();
    for (&(column, edit), pairs) in &findings.edits {
        let Some(warning) = warning_for(edit, date_columns.contains(&column)) else { continue };
        for &pair in pairs {
            let [old, new] = sheets.cells_at(pair);
            let is_retyped = edit::type_change(old.value, new.value).is_some();
            let loses_number = matches!(edit, Edit::LeadingZerosLost | Edit::PrecisionLost);
            for warning in [warning].into_iter().chain((is_retyped && loses_number).then_some(CellWarning::TypeChanged))
            {
                warnings.add(warning, new.at, || before_and_after(old, new));
            }
        }
    }
    for &pair in &findings.unpadded {
        let [old, new] = sheets.cells_at(pair);
        let width = sheets.styles([&old, &new])[0].map_or(0, |style| style.number_format().len());
        warnings.add(CellWarning::LeadingZerosLost, new.at, || {
            format!("{} was shown as {:0>width$}", new.at, old.value.text)
        });
    }
    let mut old_sheet_warnings = CellWarnings::default();
    for removed in &sheets.alignment.rows.removed {
        warn_if_only_whitespace(sheets.alignment.old.row(removed.start), &mut old_sheet_warnings);
    }
    diff.warnings.extend(old_sheet_warnings.into_warnings(&sheets.alignment.old.name));
    diff.warnings.extend(warnings.into_warnings(&sheets.alignment.new.name));
}

/// `has_rewritten_dates` is about the edit's column.
fn warning_for(edit: Edit, has_rewritten_dates: bool) -> Option<CellWarning> {
    Some(match edit {
        Edit::FormulaReplaced => CellWarning::FormulaReplaced,
        Edit::LeadingZerosLost => CellWarning::LeadingZerosLost,
        Edit::PrecisionLost => CellWarning::PrecisionLost,
        Edit::SignLost => CellWarning::SignLost,
        Edit::CodeAsNumber => CellWarning::CodeAsNumber,
        Edit::Type(..) => CellWarning::TypeChanged,
        Edit::DateSwapped => CellWarning::DateSwapped,
        Edit::CenturyChanged => CellWarning::CenturyChanged,
        Edit::Cleared if has_rewritten_dates => CellWarning::DateCleared,
        _ => return None,
    })
}

fn before_and_after(old: Cell, new: Cell) -> String {
    format!("{}: {} → {}", new.at, cell_text(&old.into()), cell_text(&new.into()))
}

/// Warns if a removed row held only spaces or invisible characters.
fn warn_if_only_whitespace(row: Row, warnings: &mut CellWarnings) {
    if let Some(first) = row.cells().next()
        && row.cells().all(|cell| cell.value.text.chars().all(is_invisible))
    {
        let example = || format!("Row {} held {} in {}", row.number + 1, cell_text(&first.into()), first.at);
        warnings.add(CellWarning::WhitespaceRowRemoved, first.at, example);
    }
}
