//! The first lines of a review: what changed, what that does to the results, and what is risky.

use anvil_protocol::{Diff, Uncalculated};

use super::{
    phrases,
    results::{column_sum, result_lines, uncalculated},
    text::Tone,
};
use crate::{
    model::Change,
    wording::{QUOTED_CHARACTERS, counted, qualified, visible},
};

/// With the file's name and the two lines that say which file would be replaced, this makes ten.
const MAX_LINES: usize = 7;
const LISTED_CHANGES: usize = 3;

/// The lines, and how many entries of each list they show. The detail goes on from there.
pub struct Overview {
    pub lines: Vec<(Tone, String)>,
    pub results: usize,
    pub column_sums: usize,
    pub warnings: usize,
}

impl Overview {
    pub fn of(diff: &Diff) -> Self {
        let verdict_tone = if diff.error.is_empty() { Tone::Heading } else { Tone::Warning };
        let mut lines = vec![(verdict_tone, phrases::verdict(diff))];
        let lengths = [diff.warnings.len(), diff.results.len(), diff.column_sums.len()];
        // With nothing else to say, the changes themselves follow at once.
        lines.extend(changes(diff).filter(|_| lengths[0] + lengths[1] > 0).map(|line| (Tone::Plain, line)));
        lines.extend(phrases::merge_line(diff).map(|line| {
            (if diff.merge.as_ref().is_some_and(|report| report.merged) { Tone::Plain } else { Tone::Warning }, line)
        }));
        let uncalculated = uncalculated_summary(&diff.uncalculated);

        // The lists take turns at the lines that are left.
        let turns = (0..MAX_LINES).flat_map(|round| (0..lengths.len()).filter(move |list| round < lengths[*list]));
        let mut shown = [0; 3];
        turns.take(MAX_LINES - lines.len() - usize::from(uncalculated.is_some())).for_each(|list| shown[list] += 1);
        let [mut warnings, results, column_sums] = shown;

        lines.extend(result_lines(diff).take(results));
        lines.extend(diff.column_sums[..column_sums].iter().map(|sum| (Tone::Plain, format!("  {}", column_sum(sum)))));
        lines.extend(uncalculated.map(|line| (Tone::Warning, line)));
        // If some warnings do not fit, the last line names their kinds.
        warnings -= usize::from(warnings < diff.warnings.len());
        lines.extend(diff.warnings[..warnings].iter().map(|warning| (Tone::Warning, phrases::warning(warning))));
        if warnings < diff.warnings.len() {
            let mut kinds: Vec<_> = diff.warnings[warnings..].iter().map(|warning| warning.kind.as_str()).collect();
            let count = counted(kinds.len() as u64, "more warning");
            kinds.dedup();
            lines.push((Tone::Warning, format!("! {count} below: {}", kinds.join(", "))));
        }
        Self { lines, results, column_sums, warnings }
    }
}

/// Fills in the `overview` field from the rest of the diff.
pub fn with_overview(diff: Diff) -> Diff {
    let overview = Overview::of(&diff).lines.into_iter().map(|(_, line)| line.trim_start().to_owned()).collect();
    Diff { overview, ..diff }
}

/// One line that names the largest changes, such as `Data!D2 8 → 99; row 5 removed`.
fn changes(diff: &Diff) -> Option<String> {
    let mut all = Vec::new();
    for sheet in phrases::changed_sheets(diff) {
        let of_sheet =
            |phrase: String| if sheet.name.is_empty() { phrase } else { format!("{} {phrase}", visible(&sheet.name)) };
        if Change::of(&sheet.change) != Change::Changed {
            all.extend(phrases::sheet_title(sheet).map(|title| (u64::MAX, title)));
            continue;
        }
        all.extend(sheet.notes.iter().map(|note| (u64::MAX, of_sheet(note.clone()))));
        all.extend(sheet.columns.iter().map(|column| (column.cell_count, of_sheet(phrases::column_change(column)))));
        for (change, count) in [(Change::Removed, sheet.rows_removed), (Change::Added, sheet.rows_added)] {
            let only_row =
                sheet.rows.iter().find(|row| Change::of(&row.change) == change && u64::from(row.count) == count);
            let rows = only_row.map_or_else(|| counted(count, "row"), phrases::row_numbers);
            all.extend((count > 0).then(|| (count, of_sheet(format!("{rows} {}", change.name())))));
        }
        all.extend(sheet.edits.iter().map(|group| match &group.cells[..] {
            [change] if group.count == 1 => {
                let [old, new] = phrases::old_and_new_text(group, change, QUOTED_CHARACTERS);
                (1, format!("{} {old} → {new}", qualified(&sheet.name, &change.new.address)))
            }
            _ => (group.count, of_sheet(phrases::group_title(group))),
        }));
    }
    all.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
    let more = if all.len() > LISTED_CHANGES { "; …" } else { "" };
    let largest: Vec<_> = all.into_iter().take(LISTED_CHANGES).map(|(_, phrase)| phrase).collect();
    (!largest.is_empty()).then(|| format!("Changed: {}{more}", largest.join("; ")))
}

fn uncalculated_summary(all: &[Uncalculated]) -> Option<String> {
    let count: u64 = all.iter().map(|group| group.count).sum();
    let more = if all.len() > 1 { "; …" } else { "" };
    Some(format!(
        "? {} not calculated, and may change too: {}{more}",
        counted(count, "formula"),
        uncalculated(all.first()?)
    ))
}
