//! Reads a merged file back, and checks that it differs from the original by the edits and by nothing else.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{plan::Plan, writer::Writer};
use crate::{
    error::MergeError,
    model::{Address, Cell, Defect, Importance, Part, PartKind, Sheet, StoredValue, Workbook},
    patch::cells::SheetCells,
    wording::qualified,
};

/// The kinds of part that are in a cell, and so go when it is overwritten.
const IN_CELLS: [PartKind; 6] = [
    PartKind::RichText,
    PartKind::Phonetic,
    PartKind::ArrayFormula,
    PartKind::DynamicArray,
    PartKind::DataTable,
    PartKind::RichValue,
];

const OF_COLUMNS: [PartKind; 4] =
    [PartKind::ColumnWidth, PartKind::HiddenColumn, PartKind::Outline, PartKind::LineFormat];

pub fn cells(plan: &Plan, expected: &[SheetCells], merged: &Workbook) -> Result<(), MergeError> {
    if plan.sheets.iter().map(|sheet| &sheet.name).ne(merged.sheets.iter().map(|sheet| &sheet.name)) {
        return Err(MergeError::ReadBack("its sheets differ".to_owned()));
    }
    for (expected, sheet) in expected.iter().zip(&merged.sheets) {
        if let Some(at) = first_difference(expected, sheet) {
            return Err(MergeError::ReadBack(format!("{} differs", qualified(&sheet.name, at))));
        }
    }
    Ok(())
}

fn first_difference(cells: &SheetCells, actual: &Sheet) -> Option<Address> {
    let expected = &cells.expected;
    let is_own = |sheet: &Sheet, cell: &Cell| !sheet.is_filled(cell);
    let mut found = actual.cells().filter(|cell| is_own(actual, cell));
    for wanted in expected.cells().filter(|cell| is_own(expected, cell)) {
        let Some(cell) = found.next().filter(|cell| cell.at == wanted.at) else { return Some(wanted.at) };
        let is_same_value = || {
            (cell.value.kind, cell.value.text) == (wanted.value.kind, wanted.value.text)
                || actual.stored_value(&cell) == expected.stored_value(&wanted)
        };
        let is_same_style = cell.style == wanted.style || actual.stored_style(cell.at) == wanted.style;
        if cell.formula != wanted.formula || !is_same_style || (cell.formula.is_empty() && !is_same_value()) {
            return Some(wanted.at);
        }
    }
    let results = cells
        .patches
        .iter()
        .filter_map(|(&(row, column), patch)| Some((Address { column, row }, patch.result.as_ref()?)));
    let is_stored = |at: Address, result: &StoredValue| {
        let stored = actual.stored_value(&actual.cell(at));
        stored == *result || (stored == StoredValue::Empty && *result == StoredValue::Text("".into()))
    };
    found
        .next()
        .map(|cell| cell.at)
        .or_else(|| results.clone().find(|(at, result)| !is_stored(*at, result)).map(|(at, _)| at))
}

/// The merged file must give Excel nothing new to object to, unless the script's own file does.
pub fn defects([old, new, merged]: [&Workbook; 3]) -> Result<(), MergeError> {
    let is_known = |defect: &&Defect| {
        old.defects.contains(defect)
            || (matches!(defect, Defect::Repairable(_)) && (new.defects.contains(defect) || !old.defects.is_empty()))
    };
    match merged.defects.iter().find(|defect| !is_known(defect)) {
        Some(Defect::Invalid(reason) | Defect::Repairable(reason)) => Err(MergeError::ReadBack(reason.clone())),
        None => Ok(()),
    }
}

/// The kinds of part that can change, given those that an edit was made to.
pub fn changed_kinds(edited: &HashSet<PartKind>) -> HashSet<PartKind> {
    let others = edited.iter().flat_map(|kind| related(*kind)).chain(&IN_CELLS).chain([&PartKind::Signature]);
    edited.iter().chain(others).copied().collect()
}

/// `changed` comes from `changed_kinds`. Any other part may only move with its cells.
pub fn parts(plan: &Plan, [old, merged]: [&Workbook; 2], changed: &HashSet<PartKind>) -> Result<(), MergeError> {
    let moves = &plan.moves[0];
    let has_removals = moves
        .sheets
        .iter()
        .any(|sheet| sheet.new_name.is_none() || sheet.rows.removed().chain(sheet.columns.removed()).next().is_some());
    for kind in old.parts.kinds().filter(|kind| !changed.contains(kind)) {
        let [before, after] = [old, merged].map(|workbook| workbook.parts.of(kind));
        let is_intact = match moves.is_empty() {
            true => missing(before, after).is_none(),
            // Columns at the right edge are counted in groups, and can be pushed off the sheet.
            false => has_removals || after.len() >= before.len() || OF_COLUMNS.contains(&kind),
        };
        if !is_intact {
            return Err(MergeError::ReadBack(format!("its {} differ", kind.plural_noun())));
        }
    }
    Ok(())
}

/// The other kinds of part that an edit to one kind can change.
fn related(kind: PartKind) -> &'static [PartKind] {
    use PartKind::*;
    match kind {
        Chart | Image => &[Chart, Image, ChartStyle, Colors, Shape, Fallback, Embedded],
        Comment => &[CommentBox, Thread],
        View => &[FrozenPanes, Setting, Print, Other],
        Print | HeaderFooter => &[Print, HeaderFooter],
        Protection | Validation => &[Setting],
        Filter => &[SortOrder],
        Table => &[Connection],
        PrintArea => &[PrintTitles],
        Name => &[Other],
        PivotTable => &[PivotSource],
        CustomProperty => &[SensitivityLabel],
        ColumnWidth | HiddenColumn | Outline | LineFormat => &OF_COLUMNS,
        _ => &[],
    }
}

/// The first of `parts` that `others` has fewer copies of.
fn missing<'a>(parts: &'a [Part], others: &[Part]) -> Option<&'a Part> {
    let mut copies = HashMap::<_, i64>::new();
    others.iter().for_each(|part| *copies.entry((part.content.hash, &part.anchor)).or_default() += 1);
    parts.iter().find(|part| {
        copies.get_mut(&(part.content.hash, &part.anchor)).is_none_or(|left| std::mem::replace(left, *left - 1) < 1)
    })
}

/// Fails if the edited file has a change that the merge did not carry over. `is_faithful` says that its writer drops
/// nothing, so that what it lacks was removed on purpose.
pub fn completeness(writer: Writer, is_faithful: bool, [old, new, merged]: [&Workbook; 3]) -> Result<(), MergeError> {
    let kinds = BTreeSet::from_iter(new.parts.kinds().chain(old.parts.kinds()));
    for kind in
        kinds.into_iter().filter(|kind| kind.importance() >= Importance::Content && *kind != PartKind::Signature)
    {
        let [before, edited, after] = [old, new, merged].map(|workbook| workbook.parts.of(kind));
        let known: HashSet<_> = before.iter().chain(after).map(|part| part.content.hash).collect();
        // openpyxl rewrites all that it keeps, so with it only the number of parts says anything.
        let is_rewritten = (writer.is_openpyxl || !writer.is_resave) && kind != PartKind::Macros;
        let is_carried = match is_rewritten {
            true => {
                edited.len() <= before.len().max(after.len())
                    || !(kind.importance() >= Importance::Active || kind == PartKind::Shape)
            }
            false => edited.iter().all(|part| known.contains(&part.content.hash)),
        };
        if !is_carried || (is_faithful && after.len() > edited.len()) {
            return Err(MergeError::NotCarried(kind.plural_noun()));
        }
    }
    Ok(())
}
