//! A diff as lines for a terminal, or for a model.

use anvil_protocol::{Cell, Diff, SheetDiff};

use super::{
    outline,
    words::{Thousands, cell_excerpt, excerpt},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Heading,
    Warning,
    Removed,
    Added,
    Plain,
    Faint,
}

/// How much of each kind is shown.
#[derive(Clone, Copy)]
pub struct Detail {
    /// A group up to this size is shown whole, and of a larger one a quarter as many.
    pub edits: usize,
    pub removed_rows: usize,
    pub added_rows: usize,
    pub characters: usize,
    pub lines: usize,
    /// How to see the rest.
    pub hint: &'static str,
}

impl Detail {
    pub const USUAL: Self =
        Self { edits: 20, removed_rows: 200, added_rows: 20, characters: 80, lines: 400, hint: " (--all shows them)" };
    pub const ALL: Self = Self {
        edits: usize::MAX,
        removed_rows: usize::MAX,
        added_rows: usize::MAX,
        characters: usize::MAX,
        lines: usize::MAX,
        hint: "",
    };
}

struct Writer {
    lines: Vec<(Tone, String)>,
    detail: Detail,
}

pub fn lines(diff: &Diff, detail: Detail) -> Vec<(Tone, String)> {
    let mut writer = Writer { lines: vec![(Tone::Heading, outline::title(diff))], detail };
    for warning in &diff.warnings {
        writer.add(Tone::Warning, 0, format!("! {}: {}", warning.kind, warning.message));
    }
    diff.sheets.iter().filter(|sheet| sheet.change != "same").for_each(|sheet| writer.sheet(sheet));
    writer.text(diff);
    diff.notes.iter().for_each(|note| writer.add(Tone::Plain, 0, format!("Note: {note}")));
    outline::facts(diff).into_iter().for_each(|fact| writer.add(Tone::Faint, 0, format!("({fact})")));
    if let Some(gaps) = outline::not_compared(diff) {
        writer.add(Tone::Faint, 0, gaps);
    }
    if diff.truncated {
        writer.add(Tone::Warning, 0, outline::TRUNCATED.to_owned());
    }
    writer.add(if diff.error.is_empty() { Tone::Heading } else { Tone::Warning }, 0, outline::verdict(diff));
    writer.lines
}

impl Writer {
    fn add(&mut self, tone: Tone, depth: usize, line: String) {
        self.lines.push((tone, "  ".repeat(depth) + &line));
    }

    fn more(&mut self, depth: usize, count: u64, what: &str) {
        if count > 0 {
            self.add(Tone::Faint, depth, format!("… and {} more{what}{}", Thousands(count), self.detail.hint));
        }
    }

    fn cells(&self, cells: &[Cell]) -> String {
        let shown = |cell: &Cell| format!("{} {}", cell.address, cell_excerpt(cell, 0, self.detail.characters));
        cells.iter().map(shown).collect::<Vec<_>>().join(", ")
    }

    fn shown_of(&self, count: usize) -> usize {
        if count <= self.detail.edits { count } else { self.detail.edits / 4 }
    }

    fn sheet(&mut self, sheet: &SheetDiff) {
        outline::sheet_title(sheet).into_iter().for_each(|title| self.add(Tone::Heading, 0, title));
        sheet.notes.iter().for_each(|note| self.add(Tone::Plain, 1, note.clone()));
        for column in &sheet.columns {
            let tone = tone_of(&column.change);
            self.add(tone, 1, outline::column_change(column));
            let shown = &column.cells[..self.shown_of(column.cells.len())];
            if !shown.is_empty() {
                self.add(tone, 2, self.cells(shown));
                self.more(2, column.cell_count - shown.len() as u64, "");
            }
        }
        let most_removed = if sheet.change == "removed" { self.detail.added_rows } else { self.detail.removed_rows };
        self.rows(sheet, "removed", sheet.rows_removed, most_removed);
        self.rows(sheet, "added", sheet.rows_added, self.detail.added_rows);
        for group in &sheet.edits {
            self.add(if group.odd { Tone::Warning } else { Tone::Plain }, 1, outline::group_title(group));
            let most = if group.kind == "formula_adjusted" { self.detail.edits / 20 } else { usize::MAX };
            let shown = &group.cells[..self.shown_of(group.cells.len()).min(most)];
            for change in shown {
                let [old, new] = outline::sides(group, change, self.detail.characters);
                self.add(Tone::Plain, 2, format!("{}: {old} → {new}", outline::place(change)));
            }
            self.more(2, group.count - shown.len() as u64, "");
        }
    }

    /// Rows with content are never crowded out by empty ones.
    fn rows(&mut self, sheet: &SheetDiff, change: &str, mut unshown: u64, most: usize) {
        let (empty, full): (Vec<_>, Vec<_>) =
            sheet.rows.iter().filter(|row| row.change == change).partition(|row| row.cells.is_empty());
        let mut shown: Vec<_> = empty.into_iter().take(self.detail.edits).chain(full.into_iter().take(most)).collect();
        shown.sort_by_key(|row| row.row);
        for row in shown {
            let content =
                if row.cells.is_empty() { " (empty)".to_owned() } else { format!(": {}", self.cells(&row.cells)) };
            self.add(tone_of(change), 1, format!("{} {change}{content}", outline::row_numbers(row)));
            unshown -= u64::from(row.count);
        }
        self.more(1, unshown, &format!(" rows {change}"));
    }

    fn text(&mut self, diff: &Diff) {
        let (mut last_old, mut unshown) = (None, diff.summary.lines_added + diff.summary.lines_removed);
        for line in diff.lines.iter().take(self.detail.lines) {
            if last_old.zip(line.old).is_some_and(|(last, next)| next > last + 1) {
                self.add(Tone::Faint, 1, "⋮".to_owned());
            }
            last_old = line.old.or(last_old);
            let sign = match tone_of(&line.change) {
                Tone::Removed => '-',
                Tone::Added => '+',
                _ => ' ',
            };
            unshown -= u64::from(sign != ' ');
            let text = excerpt(&line.text, 0, self.detail.characters.saturating_mul(25));
            self.add(
                tone_of(&line.change),
                0,
                format!("{sign} {:>4} {text}", line.new.or(line.old).unwrap_or_default()),
            );
        }
        self.more(1, unshown, " changed lines");
    }
}

fn tone_of(change: &str) -> Tone {
    match change {
        "removed" => Tone::Removed,
        "added" => Tone::Added,
        _ => Tone::Plain,
    }
}
