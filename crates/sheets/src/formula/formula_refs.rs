//! Tells whether a formula still points at the data that it used to.

use std::{cell::OnceCell, collections::HashMap, ops::RangeInclusive};

use crate::{
    address::{Address, letters},
    align::{Alignment, Axis},
    book::Book,
    formula::{self, Reference, Span},
    hash::hash,
    render::quoted,
};

pub struct Targets<'a> {
    /// By old sheet.
    alignments: &'a [Option<Alignment<'a>>],
    indexes: Vec<OnceCell<Index>>,
    by_name: HashMap<String, usize>,
    is_anything_displaced: bool,
}

/// Running sums over the rows that survived, which compare two ranges' rows in two look-ups each.
struct Index {
    by_old: Sums,
    by_new: Sums,
    /// Counts the columns that are no longer where they were.
    displaced_columns: Sums,
    /// Counts the rows, and the columns, that hold something: old, then new.
    used_rows: [Sums; 2],
    used_columns: [Sums; 2],
}

struct Sums(Vec<(u32, u64)>);

impl Sums {
    fn new(items: impl Iterator<Item = (u32, u64)>) -> Self {
        let (mut items, mut sum) = (items.collect::<Vec<_>>(), 0u64);
        items.sort_unstable();
        for item in &mut items {
            sum = sum.wrapping_add(item.1);
            item.1 = sum;
        }
        Self(items)
    }

    fn over(&self, range: &RangeInclusive<u32>) -> u64 {
        let before = |end: u32| self.0[..self.0.partition_point(|item| item.0 < end)].last().map_or(0, |item| item.1);
        before(range.end() + 1).wrapping_sub(before(*range.start()))
    }
}

impl Index {
    fn new(Alignment { old, new, rows, columns, .. }: &Alignment) -> Self {
        let kept = rows.pairs.iter().filter(|(row, _)| old.row(*row).cells().len() > 0);
        let sizes = [old.column_sizes(), new.column_sizes()];
        let is_used = |column: u32| sizes[0].get(column as usize).is_some_and(|size| *size > 0);
        let displaced = columns.pairs.iter().filter(|(old, new)| old != new);
        Self {
            by_old: Sums::new(kept.clone().map(|(old, _)| (*old, hash(old)))),
            by_new: Sums::new(kept.map(|(old, new)| (*new, hash(old)))),
            displaced_columns: Sums::new(
                displaced.filter(|(old, _)| is_used(*old)).flat_map(|(old, new)| [(*old, 1), (*new, 1)]),
            ),
            used_rows: [old, new].map(|sheet| Sums::new(sheet.rows().map(|row| (row.number, 1)))),
            used_columns: sizes.map(|sizes| Sums::new((0..).zip(sizes.into_iter().map(u64::from)))),
        }
    }
}

impl<'a> Targets<'a> {
    pub fn new(old: &Book, alignments: &'a [Option<Alignment<'a>>]) -> Self {
        let is_still = |found: &Alignment| {
            found.old.name == found.new.name && found.rows.is_unchanged() && found.columns.is_unchanged()
        };
        Self {
            alignments,
            indexes: alignments.iter().map(|_| OnceCell::new()).collect(),
            by_name: old.sheets.iter().map(|sheet| sheet.name.to_lowercase()).zip(0..).collect(),
            is_anything_displaced: !alignments.iter().all(|found| found.as_ref().is_some_and(is_still)),
        }
    }

    fn sheet_of(&self, reference: &Reference, home: Option<usize>) -> Option<usize> {
        reference.sheet.as_ref().map_or(home, |name| self.by_name.get(&name.to_lowercase()).copied())
    }

    /// For a formula whose text has not changed: what became of its data, if it no longer points there.
    pub fn why_stale(&self, formula: &str, home: Option<usize>) -> Option<String> {
        let references = if self.is_anything_displaced { formula::split(formula).0 } else { Vec::new() };
        references.iter().find_map(|reference| self.fate(reference, self.sheet_of(reference, home)?))
    }

    fn fate(&self, reference: &Reference, sheet: usize) -> Option<String> {
        let Some(alignment) = &self.alignments[sheet] else {
            return Some("the sheet that it names was removed".to_owned());
        };
        if reference.sheet.as_ref().is_some_and(|name| name.to_lowercase() != alignment.new.name.to_lowercase()) {
            return Some(format!("the sheet that it names is now called {}", quoted(&alignment.new.name)));
        }
        let index = self.indexes[sheet].get_or_init(|| Index::new(alignment));
        let is_emptied =
            |used: &[Sums; 2], span: &Span| used[0].over(&span.range) > 0 && used[1].over(&span.range) == 0;
        let has_other_rows = reference.rows.as_ref().is_some_and(|rows| {
            index.by_old.over(&rows.range) != index.by_new.over(&rows.range)
                || (index.by_old.over(&rows.range) == 0 && is_emptied(&index.used_rows, rows))
        });
        let has_other_columns = reference.columns.as_ref().is_some_and(|columns| {
            index.displaced_columns.over(&columns.range) > 0
                || (is_emptied(&index.used_columns, columns) && followed(&alignment.columns, columns).is_none())
        });
        (has_other_rows || has_other_columns).then(|| {
            let area = reference.text.rsplit('!').next().unwrap_or_default();
            let place = |axis, span: &Option<Span>| span.as_ref().map(|span| followed(axis, span));
            match (place(&alignment.columns, &reference.columns), place(&alignment.rows, &reference.rows)) {
                (Some(None), _) | (_, Some(None)) => format!("what {area} held was removed"),
                (Some(Some(columns)), Some(Some(rows))) if !area.contains(':') => {
                    format!("what {area} held is now in {}", Address { column: *columns.start(), row: *rows.start() })
                }
                (Some(Some(columns)), _) if !has_other_rows => {
                    format!("the data of {area} now starts in column {}", letters(*columns.start()))
                }
                _ => format!("{area} now covers other rows"),
            }
        })
    }

    /// True when `new` is what a spreadsheet program would have made of `old`, had it moved the data itself.
    pub fn follows(&self, old: &str, new: &str, home: usize) -> bool {
        let ((ours, around_ours), (theirs, around_theirs)) = (formula::split(old), formula::split(new));
        around_ours == around_theirs && ours.iter().zip(&theirs).all(|(old, new)| self.is_followed_by(old, new, home))
    }

    fn is_followed_by(&self, old: &Reference, new: &Reference, home: usize) -> bool {
        let Some(alignment) = self.sheet_of(old, Some(home)).and_then(|sheet| self.alignments[sheet].as_ref()) else {
            return old == new;
        };
        let is_same_sheet = match &new.sheet {
            Some(name) => name.to_lowercase() == alignment.new.name.to_lowercase(),
            None => self.sheet_of(old, Some(home)) == Some(home),
        };
        let is_moved = |axis, old: &Option<Span>, new: &Option<Span>| match (old, new) {
            (Some(old), Some(new)) => old.is_fixed == new.is_fixed && followed(axis, old).as_ref() == Some(&new.range),
            _ => old == new,
        };
        is_same_sheet
            && is_moved(&alignment.rows, &old.rows, &new.rows)
            && is_moved(&alignment.columns, &old.columns, &new.columns)
    }
}

/// Where a span's two ends went. An end that was removed gives way to its neighbour within the span.
fn followed(axis: &Axis, span: &Span) -> Option<RangeInclusive<u32>> {
    let (first, last) = (axis.first_from(*span.range.start())?, axis.last_until(*span.range.end())?);
    (first.0 <= last.0).then_some(first.1..=last.1)
}
