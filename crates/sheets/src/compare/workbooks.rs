//! Compares two workbooks. Either or both may be a CSV file.

use anvil_protocol::{Diff, SheetDiff};

use super::{cells::SheetPair, listing::ListingBudget, parts, sheet, warnings::warning};
use crate::{
    align::{Alignment, pair_sheets},
    formula::FormulaRefs,
    model::{Change, Sheet, WarningKind, Workbook},
    wording::{counted, quoted},
};

pub fn compare(old: &Workbook, new: &Workbook, diff: &mut Diff, listing: &mut ListingBudget) {
    let pairs = pair_sheets(&old.sheets, &new.sheets);
    let mut alignments: Vec<_> = old.sheets.iter().map(|_| None).collect();
    let mut old_index_of = vec![None; new.sheets.len()];
    for (old_index, new_index) in pairs.iter().map(|&(old, new)| (old as usize, new as usize)) {
        alignments[old_index] = Some(Alignment::new(&old.sheets[old_index], &new.sheets[new_index]));
        old_index_of[new_index] = Some(old_index);
    }
    let formula_refs = FormulaRefs::new(old, &alignments);

    // Paired sheets are listed first, because an added or removed sheet can use up the whole budget.
    let mut paired_diffs = vec![None; new.sheets.len()];
    let mut lost_results = 0;
    for (paired_diff, old_index) in paired_diffs.iter_mut().zip(old_index_of) {
        if let Some(old_sheet_index) = old_index
            && let Some(alignment) = &alignments[old_sheet_index]
        {
            let pair = SheetPair { workbooks: [old, new], alignment, formula_refs: &formula_refs, old_sheet_index };
            let (sheet_diff, lost) = sheet::diff_paired(&pair, diff, listing);
            *paired_diff = Some(sheet_diff);
            lost_results += lost;
        }
    }
    let removed = old.sheets.iter().zip(&alignments).filter(|(_, alignment)| alignment.is_none());
    let removed_diffs: Vec<_> = removed.map(|(sheet, _)| diff_removed_sheet(sheet, diff, listing)).collect();
    for (paired_diff, sheet) in paired_diffs.into_iter().zip(&new.sheets) {
        diff.summary.sheets_added += u64::from(paired_diff.is_none());
        diff.sheets.push(paired_diff.unwrap_or_else(|| sheet::diff_unpaired(Change::Added, sheet, listing)));
    }
    diff.sheets.extend(removed_diffs);

    if !pairs.is_sorted_by_key(|pair| pair.1) {
        diff.notes.push("the sheets are in a new order".to_owned());
    }
    if lost_results > 0 {
        diff.notes.push(format!(
            "{} lost the cached result: other programs see an empty cell until a spreadsheet program has saved the file",
            counted(lost_results, "formula")
        ));
    }
    parts::compare(old, new, diff);
    warn_of_stale_parts(old, new, &formula_refs, diff);
    diff.not_compared = parts::not_compared([old.format, new.format]);
}

/// Counts a removed sheet and warns about it, and returns its diff.
fn diff_removed_sheet(sheet: &Sheet, diff: &mut Diff, listing: &mut ListingBudget) -> SheetDiff {
    let hidden = if sheet.is_hidden { "hidden " } else { "" };
    let cells = counted(sheet.cell_count() as u64, "cell");
    let message = format!("the {hidden}sheet {} was removed, with {cells}", quoted(&sheet.name));
    diff.warnings.push(warning(WarningKind::SheetRemoved, &sheet.name, 1, message));
    diff.summary.sheets_removed += 1;
    sheet::diff_unpaired(Change::Removed, sheet, listing)
}

/// Charts and defined names refer to cells by formulas, which can go stale as a cell's formula can.
fn warn_of_stale_parts(old: &Workbook, new: &Workbook, formula_refs: &FormulaRefs, diff: &mut Diff) {
    let stale: Vec<_> = (old.parts.kept_in(&new.parts))
        .filter_map(|(part, content)| {
            let reason = content.formulas.iter().find_map(|formula| formula_refs.why_stale(formula, None))?;
            let name = if content.text.is_empty() { String::new() } else { format!(" {}", quoted(&content.text)) };
            Some(format!("a {}{name} now points at other data: {reason}", part.noun()))
        })
        .collect();
    if let Some(first) = stale.first() {
        let others =
            if stale.len() > 1 { format!("; so do {} more charts or names", stale.len() - 1) } else { String::new() };
        diff.warnings.push(warning(WarningKind::StaleFormula, "", stale.len() as u64, format!("{first}{others}")));
    }
}
