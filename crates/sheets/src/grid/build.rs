//! Aligns the sheets of a grid as their diff did, and finds every edited cell, also those that the diff only counts.

use std::collections::HashSet;

use super::{
    GridFiles, GridRequest,
    request::{AxisChanges, SheetChanges},
    sheet::SheetGrid,
};
use crate::{
    align::{Alignment, Axis},
    compare::{CellFindings, Edit, KnownEdits, WorkbookPair},
    model::{Address, Change, Sheet, Workbook},
};

/// The new file's sheets in order, and then those that were removed.
pub fn sheets<'a>(files: &'a GridFiles, request: &'a GridRequest) -> Vec<SheetGrid<'a>> {
    let new = &files.new;
    let Some(old) = &files.old else {
        return new.sheets.iter().map(|sheet| SheetGrid::unpaired(files, sheet, Change::Same)).collect();
    };
    let mut alignments = Vec::from_iter(old.sheets.iter().map(|_| None));
    let mut old_indexes = vec![None; new.sheets.len()];
    for ((sheet, changes), old_index) in new.sheets.iter().zip(&request.sheets).zip(&mut old_indexes) {
        let is_partner =
            |index: &usize| alignments[*index].is_none() && Some(&old.sheets[*index].name) == changes.old_name.as_ref();
        *old_index = (0..old.sheets.len()).find(is_partner);
        if let Some(index) = *old_index {
            alignments[index] = Some(align(&old.sheets[index], sheet, changes));
        }
    }
    let mut edits = find_edits([old, new], &alignments, &old_indexes, request);
    // A truncated diff may lack some moves, and none lists those of empty rows. Rows are then paired with the wrong
    // ones, which shows as more edits than the diff counts.
    let mut is_realigned = false;
    for (((sheet, changes), old_index), edits) in new.sheets.iter().zip(&request.sheets).zip(&old_indexes).zip(&edits) {
        let found = edits.iter().filter(|(_, edit)| *edit != Edit::Result).count() as u64;
        if let Some(index) =
            old_index.filter(|_| changes.rows.is_some() && changes.edit_count.is_some_and(|count| found > count))
        {
            alignments[index] = Some(Alignment::new(&old.sheets[index], sheet));
            is_realigned = true;
        }
    }
    if is_realigned {
        edits = find_edits([old, new], &alignments, &old_indexes, request);
    }
    let removed = old.sheets.iter().zip(&alignments).filter(|(_, alignment)| alignment.is_none());
    let removed = Vec::from_iter(removed.map(|(sheet, _)| SheetGrid::unpaired(files, sheet, Change::Removed)));
    let kept = new.sheets.iter().zip(edits).enumerate().map(|(index, (sheet, edits))| {
        match old_indexes[index].and_then(|old_index| alignments[old_index].take()) {
            Some(alignment) => SheetGrid::paired(files, alignment, edits, &request.sheets[index].results),
            None => SheetGrid::unpaired(files, sheet, Change::Added),
        }
    });
    kept.chain(removed).collect()
}

fn align<'a>(old: &'a Sheet, new: &'a Sheet, changes: &SheetChanges) -> Alignment<'a> {
    let Some(rows) = &changes.rows else { return Alignment::new(old, new) };
    let mut alignment = Alignment::of_mappings([old, new], &rows.mapping(), &changes.columns.mapping(), None);
    pair_filled(&mut alignment.rows, rows, old.height);
    pair_filled(&mut alignment.columns, &changes.columns, old.width);
    alignment
}

/// An axis made from a mapping takes all that follows the last old cell for added. But a CSV file can end in empty
/// rows, and the diff may have found one of them filled in.
fn pair_filled(Axis { mapping, pairs, added, .. }: &mut Axis, changes: &AxisChanges, old_length: u32) {
    let listed: HashSet<_> = changes.added.iter().map(|range| range.start).collect();
    added.retain(|range| {
        let origin = mapping.origin(range.start).filter(|old| *old < old_length && !listed.contains(&range.start));
        pairs.extend(origin.map(|old| (old, range.start)));
        origin.is_none()
    });
    pairs.sort_unstable();
}

/// For each new sheet, the edits with their new addresses.
fn find_edits(
    workbooks: [&Workbook; 2],
    alignments: &[Option<Alignment>],
    old_indexes: &[Option<usize>],
    request: &GridRequest,
) -> Vec<Vec<(Address, Edit)>> {
    let written: HashSet<_> = (request.sheets.iter().enumerate())
        .flat_map(|(index, sheet)| {
            sheet.written_formulas.iter().filter_map(move |at| Some((index, Address::parse(at)?)))
        })
        .collect();
    let (is_written, parts) = (|sheet, at| written.contains(&(sheet, at)), HashSet::new());
    let mut pair = WorkbookPair::new(workbooks, alignments, old_indexes.to_vec());
    pair.edits = request.has_known_edits.then_some(KnownEdits { is_written: &is_written, parts: &parts });
    let of_sheet = |index| {
        let groups = pair.sheet(index).into_iter().flat_map(|sheets| CellFindings::of(sheets).edits);
        groups.flat_map(|((_, edit), cells)| cells.into_iter().map(move |cell| (cell.new, edit))).collect()
    };
    (0..old_indexes.len()).map(of_sheet).collect()
}
