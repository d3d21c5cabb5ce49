//! Checks whether a formula still points at the same data after rows, columns or sheets have changed.
//!
//! A spreadsheet program rewrites references when it moves data. openpyxl and pandas do not, which leaves a formula
//! "stale": its text is the same, but it now reads other cells.

use std::{cell::OnceCell, collections::HashMap, ops::RangeInclusive};

use super::{
    reference::{Reference, Span},
    tokens::{TokenKind, references, tokens},
};
use crate::{
    align::{Alignment, Axis},
    hash::hash,
    model::{Address, Area, LAST_COLUMN, LAST_ROW, Workbook, column_letters},
    wording::quoted,
};

pub struct FormulaRefs<'a> {
    /// Indexed by old sheet. `None` for a sheet that was removed.
    alignments: &'a [Option<Alignment<'a>>],
    /// Indexed by old sheet, and built when a formula first refers to that sheet.
    indexes: Vec<OnceCell<RangeIndex>>,
    /// Each old sheet's index, by its name in lower case.
    by_name: HashMap<String, usize>,
    /// If false, no formula can be stale.
    is_anything_displaced: bool,
}

/// Prefix sums that tell, in a few binary searches, whether a range still covers the same rows and columns.
struct RangeIndex {
    /// A hash of each surviving row's identity, placed at its old row number in `by_old` and at its new one in
    /// `by_new`. A range covers the same rows as before if the two sums over it are equal.
    by_old: PrefixSums,
    by_new: PrefixSums,
    /// Counts the non-empty columns that moved, at both their old and their new position.
    displaced_columns: PrefixSums,
    /// Counts the non-empty rows: old, then new.
    used_rows: [PrefixSums; 2],
    /// Counts each column's cells: old, then new.
    used_columns: [PrefixSums; 2],
}

/// Positions in order, each with the wrapping sum of all values up to and including it.
struct PrefixSums(Vec<(u32, u64)>);

impl PrefixSums {
    fn new(items: impl Iterator<Item = (u32, u64)>) -> Self {
        let mut items = items.collect::<Vec<_>>();
        let mut sum = 0u64;
        items.sort_unstable();
        for item in &mut items {
            sum = sum.wrapping_add(item.1);
            item.1 = sum;
        }
        Self(items)
    }

    fn sum_over(&self, range: &RangeInclusive<u32>) -> u64 {
        let before = |end: u32| self.0[..self.0.partition_point(|item| item.0 < end)].last().map_or(0, |item| item.1);
        before(range.end() + 1).wrapping_sub(before(*range.start()))
    }
}

impl RangeIndex {
    fn new(Alignment { old, new, rows, columns, .. }: &Alignment) -> Self {
        let kept = rows.pairs.iter().filter(|(row, _)| old.row(*row).cells().len() > 0);
        let sizes = [old.column_sizes(), new.column_sizes()];
        let is_used = |column: u32| sizes[0].get(column as usize).is_some_and(|size| *size > 0);
        let displaced = columns.pairs.iter().filter(|(old, new)| old != new);
        Self {
            by_old: PrefixSums::new(kept.clone().map(|(old, _)| (*old, hash(old)))),
            by_new: PrefixSums::new(kept.map(|(old, new)| (*new, hash(old)))),
            displaced_columns: PrefixSums::new(
                displaced.filter(|(old, _)| is_used(*old)).flat_map(|(old, new)| [(*old, 1), (*new, 1)]),
            ),
            used_rows: [old, new].map(|sheet| PrefixSums::new(sheet.rows().map(|row| (row.number, 1)))),
            used_columns: sizes.map(|sizes| PrefixSums::new((0..).zip(sizes.into_iter().map(u64::from)))),
        }
    }
}

impl<'a> FormulaRefs<'a> {
    pub fn new(old: &Workbook, alignments: &'a [Option<Alignment<'a>>]) -> Self {
        let is_unchanged = |alignment: &Alignment| {
            alignment.old.name == alignment.new.name
                && alignment.rows.is_unchanged()
                && alignment.columns.is_unchanged()
        };
        Self {
            alignments,
            indexes: alignments.iter().map(|_| OnceCell::new()).collect(),
            by_name: old.sheets.iter().map(|sheet| sheet.name.to_lowercase()).zip(0..).collect(),
            is_anything_displaced: !alignments.iter().all(|alignment| alignment.as_ref().is_some_and(is_unchanged)),
        }
    }

    /// The index of the old sheet that a reference points into.
    fn sheet_of(&self, reference: &Reference, home_sheet: Option<usize>) -> Option<usize> {
        reference.sheet.as_ref().map_or(home_sheet, |name| self.by_name.get(&name.to_lowercase()).copied())
    }

    /// For a formula whose text has not changed: if it is stale, a phrase that says what became of its data.
    /// `home_sheet` is the index of the old sheet that holds the formula. Charts and defined names have none.
    pub fn why_stale(&self, formula: &str, home_sheet: Option<usize>) -> Option<String> {
        if !self.is_anything_displaced {
            return None;
        }
        references(formula)
            .find_map(|reference| self.why_reference_is_stale(&reference, self.sheet_of(&reference, home_sheet)?))
    }

    fn why_reference_is_stale(&self, reference: &Reference, sheet: usize) -> Option<String> {
        let Some(alignment) = &self.alignments[sheet] else {
            return Some("the sheet that it names was removed".to_owned());
        };
        if reference.sheet.as_ref().is_some_and(|name| name.to_lowercase() != alignment.new.name.to_lowercase()) {
            return Some(format!("the sheet that it names is now called {}", quoted(&alignment.new.name)));
        }
        let index = self.indexes[sheet].get_or_init(|| RangeIndex::new(alignment));
        let is_emptied = |used: &[PrefixSums; 2], span: &Span| {
            used[0].sum_over(&span.range) > 0 && used[1].sum_over(&span.range) == 0
        };
        let has_other_rows = reference.rows.as_ref().is_some_and(|rows| {
            index.by_old.sum_over(&rows.range) != index.by_new.sum_over(&rows.range)
                || (index.by_old.sum_over(&rows.range) == 0 && is_emptied(&index.used_rows, rows))
        });
        let has_other_columns = reference.columns.as_ref().is_some_and(|columns| {
            index.displaced_columns.sum_over(&columns.range) > 0
                || (is_emptied(&index.used_columns, columns) && moved_span(&alignment.columns, columns).is_none())
        });
        (has_other_rows || has_other_columns).then(|| describe_displacement(reference, alignment, has_other_rows))
    }

    /// True if `new` is what a spreadsheet program would have turned `old` into, had it moved the data itself.
    pub fn is_adjusted(&self, old: &str, new: &str, home_sheet: Option<usize>) -> bool {
        self.follows_data(old, new, home_sheet, |_, moved, new| moved == new)
    }

    /// Like `is_adjusted`, but a range may also have grown if its sheet has new rows or columns.
    pub fn is_adjusted_or_extended(&self, old: &str, new: &str, home_sheet: Option<usize>) -> bool {
        self.follows_data(old, new, home_sheet, |axis, moved, new| {
            moved == new || (!axis.added.is_empty() && new.contains(moved.start()) && new.contains(moved.end()))
        })
    }

    /// `accepts` is given an axis, the positions that a reference's data moved to, and those that it now covers.
    fn follows_data(&self, old: &str, new: &str, home_sheet: Option<usize>, accepts: SpanTest) -> bool {
        let mut new_tokens = tokens(new);
        let all_follow = tokens(old).all(|old| {
            new_tokens.next().is_some_and(|new| match (&old.kind, &new.kind) {
                (TokenKind::Reference(old), TokenKind::Reference(new)) => {
                    self.reference_follows_data(old, new, home_sheet, accepts)
                }
                _ => old == new,
            })
        });
        all_follow && new_tokens.next().is_none()
    }

    fn reference_follows_data(&self, old: &Reference, new: &Reference, home: Option<usize>, accepts: SpanTest) -> bool {
        let Some(alignment) = self.sheet_of(old, home).and_then(|sheet| self.alignments[sheet].as_ref()) else {
            return old == new;
        };
        let is_same_sheet = match &new.sheet {
            Some(name) => name.to_lowercase() == alignment.new.name.to_lowercase(),
            None => self.sheet_of(old, home) == home,
        };
        let is_moved = |axis, old: &Option<Span>, new: &Option<Span>| match (old, new) {
            (Some(old), Some(new)) => {
                old.is_absolute == new.is_absolute
                    && moved_span(axis, old).is_some_and(|moved| accepts(axis, &moved, &new.range))
            }
            _ => old == new,
        };
        is_same_sheet
            && is_moved(&alignment.rows, &old.rows, &new.rows)
            && is_moved(&alignment.columns, &old.columns, &new.columns)
    }

    /// Where a spreadsheet program would have moved a part's anchor. Empty if all of its cells were removed.
    pub fn moved_anchor(&self, anchor: &str, sheet: usize) -> String {
        let Some(alignment) = &self.alignments[sheet] else { return String::new() };
        if !self.is_anything_displaced {
            return anchor.to_owned();
        }
        let moved = references(anchor).filter_map(|reference| {
            let ends = |axis, span: &Option<Span>, last: u32| match span {
                Some(span) => moved_span(axis, span).map(|moved| (*moved.start(), last.min(*moved.end()))),
                None => Some((0, last)),
            };
            let (top, bottom) = ends(&alignment.rows, &reference.rows, LAST_ROW)?;
            let (left, right) = ends(&alignment.columns, &reference.columns, LAST_COLUMN)?;
            let area = Area { first: Address { column: left, row: top }, last: Address { column: right, row: bottom } };
            Some(match (reference.rows, reference.columns) {
                (_, None) => format!("{}:{}", top + 1, bottom + 1),
                (None, _) => format!("{}:{}", column_letters(left), column_letters(right)),
                _ => area.to_string(),
            })
        });
        let mut areas = Vec::from_iter(moved);
        areas.sort_unstable();
        areas.join(" ")
    }
}

type SpanTest = fn(&Axis, &RangeInclusive<u32>, &RangeInclusive<u32>) -> bool;

/// Says where the data of a stale reference went.
fn describe_displacement(reference: &Reference, alignment: &Alignment, has_other_rows: bool) -> String {
    let area = reference.area_text();
    let is_removed = |axis, span: &Option<Span>| span.as_ref().is_some_and(|span| moved_span(axis, span).is_none());
    if is_removed(&alignment.columns, &reference.columns) || is_removed(&alignment.rows, &reference.rows) {
        return format!("what {area} held was removed");
    }
    let new_start = |axis, span: &Option<Span>| Some(*moved_span(axis, span.as_ref()?)?.start());
    match (new_start(&alignment.columns, &reference.columns), new_start(&alignment.rows, &reference.rows)) {
        (Some(column), Some(row)) if !area.contains(':') => {
            format!("what {area} held is now in {}", Address { column, row })
        }
        (Some(column), _) if !has_other_rows => {
            format!("the data of {area} now starts in column {}", column_letters(column))
        }
        _ => format!("{area} now covers other rows"),
    }
}

/// `None` if the whole span was removed.
fn moved_span(axis: &Axis, span: &Span) -> Option<RangeInclusive<u32>> {
    axis.mapping.span(&span.range)
}
