//! The sentences that the terminal and the page share.

use anvil_protocol::{CellChange, ColumnChange, Diff, DiffFile, EditGroup, RowChange, SheetDiff};

use super::words::{Thousands, cell_excerpt, counted, excerpt, quoted, visible};

/// How much is kept before the first difference of two long texts.
const LEAD_CHARACTERS: usize = 15;

pub fn title(diff: &Diff) -> String {
    let (old, new) = (visible(&diff.old.name), visible(&diff.new.name));
    if old == new { old } else { format!("{old} → {new}") }
}

pub fn verdict(diff: &Diff) -> String {
    let summary = &diff.summary;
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
    let counts = counts
        .iter()
        .filter(|count| count.0 > 0)
        .map(|(count, noun, fate)| format!("{} {fate}", counted(*count, noun)));
    let mut phrases: Vec<_> = counts.collect();
    if !diff.error.is_empty() {
        return format!("Cannot be compared: {}", visible(&diff.error));
    } else if diff.same {
        return match diff.old.sha256 == diff.new.sha256 {
            true => "No changes: the files are identical".to_owned(),
            false => "No changes in what was compared, though the files' bytes differ".to_owned(),
        };
    } else if phrases.is_empty() {
        phrases.push(
            match [diff.old.format.as_str(), diff.new.format.as_str()] {
                ["text", "text"] => "No line changed, but the files differ",
                ["bytes" | "text", _] | [_, "bytes" | "text"] => "The files differ",
                _ => "No cell changed, but the files differ",
            }
            .to_owned(),
        );
    }
    phrases.extend((!diff.warnings.is_empty()).then(|| counted(diff.warnings.len() as u64, "warning")));
    phrases.join(", ")
}

/// What a reader needs to know of the two files themselves.
pub fn facts(diff: &Diff) -> Vec<String> {
    let files = [("old", &diff.old), ("new", &diff.new)];
    let describe = |(age, file): (&str, &DiffFile)| match file.format.as_str() {
        _ if diff.old.format == "bytes" || diff.new.format == "bytes" => {
            Some(format!("{age}: {} bytes, SHA-256 {}", Thousands(file.size), file.sha256))
        }
        "csv" if diff.old.dialect == diff.new.dialect => (age == "old").then(|| format!("read as {}", file.dialect)),
        "csv" => Some(format!("{age}: read as {}", file.dialect)),
        _ => None,
    };
    files.into_iter().filter_map(describe).collect()
}

pub fn not_compared(diff: &Diff) -> Option<String> {
    (!diff.not_compared.is_empty()).then(|| format!("Not compared: {}", diff.not_compared.join("; ")))
}

/// `None` for a CSV file's only sheet.
pub fn sheet_title(sheet: &SheetDiff) -> Option<String> {
    let name = if sheet.name.is_empty() { &sheet.old_name } else { &sheet.name };
    let fate = if sheet.change == "changed" { String::new() } else { format!(" {}", sheet.change) };
    (!name.is_empty()).then(|| format!("Sheet {}{fate}", quoted(name)))
}

pub fn column_name(letters: &str, header: &str) -> String {
    if header.is_empty() { format!("column {letters}") } else { format!("column {letters} {}", quoted(header)) }
}

pub fn column_change(column: &ColumnChange) -> String {
    let place = if column.old.is_empty() { &column.new } else { &column.old };
    match (column.change.as_str(), column.cell_count) {
        ("moved", _) => format!("{} moved to {}", column_name(place, &column.header), column.new),
        (change, 0) => format!("{} {change} at {place}", counted(column.count.into(), "empty column")),
        (change, cells) => format!("{} {change}, with {}", column_name(place, &column.header), counted(cells, "cell")),
    }
}

pub fn row_numbers(row: &RowChange) -> String {
    if row.count == 1 { format!("row {}", row.row) } else { format!("rows {} to {}", row.row, row.row + row.count - 1) }
}

pub fn group_title(group: &EditGroup) -> String {
    let odd = if group.odd { " (unlike the rest)" } else { "" };
    let (column, cells) = (column_name(&group.column, &group.header), counted(group.count, "cell"));
    format!("{column}, {cells}: {}{odd}", group.description)
}

pub fn place(change: &CellChange) -> String {
    let (old, new) = (&change.old.address, &change.new.address);
    if old == new { new.clone() } else { format!("{new} (was {old})") }
}

/// The two sides of an edit, cut to `length` characters around their first difference.
pub fn sides(group: &EditGroup, CellChange { old, new }: &CellChange, length: usize) -> [String; 2] {
    if !old.format.is_empty() {
        return [old, new].map(|cell| visible(&cell.format));
    }
    if group.kind == "result" {
        return [old, new]
            .map(|cell| if cell.value.is_empty() { "(empty)".to_owned() } else { excerpt(&cell.value, 0, length) });
    }
    let [ours, theirs] = [old, new].map(|cell| if cell.formula.is_empty() { &cell.value } else { &cell.formula });
    let common = ours.chars().zip(theirs.chars()).take_while(|(ours, theirs)| ours == theirs).count();
    let start = if common + LEAD_CHARACTERS > length { common - LEAD_CHARACTERS } else { 0 };
    [old, new].map(|cell| cell_excerpt(cell, start, length))
}

pub const TRUNCATED: &str = "There are more changes than could be listed. The counts are complete.";
