//! What a grid needs to know of a diff in order to agree with it. The cells themselves come from the files.

use std::{collections::HashMap, ops::Range};

use anvil_protocol::{Dialect, Diff, DiffFile, FormulaResult, SheetDiff};
use serde::{Deserialize, Serialize};

use crate::{
    align::{Mapping, Run},
    model::{Change, EditKind, FileFormat, column_index},
};

#[derive(Deserialize, Serialize)]
pub struct GridRequest {
    /// `None` if the new file is shown by itself.
    pub old: Option<DiffFile>,
    pub new: DiffFile,
    /// What the user said about how the files are written: old, then new.
    pub(super) dialects: [Dialect; 2],
    /// As in the diff: the new file's sheets, and then those that were removed.
    pub(super) sheets: Vec<SheetChanges>,
    /// The new file is merged, and `written_formulas` and `results` are complete.
    pub(super) has_known_edits: bool,
}

#[derive(Default, Deserialize, Serialize)]
pub(super) struct SheetChanges {
    /// `None` for an added sheet.
    pub old_name: Option<String>,
    /// `None` if the diff does not list all the rows that were added or removed.
    pub rows: Option<AxisChanges>,
    pub columns: AxisChanges,
    /// How many edits the diff counts. `None` for text, whose lines are only added and removed.
    pub edit_count: Option<u64>,
    /// The new addresses of the formulas that the script wrote or replaced.
    pub written_formulas: Vec<String>,
    pub results: Vec<FormulaResult>,
}

/// Positions count from 0.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct AxisChanges {
    removed: Vec<Range<u32>>,
    pub added: Vec<Range<u32>>,
    /// Old position, new position and length.
    moves: Vec<(u32, u32, u32)>,
}

impl GridRequest {
    pub fn of_file(file: DiffFile) -> Self {
        Self { old: None, new: file, dialects: Default::default(), sheets: Vec::new(), has_known_edits: false }
    }

    /// If the files could not be compared, the grid has the new one by itself.
    pub fn of_diff(diff: &Diff, dialects: [Dialect; 2]) -> Self {
        let is_text = [&diff.old, &diff.new].iter().all(|file| file.format == FileFormat::Text.name());
        let mut results = HashMap::<_, Vec<_>>::new();
        for result in &diff.results {
            results.entry(&result.sheet).or_default().push(FormulaResult { sheet: String::new(), ..result.clone() });
        }
        let sheets = diff.sheets.iter().map(|sheet| of_sheet(sheet, results.remove(&sheet.name).unwrap_or_default()));
        let sheets: Vec<_> = if is_text { vec![of_lines(diff)] } else { sheets.collect() };
        Self {
            old: (diff.error.is_empty() && !sheets.is_empty()).then(|| diff.old.clone()),
            new: diff.new.clone(),
            dialects,
            sheets,
            has_known_edits: !diff.truncated && diff.merge.as_ref().is_some_and(|report| report.merged),
        }
    }
}

fn span(start: u32, count: u32) -> Range<u32> {
    start..start.saturating_add(count)
}

fn of_sheet(sheet: &SheetDiff, results: Vec<FormulaResult>) -> SheetChanges {
    let mut rows = AxisChanges::default();
    for row in &sheet.rows {
        let list = if Change::of(&row.change) == Change::Removed { &mut rows.removed } else { &mut rows.added };
        list.push(span(row.row.saturating_sub(1), row.count));
    }
    rows.moves.extend(sheet.moves.iter().map(|run| (run.old.saturating_sub(1), run.new.saturating_sub(1), run.count)));
    let listed: u64 = sheet.rows.iter().map(|row| u64::from(row.count)).sum();

    let mut columns = AxisChanges::default();
    for column in &sheet.columns {
        match (column_index(&column.old), column_index(&column.new)) {
            (Some(old), Some(new)) => columns.moves.push((old, new, column.count)),
            (Some(old), None) => columns.removed.push(span(old, column.count)),
            (None, Some(new)) => columns.added.push(span(new, column.count)),
            (None, None) => {}
        }
    }
    let of_formulas = sheet.edits.iter().filter(|group| {
        let kind = EditKind::parse(&group.kind);
        matches!(kind, Some(EditKind::Formula | EditKind::FormulaAdded | EditKind::FormulaReplaced))
    });
    SheetChanges {
        old_name: (Change::of(&sheet.change) != Change::Added).then(|| sheet.old_name.clone()),
        rows: (listed == sheet.rows_added.saturating_add(sheet.rows_removed)).then_some(rows),
        columns,
        edit_count: Some(sheet.edits.iter().map(|group| group.count).fold(0, u64::saturating_add)),
        written_formulas: of_formulas.flat_map(|group| &group.cells).map(|cell| cell.new.address.clone()).collect(),
        results,
    }
}

fn of_lines(diff: &Diff) -> SheetChanges {
    let mut rows = AxisChanges::default();
    for line in &diff.lines {
        match (line.old, line.new) {
            (Some(old), None) => rows.removed.push(span(old.saturating_sub(1), 1)),
            (None, Some(new)) => rows.added.push(span(new.saturating_sub(1), 1)),
            _ => {}
        }
    }
    SheetChanges { old_name: Some(String::new()), rows: (!diff.truncated).then_some(rows), ..SheetChanges::default() }
}

impl AxisChanges {
    /// The positions that the diff does not mention fill the remaining places in order.
    pub fn mapping(&self) -> Mapping {
        let mut runs = Vec::from_iter(self.moves.iter().map(|&(old, new, length)| Run { old, new, length }));
        let old_taken = self.removed.iter().cloned().chain(runs.iter().map(|run| span(run.old, run.length)));
        let new_taken = self.added.iter().cloned().chain(runs.iter().map(|run| span(run.new, run.length)));
        let (mut old_free, mut new_free) = (gaps(old_taken.collect()), gaps(new_taken.collect()));
        let (mut old, mut new) = (old_free.next(), new_free.next());
        while let (Some(from), Some(to)) = (&mut old, &mut new) {
            let length = from.len().min(to.len()) as u32;
            runs.push(Run { old: from.start, new: to.start, length });
            (from.start, to.start) = (from.start + length, to.start + length);
            old = old.filter(|rest| !rest.is_empty()).or_else(|| old_free.next());
            new = new.filter(|rest| !rest.is_empty()).or_else(|| new_free.next());
        }
        Mapping::new(runs)
    }
}

/// The ranges between those that are taken. The last one has no end.
fn gaps(mut taken: Vec<Range<u32>>) -> impl Iterator<Item = Range<u32>> {
    taken.sort_by_key(|range| range.start);
    taken.push(u32::MAX..u32::MAX);
    let mut start = 0;
    let before = move |range: Range<u32>| std::mem::replace(&mut start, range.end)..range.start;
    taken.into_iter().map(before).filter(|gap| !gap.is_empty())
}
