//! Compares two workbooks. Either or both may be a CSV file.

use std::collections::HashSet;

use anvil_protocol::{Diff, SheetDiff};

use super::{
    blank_cells,
    cells::CellFindings,
    edit_warnings,
    listing::ListingBudget,
    new_formulas, odd_cells, outside_range,
    pair::WorkbookPair,
    parts, pivots, results,
    sheet::{self, GroupCells},
    stale, sums,
    warnings::warning,
};
use crate::{
    align::{Alignment, pair_sheets},
    model::{Change, Defect, FileFormat, Sheet, WarningKind, Workbook},
    wording::{abbreviated_list, counted, quoted},
};

pub fn compare([old, new]: [&Workbook; 2], diff: &mut Diff, listing: &mut ListingBudget) {
    let mut alignments: Vec<_> = old.sheets.iter().map(|_| None).collect();
    let mut old_indexes = vec![None; new.sheets.len()];
    for (old_index, new_index) in pair_sheets(&old.sheets, &new.sheets) {
        let (old_index, new_index) = (old_index as usize, new_index as usize);
        alignments[old_index] = Some(Alignment::new(&old.sheets[old_index], &new.sheets[new_index]));
        old_indexes[new_index] = Some(old_index);
    }
    compare_pair(&WorkbookPair::new([old, new], &alignments, old_indexes), diff, listing);
}

/// Returns all the cells of each group of edits, by new sheet and then in the order of the sheet's `edits`.
pub fn compare_pair(pair: &WorkbookPair, diff: &mut Diff, listing: &mut ListingBudget) -> Vec<Vec<GroupCells>> {
    let (old, new) = (pair.old, pair.new);
    let findings: Vec<_> = pair.sheets().map(CellFindings::of).collect();

    let recalculation = results::recalculate(pair, &findings, diff);
    let changed_results = results::report(pair, recalculation.as_ref(), diff, listing);
    stale::warn(pair, &findings, recalculation.as_ref(), &changed_results, diff);
    outside_range::warn(pair, &findings, diff);
    new_formulas::warn(pair, diff);
    pivots::note_refresh(pair, &findings, &changed_results, diff);
    for findings in &findings {
        sums::add(findings, recalculation.as_ref(), &changed_results, diff, listing);
        edit_warnings::warn(findings, diff);
        odd_cells::warn(findings.sheets, recalculation.as_ref(), diff);
    }
    note_stored_results(&findings, diff);
    let groups = list_sheets(pair, findings, diff, listing);
    blank_cells::note_formats(pair, diff);
    parts::compare(pair, diff);
    warn_of_defects(old, new, diff);
    diff.not_compared = not_compared([old.format, new.format]);
    groups
}

/// `findings` are those of the paired sheets.
fn list_sheets(
    pair: &WorkbookPair,
    findings: Vec<CellFindings>,
    diff: &mut Diff,
    listing: &mut ListingBudget,
) -> Vec<Vec<GroupCells>> {
    // Paired sheets are listed first, because an added or removed sheet can use up the whole budget.
    let mut paired_diffs = vec![None; pair.new.sheets.len()];
    let mut groups = Vec::from_iter(pair.new.sheets.iter().map(|_| Vec::new()));
    for findings in findings {
        let new_index = findings.sheets.new_index;
        let (sheet_diff, cells) = sheet::diff_paired(findings, diff, listing);
        (paired_diffs[new_index], groups[new_index]) = (Some(sheet_diff), cells);
    }
    let removed = pair.old.sheets.iter().zip(pair.alignments).filter(|(_, alignment)| alignment.is_none());
    let removed_diffs: Vec<_> = removed.map(|(sheet, _)| diff_removed_sheet(sheet, diff, listing)).collect();
    for (paired_diff, sheet) in paired_diffs.into_iter().zip(&pair.new.sheets) {
        diff.summary.sheets_added += u64::from(paired_diff.is_none());
        diff.sheets.push(paired_diff.unwrap_or_else(|| sheet::diff_unpaired(Change::Added, sheet, listing)));
    }
    diff.sheets.extend(removed_diffs);
    if !pair.old_indexes.iter().flatten().is_sorted() {
        diff.notes.push("the sheets are in a new order".to_owned());
    }
    groups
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

fn note_stored_results(findings: &[CellFindings], diff: &mut Diff) {
    let lost: u64 = findings.iter().map(|findings| findings.lost_results).sum();
    if lost > 0 {
        diff.notes.push(format!(
            "{} lost the cached result: other programs see an empty cell until a spreadsheet program has saved the file",
            counted(lost, "formula")
        ));
    }
    let gained: u64 = findings.iter().map(|findings| findings.gained_results).sum();
    if gained > 0 {
        diff.notes.push(format!("{} gained a cached result", counted(gained, "formula")));
    }
}

/// Warns of what Excel will object to in the new file, unless the old file had it too.
fn warn_of_defects(old: &Workbook, new: &Workbook, diff: &mut Diff) {
    let mut known: HashSet<_> = old.defects.iter().collect();
    let (mut invalid, mut repairable) = (Vec::new(), Vec::new());
    for defect in new.defects.iter().filter(|defect| known.insert(defect)) {
        match defect {
            Defect::Invalid(reason) => invalid.push(reason.as_str()),
            Defect::Repairable(reason) => repairable.push(reason.as_str()),
        }
    }
    for (kind, lead, reasons) in [
        (WarningKind::InvalidPackage, "Excel will not open this file as it is:", invalid),
        (WarningKind::PartChanged, "Excel will offer to repair", repairable),
    ] {
        if !reasons.is_empty() {
            diff.warnings.push(warning(
                kind,
                "",
                reasons.len() as u64,
                format!("{lead} {}", abbreviated_list(&reasons)),
            ));
        }
    }
}

/// The aspects that a comparison of files in these two formats cannot see.
fn not_compared(formats: [FileFormat; 2]) -> Vec<String> {
    let has = |format| formats.contains(&format);
    let gaps = [
        (formats == [FileFormat::Xlsx; 2], "what carries no meaning, such as the selected cell and who saved the file"),
        (has(FileFormat::Csv) && formats != [FileFormat::Csv; 2], "types and formats, which CSV does not have"),
        (
            !has(FileFormat::Csv) && formats != [FileFormat::Xlsx; 2],
            "cell formats, which are read from xlsx and xlsm alone",
        ),
        (
            !matches!(formats[1], FileFormat::Xlsx | FileFormat::Csv),
            "new results of formulas, which are calculated in xlsx and xlsm alone",
        ),
        (
            has(FileFormat::Xls) || has(FileFormat::Ods),
            "in xls and ods, all but cells and the number of macros, charts, images, shapes, comments, validation \
             rules, hyperlinks and merged ranges",
        ),
        (has(FileFormat::Xlsb), "in xlsb, all but cells, macros, charts, images, shapes, tables and outside links"),
    ];
    gaps.into_iter().filter(|(applies, _)| *applies).map(|(_, gap)| gap.to_owned()).collect()
}
