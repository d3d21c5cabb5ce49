//! Builds the diff of one sheet: its columns, its rows and its groups of edits.

use std::{collections::BTreeMap, ops::Range};

use anvil_protocol::{CellChange, ColumnChange, Diff, EditGroup, RowChange, RowMove, SheetDiff};

use super::{
    cells::CellFindings,
    edit::Edit,
    listing::ListingBudget,
    pair::{AddressPair, SheetPair},
    patterns::{self, PatternGroup},
};
use crate::{
    align::Alignment,
    model::{Address, Change, Row, Sheet, column_letters},
    render::column_name,
    wording::{counted, quoted},
};

/// Every group lists this many cells before any group lists more, so that a large group cannot use up the budget.
const FIRST_LISTED: usize = 3;
/// A group is "odd", and so a likely mistake, if another group in its column is this many times larger.
const ODD_RATIO: usize = 10;

/// The cells of one group of edits, by their old address.
pub struct GroupCells {
    pub addresses: Vec<Address>,
    /// The edits change the cells' format, and not what they hold.
    pub is_format: bool,
}

/// The diff of two aligned sheets, and the cells of each of its groups. Also adds to the summary of `diff`.
pub fn diff_paired(
    findings: CellFindings,
    diff: &mut Diff,
    listing: &mut ListingBudget,
) -> (SheetDiff, Vec<GroupCells>) {
    let CellFindings { ref sheets, edits, .. } = findings;
    let Alignment { old, new, rows, columns, .. } = sheets.alignment;
    let summary = &mut diff.summary;
    for ((_, edit), addresses) in &edits {
        let count = addresses.len() as u64;
        match edit {
            _ if edit.changes_content() => summary.cells_changed += count,
            Edit::FormulaAdjusted => summary.formulas_adjusted += count,
            _ => summary.formats_changed += count,
        }
    }
    let (rows_added, rows_removed) = (total_length(&rows.added), total_length(&rows.removed));
    summary.rows_added += rows_added;
    summary.rows_removed += rows_removed;
    summary.rows_moved += rows.moved;
    summary.columns_added += total_length(&columns.added);
    summary.columns_removed += total_length(&columns.removed);
    summary.columns_moved += columns.moved;
    summary.sheets_renamed += u64::from(sheets.alignment.is_renamed());

    // The budget goes to what matters most: a few edits of each group, removed rows, the other edits, and then added
    // rows.
    let mut groups = group_edits(sheets, edits);
    list_edits(sheets, &mut groups, FIRST_LISTED, listing);
    let mut row_changes = list_rows(Change::Removed, old, rows.removed.iter().cloned(), listing);
    list_edits(sheets, &mut groups, usize::MAX, listing);
    row_changes.extend(list_rows(Change::Added, new, rows.added.iter().cloned(), listing));
    let moves = rows.moves.iter().map(|run| RowMove { old: run.old + 1, new: run.new + 1, count: run.length });
    let cells_of = |group: &Group| GroupCells {
        addresses: group.addresses.iter().map(|pair| pair.old).collect(),
        is_format: matches!(group.edit, Edit::Format(_)),
    };
    let cells = groups.iter().map(cells_of).collect();
    let mut sheet = SheetDiff {
        name: new.name.clone(),
        old_name: old.name.clone(),
        change: String::new(),
        notes: notes(sheets.alignment),
        rows_added,
        rows_removed,
        columns: list_columns(sheets.alignment, listing),
        rows: row_changes,
        moves: moves.take_while(|_| listing.try_reserve(0)).collect(),
        edits: groups.into_iter().map(|group| group.output).collect(),
    };
    let is_same =
        sheet.notes.is_empty() && sheet.columns.is_empty() && sheet.edits.is_empty() && rows_added + rows_removed == 0;
    sheet.change = if is_same { Change::Same } else { Change::Changed }.name().to_owned();
    (sheet, cells)
}

/// The diff of a sheet that was added or removed.
pub fn diff_unpaired(change: Change, sheet: &Sheet, listing: &mut ListingBudget) -> SheetDiff {
    let name = sheet.name.clone();
    let count = sheet.rows().len() as u64;
    let rows = list_rows(change, sheet, sheet.rows().map(|row| row.number..row.number + 1), listing);
    let base = SheetDiff { change: change.name().to_owned(), rows, ..SheetDiff::default() };
    match change {
        Change::Added => SheetDiff { name, rows_added: count, ..base },
        _ => SheetDiff { old_name: name.clone(), name, rows_removed: count, ..base },
    }
}

fn total_length(ranges: &[Range<u32>]) -> u64 {
    ranges.iter().map(|range| range.len() as u64).sum()
}

/// A column's heading, cut to 200 bytes. Empty if it has none.
pub fn header_of(header: Option<Row>, column: u32) -> String {
    let text = header.map_or("", |header| header.cell(column).value.text);
    text[..text.floor_char_boundary(200)].to_owned()
}

/// Sentences about the sheet as a whole: renamed, hidden or reordered.
fn notes(alignment @ Alignment { old, new, rows, sort, .. }: &Alignment) -> Vec<String> {
    let order = match (sort, rows.moves.as_slice()) {
        (_, []) => None,
        (_, [run]) if rows.moved == 1 => Some(format!("row {} moved to row {}", run.old + 1, run.new + 1)),
        (Some(sort), _) => {
            let column = column_name(&column_letters(sort.column), &header_of(new.header(), sort.column));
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

/// Edits in one column that share a description.
struct Group {
    column: u32,
    edit: Edit,
    addresses: Vec<AddressPair>,
    /// The group as the diff reports it. `list_edits` fills in its cells.
    output: EditGroup,
}

/// Groups the edits by column and by what happened. Within a column the smallest group comes first, because it is the
/// one most likely to be a mistake.
fn group_edits(sheets: &SheetPair, edits: BTreeMap<(u32, Edit), Vec<AddressPair>>) -> Vec<Group> {
    let header = sheets.alignment.new.header();
    let mut groups = Vec::new();
    for ((column, edit), addresses) in edits {
        let (kind, _) = edit.kind_and_description();
        for PatternGroup { description, edits: addresses } in split_by_pattern(sheets, edit, addresses) {
            let output = EditGroup {
                column: column_letters(column),
                header: header_of(header, column),
                kind: kind.name().to_owned(),
                description,
                count: addresses.len() as u64,
                ..EditGroup::default()
            };
            groups.push(Group { column, edit, addresses, output });
        }
    }
    groups.sort_by_key(|group| (group.column, !group.edit.changes_content(), group.addresses.len()));
    for column_groups in groups.chunk_by_mut(|one, next| one.column == next.column) {
        mark_odd_groups(column_groups, header);
    }
    groups
}

/// Splits plain changes of value by the patterns that they fit. Edits of any other kind stay together.
fn split_by_pattern(sheets: &SheetPair, edit: Edit, mut addresses: Vec<AddressPair>) -> Vec<PatternGroup<AddressPair>> {
    addresses.sort_unstable_by_key(|pair| pair.new);
    let values = |pair| sheets.cells_at(pair).map(|cell| cell.value).into();
    let (mut groups, rest) =
        if edit == Edit::Value { patterns::split(addresses, values) } else { (Vec::new(), addresses) };
    let description =
        if groups.is_empty() { edit.kind_and_description().1 } else { "changed in other ways".to_owned() };
    groups.push(PatternGroup { description, edits: rest });
    groups.retain(|group| !group.edits.is_empty());
    groups
}

/// Marks the groups of one column that are far smaller than its largest. An edit of the header is never odd.
fn mark_odd_groups(groups: &mut [Group], header: Option<Row>) {
    let sizes = groups.iter().filter(|group| group.edit.changes_content()).map(|group| group.addresses.len());
    let largest = sizes.max().unwrap_or_default();
    for Group { edit, addresses, output, .. } in groups {
        let is_header = addresses.len() == 1 && header.is_some_and(|header| header.number == addresses[0].new.row);
        output.odd = edit.changes_content() && !is_header && addresses.len() * ODD_RATIO <= largest;
    }
}

/// Lists cells in each group until it has `max_cells`, or the budget runs out. Small groups are served first.
fn list_edits(sheets: &SheetPair, groups: &mut [Group], max_cells: usize, listing: &mut ListingBudget) {
    let mut by_size: Vec<_> = groups.iter_mut().collect();
    by_size.sort_by_key(|group| (!group.edit.changes_content(), group.addresses.len()));
    for Group { edit, addresses, output, .. } in by_size {
        for &pair in addresses.iter().take(max_cells).skip(output.cells.len()) {
            let [old, new] = sheets.cells_at(pair);
            if !listing.try_reserve_cells([old, new].into_iter()) {
                break;
            }
            let mut change = CellChange { old: old.into(), new: new.into() };
            if let (Edit::Format(aspects), [Some(before), Some(after)]) = (*edit, sheets.styles([&old, &new])) {
                change.old.format = before.describe(aspects);
                change.new.format = after.describe(aspects);
                listing.try_reserve(change.old.format.len() + change.new.format.len());
            }
            output.cells.push(change);
        }
    }
}

fn list_rows(
    change: Change,
    sheet: &Sheet,
    ranges: impl Iterator<Item = Range<u32>>,
    listing: &mut ListingBudget,
) -> Vec<RowChange> {
    let listed = ranges.take_while(|range| listing.try_reserve_cells(sheet.row(range.start).cells()));
    let row_change = |range: Range<u32>| {
        let cells = sheet.row(range.start).cells().map(Into::into).collect();
        RowChange {
            change: change.name().to_owned(),
            row: range.start + 1,
            count: range.len() as u32,
            cells,
            id: String::new(),
        }
    };
    listed.map(row_change).collect()
}

fn list_columns(Alignment { old, new, columns, .. }: &Alignment, listing: &mut ListingBudget) -> Vec<ColumnChange> {
    let mut changes = list_whole_columns(Change::Removed, old, &columns.removed, listing);
    changes.extend(list_whole_columns(Change::Added, new, &columns.added, listing));
    let header = new.header();
    for run in &columns.moves {
        changes.extend((0..run.length).map(|offset| ColumnChange {
            change: Change::Moved.name().to_owned(),
            old: column_letters(run.old + offset),
            new: column_letters(run.new + offset),
            count: 1,
            header: header_of(header, run.new + offset),
            ..ColumnChange::default()
        }));
    }
    changes
}

/// Lists added or removed columns with their cells.
fn list_whole_columns(
    change: Change,
    sheet: &Sheet,
    ranges: &[Range<u32>],
    listing: &mut ListingBudget,
) -> Vec<ColumnChange> {
    if ranges.is_empty() {
        return Vec::new();
    }
    let header = sheet.header();
    let mut by_column = BTreeMap::new();
    for range in ranges {
        let mut column = ColumnChange {
            change: change.name().to_owned(),
            count: range.len() as u32,
            header: header_of(header, range.start),
            ..ColumnChange::default()
        };
        match change {
            Change::Added => column.new = column_letters(range.start),
            _ => column.old = column_letters(range.start),
        }
        by_column.insert(range.start, column);
    }
    for cell in sheet.cells() {
        let Some(column) = by_column.get_mut(&cell.at.column) else { continue };
        column.cell_count += 1;
        if listing.try_reserve_cells([cell].into_iter()) {
            column.cells.push(cell.into());
        }
    }
    by_column.into_values().collect()
}
