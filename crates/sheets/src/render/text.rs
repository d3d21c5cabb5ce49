//! Renders a diff as lines of text, for a terminal or for a model.

use anvil_protocol::{Cell, Diff, SheetDiff};

use super::{
    cell_text::cell_excerpt,
    overview::Overview,
    phrases,
    results::{column_sum, result_lines, uncalculated},
};
use crate::{
    model::{Change, EditKind},
    wording::{Thousands, excerpt},
};

const SCREEN_LINES: usize = 24;

/// What a line is for. The caller chooses a colour for each.
#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Heading,
    Warning,
    Removed,
    Added,
    Plain,
    Faint,
}

/// How much of a diff is shown.
#[derive(Clone, Copy)]
pub struct Detail {
    /// A group with up to this many edits is shown in full. A larger group shows a quarter of this many.
    pub edits: usize,
    pub removed_rows: usize,
    /// Also the limit for the rows of a sheet that was removed.
    pub added_rows: usize,
    /// Characters of each cell. A line of a text file gets 25 times as many.
    pub characters: usize,
    /// Lines of a text file.
    pub lines: usize,
    /// Appended to "… and 5 more", to say how to see the rest.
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

struct LineWriter {
    lines: Vec<(Tone, String)>,
    detail: Detail,
}

/// The lines of a diff, without line ends.
pub fn lines(diff: &Diff, detail: Detail) -> Vec<(Tone, String)> {
    let mut writer = LineWriter { lines: vec![(Tone::Heading, phrases::title(diff))], detail };
    let mut overview = Overview::of(diff);
    let verdict = overview.lines[0].clone();
    writer.lines.append(&mut overview.lines);
    for warning in &diff.warnings[overview.warnings..] {
        writer.add(Tone::Warning, 0, phrases::warning(warning));
    }
    writer.results(diff, &overview);
    for sheet in phrases::changed_sheets(diff) {
        writer.sheet(sheet);
    }
    writer.text(diff);
    let groups = phrases::other_groups(diff);
    if !groups.is_empty() {
        writer.add(Tone::Heading, 0, "Groups".to_owned());
        let shown = groups.len().min(detail.removed_rows);
        groups[..shown].iter().for_each(|group| writer.add(Tone::Plain, 1, group.clone()));
        writer.more(1, (groups.len() - shown) as u64, "");
    }
    for note in phrases::notes(diff) {
        writer.add(Tone::Plain, 0, format!("Note: {note}"));
    }
    for footnote in phrases::file_details(diff) {
        writer.add(Tone::Faint, 0, format!("({footnote})"));
    }
    if let Some(not_compared) = phrases::not_compared(diff) {
        writer.add(Tone::Faint, 0, not_compared);
    }
    if diff.truncated {
        writer.add(Tone::Warning, 0, phrases::TRUNCATED.to_owned());
    }
    // On a terminal the first lines have scrolled away by now.
    if writer.lines.len() > SCREEN_LINES {
        writer.lines.push(verdict);
    }
    writer.lines
}

impl LineWriter {
    fn add(&mut self, tone: Tone, depth: usize, line: String) {
        self.lines.push((tone, "  ".repeat(depth) + &line));
    }

    /// Says how many items were left out, if any were.
    fn more(&mut self, depth: usize, count: u64, what: &str) {
        if count > 0 {
            self.add(Tone::Faint, depth, format!("… and {} more{what}{}", Thousands(count), self.detail.hint));
        }
    }

    fn cells(&self, cells: &[Cell]) -> String {
        let shown = |cell: &Cell| format!("{} {}", cell.address, cell_excerpt(cell, 0, self.detail.characters));
        cells.iter().map(shown).collect::<Vec<_>>().join(", ")
    }

    /// How many items of a list of `count` are shown.
    fn shown_count(&self, count: usize) -> usize {
        if count <= self.detail.edits { count } else { self.detail.edits / 4 }
    }

    /// The results and sums that the overview had no room for.
    fn results(&mut self, diff: &Diff, overview: &Overview) {
        let (start, rest) = (self.lines.len(), diff.results.len() - overview.results);
        let shown = self.shown_count(rest);
        self.lines.extend(result_lines(diff).skip(overview.results).take(shown));
        self.more(1, diff.results_changed.saturating_sub((overview.results + shown) as u64), " results");
        let sums = &diff.column_sums[overview.column_sums..];
        let shown = &sums[..sums.len().min(self.detail.edits)];
        shown.iter().for_each(|sum| self.add(Tone::Plain, 1, column_sum(sum)));
        self.more(1, (sums.len() - shown.len()) as u64, " sums");
        for group in diff.uncalculated.iter().skip(1) {
            self.add(Tone::Warning, 1, format!("not calculated: {}", uncalculated(group)));
        }
        if self.lines.len() > start {
            self.lines.insert(start, (Tone::Heading, "More results".to_owned()));
        }
    }

    fn sheet(&mut self, sheet: &SheetDiff) {
        if let Some(title) = phrases::sheet_title(sheet) {
            self.add(Tone::Heading, 0, title);
        }
        for note in &sheet.notes {
            self.add(Tone::Plain, 1, note.clone());
        }
        for column in &sheet.columns {
            let tone = tone_of(Change::of(&column.change));
            self.add(tone, 1, phrases::with_id(&column.id, &phrases::column_change(column)));
            let shown = &column.cells[..self.shown_count(column.cells.len())];
            if !shown.is_empty() {
                self.add(tone, 2, self.cells(shown));
                self.more(2, column.cell_count - shown.len() as u64, "");
            }
        }
        let max_removed = if Change::of(&sheet.change) == Change::Removed {
            self.detail.added_rows
        } else {
            self.detail.removed_rows
        };
        self.rows(sheet, Change::Removed, sheet.rows_removed, max_removed);
        self.rows(sheet, Change::Added, sheet.rows_added, self.detail.added_rows);
        for group in &sheet.edits {
            self.add(
                if group.odd { Tone::Warning } else { Tone::Plain },
                1,
                phrases::with_id(&group.id, &phrases::group_title(group)),
            );
            // Adjusted formulas are harmless, so fewer of them are shown.
            let max_shown = if EditKind::parse(&group.kind) == Some(EditKind::FormulaAdjusted) {
                self.detail.edits / 20
            } else {
                usize::MAX
            };
            let shown = &group.cells[..self.shown_count(group.cells.len()).min(max_shown)];
            for change in shown {
                let [old, new] = phrases::old_and_new_text(group, change, self.detail.characters);
                self.add(Tone::Plain, 2, format!("{}: {old} → {new}", phrases::cell_location(change)));
            }
            self.more(2, group.count - shown.len() as u64, "");
        }
    }

    /// Shows the added or the removed rows, of which there are `unshown` in all. Empty rows have a limit of their own,
    /// so that they cannot displace rows with content.
    fn rows(&mut self, sheet: &SheetDiff, change: Change, mut unshown: u64, max_shown: usize) {
        let (empty, full): (Vec<_>, Vec<_>) =
            sheet.rows.iter().filter(|row| Change::of(&row.change) == change).partition(|row| row.cells.is_empty());
        let mut shown: Vec<_> =
            empty.into_iter().take(self.detail.edits).chain(full.into_iter().take(max_shown)).collect();
        shown.sort_by_key(|row| row.row);
        for row in shown {
            let content =
                if row.cells.is_empty() { " (empty)".to_owned() } else { format!(": {}", self.cells(&row.cells)) };
            let line = format!("{} {}{content}", phrases::row_numbers(row), change.name());
            self.add(tone_of(change), 1, phrases::with_id(&row.id, &line));
            unshown -= u64::from(row.count);
        }
        self.more(1, unshown, &format!(" rows {}", change.name()));
    }

    fn text(&mut self, diff: &Diff) {
        let mut last_old = None;
        let mut unshown = diff.summary.lines_added + diff.summary.lines_removed;
        for line in diff.lines.iter().take(self.detail.lines) {
            if last_old.zip(line.old).is_some_and(|(last, next)| next > last + 1) {
                self.add(Tone::Faint, 1, "⋮".to_owned());
            }
            last_old = line.old.or(last_old);
            let change = Change::of(&line.change);
            let sign = match change {
                Change::Removed => '-',
                Change::Added => '+',
                _ => ' ',
            };
            unshown -= u64::from(sign != ' ');
            let text = excerpt(&line.text, 0, self.detail.characters.saturating_mul(25));
            self.add(tone_of(change), 0, format!("{sign} {:>4} {text}", line.new.or(line.old).unwrap_or_default()));
        }
        self.more(1, unshown, " changed lines");
    }
}

fn tone_of(change: Change) -> Tone {
    match change {
        Change::Removed => Tone::Removed,
        Change::Added => Tone::Added,
        _ => Tone::Plain,
    }
}
