//! The titles and sentences that the text, HTML and summary renderers share.

use std::collections::HashSet;

use anvil_protocol::{CellChange, ColumnChange, Diff, DiffSummary, DiffWarning, EditGroup, RowChange, SheetDiff};

use super::cell_text::cell_excerpt;
use crate::{
    model::{Change, EditKind, FileFormat},
    wording::{Thousands, abbreviated_list, counted, excerpt, excerpt_start, quoted, visible},
};

/// The files' names.
pub fn title(diff: &Diff) -> String {
    let (old, new) = (visible(&diff.old.name), visible(&diff.new.name));
    if old == new { old } else { format!("{old} → {new}") }
}

/// The one-line summary, such as "3 cells changed, 1 row removed, 1 warning".
pub fn verdict(diff: &Diff) -> String {
    if !diff.error.is_empty() {
        return format!("Cannot be compared: {}", visible(&diff.error));
    }
    if diff.same && diff.merge.as_ref().is_some_and(|report| report.merged) {
        return "No changes: there is no edit to merge".to_owned();
    }
    if diff.same && diff.old.sha256 == diff.new.sha256 {
        return "No changes: the files are identical".to_owned();
    }
    if diff.same {
        return "No changes in what was compared, though the files' bytes differ".to_owned();
    }
    let mut phrases = change_counts(&diff.summary);
    if phrases.is_empty() {
        let phrase = match formats(diff) {
            [Some(FileFormat::Text), Some(FileFormat::Text)] => "No line changed, but the files differ",
            [Some(FileFormat::Bytes | FileFormat::Text), _] | [_, Some(FileFormat::Bytes | FileFormat::Text)] => {
                "The files differ"
            }
            _ => "No cell changed, but the files differ",
        };
        phrases.push(phrase.to_owned());
    }
    let effects = [(diff.results_changed, "result changed|results changed"), (diff.new_errors, "new error")];
    phrases.extend(effects.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun)));
    if !diff.warnings.is_empty() {
        phrases.push(counted(diff.warnings.len() as u64, "warning"));
    }
    phrases.join(", ")
}

pub fn warning(warning: &DiffWarning) -> String {
    format!("! {}: {}", warning.kind, warning.message)
}

/// What the merge kept and adjusted, or why there was none.
pub fn merge_line(diff: &Diff) -> Option<String> {
    let report = diff.merge.as_ref().filter(|_| diff.error.is_empty())?;
    let left_out = Vec::from_iter(
        report.groups.iter().filter(|group| group.left_out).map(|group| with_id(&group.id, "").trim().to_owned()),
    );
    Some(match (report.merged, left_out.is_empty()) {
        (true, true) => format!("Merged: {}", report.summary),
        (true, false) => format!("Merged without {}: {}", abbreviated_list(&left_out), report.summary),
        (false, _) => format!("As written, and not merged, because {}", report.reason),
    })
}

/// The merge's notes, and then the diff's own.
pub fn notes(diff: &Diff) -> impl Iterator<Item = String> {
    let of_merge = diff.merge.iter().flat_map(|report| &report.notes);
    let hint = of_merge
        .clone()
        .next()
        .map(|_| "to take the script's own file instead, use `anvil apply --as-written`".to_owned());
    of_merge.cloned().chain(hint).chain(diff.notes.iter().cloned())
}

/// A line for each group that the sheets' diffs do not label, and for each that is left out.
pub fn other_groups(diff: &Diff) -> Vec<String> {
    let ids = |sheet: &'_ SheetDiff| {
        let of_lines = sheet.columns.iter().map(|column| &column.id).chain(sheet.rows.iter().map(|row| &row.id));
        HashSet::<String>::from_iter(of_lines.chain(sheet.edits.iter().map(|group| &group.id)).cloned())
    };
    let labelled: HashSet<_> = diff.sheets.iter().flat_map(ids).collect();
    let groups = diff.merge.iter().flat_map(|report| &report.groups).filter(|group| !labelled.contains(&group.id));
    groups
        .map(|group| with_id(&group.id, &group.description) + if group.left_out { " (left out)" } else { "" })
        .collect()
}

/// Puts a group's id before its title, if it has one.
pub fn with_id(id: &str, title: &str) -> String {
    if id.is_empty() { title.to_owned() } else { format!("[{id}] {title}") }
}

/// A phrase for each count that is not zero.
fn change_counts(summary: &DiffSummary) -> Vec<String> {
    let counts = [
        (summary.cells_changed, "cell", "changed"),
        (summary.rows_removed, "row", "removed"),
        (summary.rows_added, "row", "added"),
        (summary.rows_moved, "row", "moved"),
        (summary.columns_removed, "column", "removed"),
        (summary.columns_added, "column", "added"),
        (summary.columns_moved, "column", "moved"),
        (summary.sheets_removed, "sheet", "removed"),
        (summary.sheets_added, "sheet", "added"),
        (summary.sheets_renamed, "sheet", "renamed"),
        (summary.formats_changed, "format", "changed"),
        (summary.formulas_adjusted, "formula", "adjusted"),
        (summary.lines_removed, "line", "removed"),
        (summary.lines_added, "line", "added"),
    ];
    let nonzero = counts.iter().filter(|(count, ..)| *count > 0);
    nonzero.map(|(count, noun, verb)| format!("{} {verb}", counted(*count, noun))).collect()
}

/// The formats of the old and the new file. `None` if a file was never read.
fn formats(diff: &Diff) -> [Option<FileFormat>; 2] {
    [&diff.old, &diff.new].map(|file| FileFormat::parse(&file.format))
}

/// Footnotes about the files themselves: how a CSV file was read, or the size and hash of a binary file.
pub fn file_details(diff: &Diff) -> Vec<String> {
    let formats = formats(diff);
    let files = [("old", &diff.old), ("new", &diff.new)].into_iter();
    if formats.contains(&Some(FileFormat::Bytes)) {
        return files
            .map(|(label, file)| format!("{label}: {} bytes, SHA-256 {}", Thousands(file.size), file.sha256))
            .collect();
    }
    if formats[0] == Some(FileFormat::Csv) && diff.old.dialect == diff.new.dialect {
        return vec![format!("read as {}", diff.old.dialect)];
    }
    let csv_files = files.zip(formats).filter(|(_, format)| *format == Some(FileFormat::Csv));
    csv_files.map(|((label, file), _)| format!("{label}: read as {}", file.dialect)).collect()
}

/// The sheets that are worth showing.
pub fn changed_sheets(diff: &Diff) -> impl Iterator<Item = &SheetDiff> {
    diff.sheets.iter().filter(|sheet| Change::of(&sheet.change) != Change::Same)
}

pub fn not_compared(diff: &Diff) -> Option<String> {
    (!diff.not_compared.is_empty()).then(|| format!("Not compared: {}", diff.not_compared.join("; ")))
}

/// `None` for the single, unnamed sheet of a CSV file.
pub fn sheet_title(sheet: &SheetDiff) -> Option<String> {
    let name = if sheet.name.is_empty() { &sheet.old_name } else { &sheet.name };
    let suffix = match Change::of(&sheet.change) {
        Change::Changed => String::new(),
        change => format!(" {}", change.name()),
    };
    (!name.is_empty()).then(|| format!("Sheet {}{suffix}", quoted(name)))
}

pub fn column_name(letters: &str, header: &str) -> String {
    if header.is_empty() { format!("column {letters}") } else { format!("column {letters} {}", quoted(header)) }
}

pub fn column_change(column: &ColumnChange) -> String {
    let letters = if column.old.is_empty() { &column.new } else { &column.old };
    match (Change::of(&column.change), column.cell_count) {
        (Change::Moved, _) => format!("{} moved to {}", column_name(letters, &column.header), column.new),
        (change, 0) => format!("{} {} at {letters}", counted(column.count.into(), "empty column"), change.name()),
        (change, cells) => {
            format!("{} {}, with {}", column_name(letters, &column.header), change.name(), counted(cells, "cell"))
        }
    }
}

pub fn row_numbers(row: &RowChange) -> String {
    if row.count == 1 { format!("row {}", row.row) } else { format!("rows {} to {}", row.row, row.row + row.count - 1) }
}

pub fn group_title(group: &EditGroup) -> String {
    let odd = if group.odd { " (unlike the rest)" } else { "" };
    let column = column_name(&group.column, &group.header);
    let cells = counted(group.count, "cell");
    format!("{column}, {cells}: {}{odd}", group.description)
}

/// The cell's new address, and its old one if it moved.
pub fn cell_location(change: &CellChange) -> String {
    let (old, new) = (&change.old.address, &change.new.address);
    if old == new { new.clone() } else { format!("{new} (was {old})") }
}

/// The old and new text of an edit, each cut to `length` characters around their first difference.
pub fn old_and_new_text(group: &EditGroup, CellChange { old, new }: &CellChange, length: usize) -> [String; 2] {
    if !old.format.is_empty() {
        return [old, new].map(|cell| visible(&cell.format));
    }
    if EditKind::parse(&group.kind) == Some(EditKind::Result) {
        return [old, new]
            .map(|cell| if cell.value.is_empty() { "(empty)".to_owned() } else { excerpt(&cell.value, 0, length) });
    }
    let [old_text, new_text] = [old, new].map(|cell| if cell.formula.is_empty() { &cell.value } else { &cell.formula });
    let start = excerpt_start(old_text, new_text, length);
    [old, new].map(|cell| cell_excerpt(cell, start, length))
}

pub const TRUNCATED: &str = "There are more changes than could be listed. The counts are complete.";
