//! Writes up one sheet: its columns, its rows and its groups of edits.

use std::{collections::BTreeMap, ops::Range};

use anvil_protocol::{CellChange, ColumnChange, Diff, EditGroup, RowChange, RowMove, SheetDiff};

use crate::{
    address::letters,
    align::Alignment,
    book::{Row, Sheet},
    cells::{Comparison, Findings, Places},
    edit::Edit,
    listing::Listing,
    patterns,
    render::{cell_text, column_name, counted, is_invisible, quoted},
    warnings::{Tally, Warning},
};

/// Each group lists this many before any lists more, so that a large one cannot crowd out the rest.
const FIRST_LISTED: usize = 3;
/// A group is odd when another in its column is this many times larger.
const ODD_RATIO: usize = 10;

/// Adds to `diff`'s summary and warnings. Also gives the number of cached results that were lost.
pub fn write_up(comparison: &Comparison, diff: &mut Diff, listing: &mut Listing) -> (SheetDiff, u64) {
    let Alignment { old, new, rows, columns, .. } = comparison.alignment;
    let Findings { edits, tally, lost_results } = comparison.findings();
    let summary = &mut diff.summary;
    for ((_, edit), places) in &edits {
        *match edit {
            _ if edit.changes_content() => &mut summary.cells_changed,
            Edit::FormulaAdjusted => &mut summary.formulas_adjusted,
            _ => &mut summary.formats_changed,
        } += places.len() as u64;
    }
    let (rows_added, rows_removed) = (total(&rows.added), total(&rows.removed));
    summary.rows_added += rows_added;
    summary.rows_removed += rows_removed;
    summary.rows_moved += rows.moved;
    summary.columns_added += total(&columns.added);
    summary.columns_removed += total(&columns.removed);
    summary.columns_moved += columns.moved;

    let mut groups = groups(comparison, edits);
    list_edits(comparison, &mut groups, FIRST_LISTED, listing);
    let mut row_changes = list_rows("removed", old, rows.removed.iter().cloned(), listing);
    list_edits(comparison, &mut groups, usize::MAX, listing);
    row_changes.extend(list_rows("added", new, rows.added.iter().cloned(), listing));
    let moves = rows.moves.iter().map(|run| RowMove { old: run.old + 1, new: run.new + 1, count: run.length });
    let sheet = SheetDiff {
        name: new.name.clone(),
        old_name: old.name.clone(),
        change: String::new(),
        notes: notes(comparison.alignment),
        rows_added,
        rows_removed,
        columns: list_columns(comparison.alignment, listing),
        rows: row_changes,
        moves: moves.take_while(|_| listing.admits(0)).collect(),
        edits: groups.into_iter().map(|(group, ..)| group).collect(),
    };
    let mut in_old_sheet = Tally::default();
    rows.removed.iter().for_each(|removed| note_if_it_looks_empty(old.row(removed.start), &mut in_old_sheet));
    diff.warnings.extend(in_old_sheet.into_warnings(&old.name).chain(tally.into_warnings(&new.name)));
    (sheet, lost_results)
}

/// A sheet that only one of the files has.
pub fn whole(change: &str, sheet: &Sheet, listing: &mut Listing) -> SheetDiff {
    let (name, count) = (sheet.name.clone(), sheet.rows().len() as u64);
    let rows = list_rows(change, sheet, sheet.rows().map(|row| row.number..row.number + 1), listing);
    let base = SheetDiff { change: change.to_owned(), rows, ..SheetDiff::default() };
    match change {
        "added" => SheetDiff { name, rows_added: count, ..base },
        _ => SheetDiff { old_name: name.clone(), name, rows_removed: count, ..base },
    }
}

fn total(ranges: &[Range<u32>]) -> u64 {
    ranges.iter().map(|range| range.len() as u64).sum()
}

fn header_of(header: Option<Row>, column: u32) -> String {
    let text = header.map_or("", |header| header.cell(column).value.text);
    text[..text.floor_char_boundary(200)].to_owned()
}

fn notes(alignment @ Alignment { old, new, rows, sort, .. }: &Alignment) -> Vec<String> {
    let order = match (sort, rows.moves.as_slice()) {
        (_, []) => None,
        (_, [run]) if rows.moved == 1 => Some(format!("row {} moved to row {}", run.old + 1, run.new + 1)),
        (Some(sort), _) => {
            let column = column_name(&letters(sort.column), &header_of(new.header(), sort.column));
            let direction = if sort.is_descending { "descending" } else { "ascending" };
            Some(format!("rows reordered: now sorted by {column}, {direction}"))
        }
        (None, _) => Some(format!("rows reordered: {} moved", counted(rows.moved, "row"))),
    };
    let hiding = if new.is_hidden { "now hidden" } else { "no longer hidden" };
    let renaming =
        alignment.is_renamed().then(|| format!("renamed from {} to {}", quoted(&old.name), quoted(&new.name)));
    [renaming, (old.is_hidden != new.is_hidden).then(|| hiding.to_owned()), order].into_iter().flatten().collect()
}

fn note_if_it_looks_empty(row: Row, tally: &mut Tally) {
    if let Some(first) = row.cells().next()
        && row.cells().all(|cell| cell.value.text.chars().all(is_invisible))
    {
        let example = || format!("Row {} held {} in {}", row.number + 1, cell_text(&first.into()), first.at);
        tally.note(Warning::WhitespaceRowRemoved, first.at, example);
    }
}

type Group = (EditGroup, Edit, Vec<Places>);

/// Within a column the smallest group comes first, since that is the one most likely to be a mistake.
fn groups(comparison: &Comparison, edits: BTreeMap<(u32, Edit), Vec<Places>>) -> Vec<Group> {
    let mut split = Vec::new();
    for ((column, edit), mut places) in edits {
        places.sort_unstable_by_key(|places| places.1);
        let values = |places| comparison.cells_at(places).map(|cell| cell.value).into();
        let (found, rest) = if edit == Edit::Value { patterns::split(places, values) } else { (Vec::new(), places) };
        let rest_words = if found.is_empty() { edit.words().1 } else { "changed in other ways".to_owned() };
        let all = found.into_iter().chain([(rest_words, rest)]).filter(|(_, places)| !places.is_empty());
        split.extend(all.map(|(description, places)| (column, edit, description, places)));
    }
    split.sort_by_key(|(column, edit, _, places)| (*column, !edit.changes_content(), places.len()));
    let mut largest = BTreeMap::new();
    largest.extend(split.iter().filter(|group| group.1.changes_content()).map(|group| (group.0, group.3.len())));
    let header = comparison.alignment.new.header();
    let group = |(column, edit, description, places): (u32, Edit, String, Vec<Places>)| {
        let is_header = places.len() == 1 && header.is_some_and(|header| header.number == places[0].1.row);
        let odd = edit.changes_content() && !is_header && places.len() * ODD_RATIO <= largest[&column];
        let (header, kind, count) = (header_of(header, column), edit.words().0.to_owned(), places.len() as u64);
        (EditGroup { column: letters(column), header, kind, description, count, odd, cells: Vec::new() }, edit, places)
    };
    split.into_iter().map(group).collect()
}

fn list_edits(comparison: &Comparison, groups: &mut [Group], most: usize, listing: &mut Listing) {
    let mut by_size: Vec<_> = groups.iter_mut().collect();
    by_size.sort_by_key(|(_, edit, places)| (!edit.changes_content(), places.len()));
    for (group, edit, places) in by_size {
        for &places in places.iter().take(most).skip(group.cells.len()) {
            let [old, new] = comparison.cells_at(places);
            if !listing.admits_cells([old, new].into_iter()) {
                break;
            }
            let mut change = CellChange { old: old.into(), new: new.into() };
            if let (Edit::Format(aspects), [Some(before), Some(after)]) = (*edit, comparison.styles([&old, &new])) {
                (change.old.format, change.new.format) = (before.describe(aspects), after.describe(aspects));
                listing.admits(change.old.format.len() + change.new.format.len());
            }
            group.cells.push(change);
        }
    }
}

fn list_rows(
    change: &str,
    sheet: &Sheet,
    ranges: impl Iterator<Item = Range<u32>>,
    listing: &mut Listing,
) -> Vec<RowChange> {
    let listed = ranges.take_while(|range| listing.admits_cells(sheet.row(range.start).cells()));
    let row_change = |range: Range<u32>| {
        let cells = sheet.row(range.start).cells().map(Into::into).collect();
        RowChange { change: change.to_owned(), row: range.start + 1, count: range.len() as u32, cells }
    };
    listed.map(row_change).collect()
}

fn list_columns(Alignment { old, new, columns, .. }: &Alignment, listing: &mut Listing) -> Vec<ColumnChange> {
    let mut changes = Vec::new();
    for (change, sheet, ranges) in [("removed", old, &columns.removed), ("added", new, &columns.added)] {
        let header = sheet.header();
        let describe = |range: &Range<u32>| {
            let (old, new) = if change == "added" {
                (String::new(), letters(range.start))
            } else {
                (letters(range.start), String::new())
            };
            let (count, header) = (range.len() as u32, header_of(header, range.start));
            (
                range.start,
                ColumnChange { change: change.to_owned(), old, new, count, header, ..ColumnChange::default() },
            )
        };
        let mut found: BTreeMap<_, _> = ranges.iter().map(describe).collect();
        for cell in sheet.cells().take(if found.is_empty() { 0 } else { usize::MAX }) {
            if let Some(column) = found.get_mut(&cell.at.column) {
                column.cell_count += 1;
                column.cells.extend(listing.admits_cells([cell].into_iter()).then(|| cell.into()));
            }
        }
        changes.extend(found.into_values());
    }
    let header = new.header();
    changes.extend(
        columns.moves.iter().flat_map(|run| (0..run.length).map(|offset| (run.old + offset, run.new + offset))).map(
            |(old, new)| ColumnChange {
                change: "moved".to_owned(),
                old: letters(old),
                new: letters(new),
                count: 1,
                header: header_of(header, new),
                ..ColumnChange::default()
            },
        ),
    );
    changes
}
