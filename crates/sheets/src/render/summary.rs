//! A diff's summary for the console. Each warning, total and group comes with its place in the grid.

use std::collections::HashMap;

use anvil_protocol::{ChangeGroup, ColumnChange, Diff, DiffWarning, EditGroup, SheetDiff};
use serde::Serialize;

use super::{phrases, results};
use crate::{
    grid::Place,
    model::{Change, EditKind, WarningKind},
    wording::{QUOTED_CHARACTERS, counted, qualified, quoted},
};

/// The grid has all the results and odd cells. The summary lists this many.
const LISTED_RESULTS: usize = 100;
const LISTED_ODD_CELLS: usize = 100;

#[derive(Serialize)]
pub struct Summary {
    title: String,
    verdict: String,
    is_compared: bool,
    /// What the merge kept, or why there was none.
    merge: Option<String>,
    is_merged: bool,
    /// The merge took some differences for the library's work, and left them out.
    has_merge_notes: bool,
    warnings: Vec<Warning>,
    odd_cells: Vec<Comparison>,
    results: Vec<Comparison>,
    sums: Vec<Comparison>,
    groups: Vec<Group>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Warning {
    kind: String,
    message: String,
    places: Vec<Place>,
}

/// One value, before and after.
#[derive(Serialize)]
struct Comparison {
    label: String,
    old: String,
    new: String,
    is_error: bool,
    place: Place,
}

#[derive(Serialize)]
struct Group {
    /// Empty if the group cannot be left out.
    id: String,
    description: String,
    left_out: bool,
    is_format: bool,
    place: Option<Place>,
    /// For an added column: its sheet's old name and its header. Its letters depend on which other groups are taken.
    #[serde(skip)]
    added: Option<(String, String)>,
}

impl Summary {
    /// If some groups were left out of `diff`, it does not say where the groups are. `whole` is then the summary with
    /// every group, which does.
    pub fn of(diff: &Diff, whole: Option<&Self>) -> Self {
        let is_merged = diff.merge.as_ref().is_some_and(|report| report.merged);
        let listed: Vec<_> = diff.sheets.iter().flat_map(sheet_groups).collect();
        let offered = diff.merge.as_ref().map_or(&[][..], |report| &report.groups);
        let unlisted = diff.results_changed.saturating_sub(diff.results.len().min(LISTED_RESULTS) as u64);
        let unlisted = (unlisted > 0)
            .then(|| format!("{} marked in the grid", counted(unlisted, "more result is|more results are")));
        let merge_notes = diff.merge.as_ref().map_or(&[][..], |report| &report.notes);
        let notes = merge_notes.iter().chain(&diff.notes).cloned().chain(unlisted).chain(phrases::file_details(diff));
        Self {
            title: phrases::title(diff),
            verdict: phrases::verdict(diff),
            is_compared: diff.error.is_empty(),
            merge: merge_line(diff),
            is_merged,
            has_merge_notes: !merge_notes.is_empty(),
            warnings: diff.warnings.iter().map(warning).chain(uncalculated(diff)).collect(),
            odd_cells: odd_cells(diff).take(LISTED_ODD_CELLS).collect(),
            results: formula_results(diff).take(LISTED_RESULTS).collect(),
            sums: sums(diff).collect(),
            groups: if offered.is_empty() { listed } else { offered_groups(diff, offered, &listed, whole) },
            notes: notes.chain(phrases::not_compared(diff)).collect(),
        }
    }
}

/// The console shows no ids, so it does not name the groups that are left out by them.
fn merge_line(diff: &Diff) -> Option<String> {
    let partial =
        diff.merge.as_ref().filter(|report| report.merged && report.groups.iter().any(|group| group.left_out));
    let partial = partial.map(|report| format!("Merged without the unticked changes: {}", report.summary));
    partial.or_else(|| phrases::merge_line(diff))
}

fn new_place(sheet: &str, cell: impl ToString) -> Place {
    Place { sheet: Some(sheet.to_owned()), cell: cell.to_string(), first_row: None, is_old: false }
}

fn old_place(sheet: &str, cell: impl ToString) -> Place {
    Place { is_old: true, ..new_place(sheet, cell) }
}

fn warning(DiffWarning { kind, message, sheet, cells, .. }: &DiffWarning) -> Warning {
    let is_old = matches!(
        WarningKind::parse(kind),
        Some(WarningKind::WhitespaceRowRemoved | WarningKind::PartLost | WarningKind::SheetRemoved)
    );
    let whole_sheet = (cells.is_empty() && !sheet.is_empty()).then_some("");
    let places =
        cells.iter().map(String::as_str).chain(whole_sheet).map(|cell| Place { is_old, ..new_place(sheet, cell) });
    Warning { kind: kind.replace('_', " "), message: message.clone(), places: places.collect() }
}

fn uncalculated(diff: &Diff) -> impl Iterator<Item = Warning> {
    let by_prefix: HashMap<_, _> = diff.sheets.iter().map(|sheet| (qualified(&sheet.name, ""), &sheet.name)).collect();
    diff.uncalculated.iter().map(move |group| {
        let place = |location: &String| {
            let (prefix, cell) = location.split_at(location.rfind('!')? + 1);
            Some(new_place(by_prefix.get(prefix)?, cell))
        };
        let message = format!("{}, so the result may change too", results::uncalculated(group));
        Warning { kind: "not calculated".to_owned(), message, places: group.cells.iter().filter_map(place).collect() }
    })
}

/// The cells of the odd groups, from the smallest group on.
fn odd_cells(diff: &Diff) -> impl Iterator<Item = Comparison> {
    let all = diff.sheets.iter().flat_map(|sheet| sheet.edits.iter().map(move |group| (sheet, group)));
    let mut odd = Vec::from_iter(all.filter(|(_, group)| group.odd));
    odd.sort_by_key(|(_, group)| group.count);
    odd.into_iter().flat_map(|(sheet, group)| {
        group.cells.iter().map(move |change| {
            let [old, new] = phrases::old_and_new_text(group, change, QUOTED_CHARACTERS);
            let cell = &change.new.address;
            Comparison {
                label: qualified(&sheet.name, cell),
                old,
                new,
                is_error: false,
                place: new_place(&sheet.name, cell),
            }
        })
    })
}

fn formula_results(diff: &Diff) -> impl Iterator<Item = Comparison> {
    (0..).zip(&diff.results).map(|(index, result)| {
        let [old, new] = results::old_and_new_values(&result.old, &result.new);
        let (label, place) = (qualified(&result.sheet, &result.cell), new_place(&result.sheet, &result.cell));
        Comparison { label, old, new, is_error: index < diff.new_errors, place }
    })
}

fn sums(diff: &Diff) -> impl Iterator<Item = Comparison> {
    let has_one_sheet = diff.sheets.len() == 1;
    diff.column_sums.iter().map(move |sum| {
        let [old, new] = results::old_and_new_values(&sum.old, &sum.new);
        let name = if sum.header.is_empty() { format!("column {}", sum.column) } else { quoted(&sum.header) };
        let sheet = if has_one_sheet { String::new() } else { format!(" in {}", quoted(&sum.sheet)) };
        let label = format!("Sum of {name}{sheet}{}", results::not_numbers(sum.not_numbers));
        let place = Place { is_old: sum.new.is_empty(), ..new_place(&sum.sheet, &sum.column) };
        Comparison { label, old, new, is_error: false, place }
    })
}

/// The changes that a sheet's diff lists. Where it can, a place names the old file, which no choice of groups changes.
fn sheet_groups(sheet: &SheetDiff) -> Vec<Group> {
    let group = |id: &str, words: String, place| {
        let description = if sheet.name.is_empty() { words } else { format!("{}: {words}", quoted(&sheet.name)) };
        Group { id: id.to_owned(), description, left_out: false, is_format: false, place: Some(place), added: None }
    };
    let change = Change::of(&sheet.change);
    if matches!(change, Change::Added | Change::Removed) {
        let place = Place { is_old: change == Change::Removed, ..new_place(&sheet.name, "") };
        return vec![group("", format!("sheet {}", change.name()), place)];
    }
    let notes = sheet.notes.iter().map(|note| group("", note.clone(), old_place(&sheet.old_name, "")));
    let rows = [(Change::Removed, sheet.rows_removed), (Change::Added, sheet.rows_added)];
    let rows = rows.into_iter().filter(|(_, count)| *count > 0).map(|(change, count)| {
        let first = sheet.rows.iter().find(|row| Change::of(&row.change) == change);
        let place = Place { first_row: Some(change.name().to_owned()), ..old_place(&sheet.old_name, "") };
        group(first.map_or("", |row| &row.id), format!("{} {}", counted(count, "row"), change.name()), place)
    });
    let columns = sheet.columns.iter().map(|column @ ColumnChange { id, old, new, header, .. }| {
        let words = phrases::column_change(column);
        if !old.is_empty() {
            return group(id, words, old_place(&sheet.old_name, old));
        }
        let added = Some((sheet.old_name.clone(), header.clone()));
        Group { added, ..group(id, words, new_place(&sheet.name, new)) }
    });
    let edits = sheet.edits.iter().map(|edits @ EditGroup { id, kind, cells, column, .. }| {
        let first = cells.first().map(|first| old_place(&sheet.old_name, &first.old.address));
        let place = first.unwrap_or_else(|| new_place(&sheet.name, column));
        Group {
            is_format: EditKind::parse(kind) == Some(EditKind::Format),
            ..group(id, phrases::group_title(edits), place)
        }
    });
    notes.chain(rows).chain(columns).chain(edits).collect()
}

/// The groups that a merge offers, each with the place of its first change.
fn offered_groups(diff: &Diff, offered: &[ChangeGroup], listed: &[Group], whole: Option<&Summary>) -> Vec<Group> {
    let all = whole.map_or(listed, |whole| &whole.groups);
    let by_id: HashMap<_, _> = all.iter().rev().map(|group| (&group.id, group)).collect();
    // Rows that a truncated diff does not list have no id there.
    let by_description: HashMap<_, _> = all.iter().map(|group| (&group.description, group)).collect();
    let additions: HashMap<_, _> =
        listed.iter().rev().filter_map(|group| Some((group.added.as_ref()?, &group.place))).collect();
    let sheet_of = sheet_finder(diff);
    let groups = offered.iter().map(|ChangeGroup { id, description, left_out }| {
        let known = by_id.get(id).or(by_description.get(description));
        let added = known.and_then(|group| group.added.clone());
        let place = match (known, &added) {
            (_, Some(added)) if whole.is_some() => additions.get(added).and_then(|place| (*place).clone()),
            (Some(group), _) => group.place.clone(),
            _ => sheet_of(description),
        };
        // What was added has no place once it is left out.
        let is_added = |place: &Place| !place.is_old || place.first_row.as_deref() == Some(Change::Added.name());
        let place = place.filter(|place| !(*left_out && is_added(place)));
        let is_format = known.is_some_and(|group| group.is_format);
        Group { id: id.clone(), description: description.clone(), left_out: *left_out, is_format, place, added }
    });
    groups.collect()
}

/// Finds the sheet of a group that changes no cell. A `ChangeGroup` names its sheet only in its description.
fn sheet_finder(diff: &Diff) -> impl Fn(&str) -> Option<Place> {
    let names = Vec::from_iter(diff.sheets.iter().map(|sheet| [&sheet.old_name, &sheet.name].map(|name| quoted(name))));
    move |description| {
        let words = description.strip_prefix("sheet ").unwrap_or(description);
        let named = names.iter().position(|names| names.iter().any(|name| words.starts_with(name)));
        // A CSV file's only sheet has no name.
        let sheet =
            named.map(|index| &diff.sheets[index]).or(diff.sheets.first().filter(|sheet| sheet.name.is_empty()))?;
        Some(if Change::of(&sheet.change) == Change::Added {
            new_place(&sheet.name, "")
        } else {
            old_place(&sheet.old_name, "")
        })
    }
}
