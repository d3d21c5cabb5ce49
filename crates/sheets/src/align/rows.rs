//! Pairs rows. Three stories are tried (rows came and went, all stayed in place, rows moved) and the shortest is told.

use std::{cmp::Ordering, ops::Range};

use super::{
    axis::Extent,
    likeness::{Judge, Side},
    sequence::{Keyed, Matching, Pair, best_path, equal_pairs, gaps, in_order, subsequence, unique_pairs},
};
use crate::{book::Sheet, hash::hash, value::Value};

/// A gap of more rows than this is first split at runs of rows that occur only once.
const LONG_GAP: usize = 64;
const MAX_RUN_ROWS: usize = 256;
/// Rows that are left over are compared each with each, if that takes no more cells than this.
const MAX_LEFTOVER_CELLS: usize = 4_000_000;

#[derive(Clone, Copy)]
pub struct Sort {
    /// In the new sheet.
    pub column: u32,
    pub is_descending: bool,
}

pub struct Paired {
    /// Row numbers.
    pub pairs: Vec<Pair>,
    pub extents: [Extent; 2],
    pub sort: Option<Sort>,
}

pub fn pair(old_sheet: &Sheet, new_sheet: &Sheet, columns: &[Pair]) -> Paired {
    let uses_formulas = old_sheet.has_formulas && new_sheet.has_formulas;
    let old = Side::new(old_sheet, columns.iter().map(|pair| pair.0), uses_formulas);
    let new = Side::new(new_sheet, columns.iter().map(|pair| pair.1), uses_formulas);
    let (pairs, sort) = if old.exact == new.exact {
        ((0..old.rows.len() as u32).map(|row| (row, row)).collect(), None)
    } else {
        let index = |side: &Side, sheet: &Sheet| {
            let header = sheet.header()?.number;
            side.rows.iter().position(|row| row.number == header).map(|index| index as u32)
        };
        shortest_story(&old, &new, columns, index(&old, old_sheet).zip(index(&new, new_sheet)))
    };
    let numbered = |(ours, theirs): Pair| (old.rows[ours as usize].number, new.rows[theirs as usize].number);
    let extents = [(&old, old_sheet), (&new, new_sheet)].map(|(side, sheet)| {
        let solid = side.rows.iter().map(|row| (row.number, true));
        let mut used: Vec<_> = solid.chain(side.others.iter().map(|&row| (row, false))).collect();
        used.sort();
        Extent { used, length: sheet.height }
    });
    Paired { pairs: pairs.into_iter().map(numbered).collect(), extents, sort }
}

fn shortest_story(old: &Side, new: &Side, columns: &[Pair], headers: Option<Pair>) -> (Vec<Pair>, Option<Sort>) {
    let nothing = Matching::new(old.rows.len(), new.rows.len());
    let mut sure = nothing.clone();
    let [ours, theirs] = [old, new].map(|side| side.exact.iter().copied().zip(0..).collect());
    sure.extend(unique_pairs(ours, theirs));
    let judge = Judge::new(old, new, columns, &sure.free());
    let story = Story { judge: &judge, columns: columns.len() };
    let [ours, theirs] = story.loose_keys(&sure.free());
    sure.extend(unique_pairs(ours, theirs));
    sure.extend_by_score(story.convincing(judge.suspects.iter().copied()));

    let sort = find_sort(old, new, columns, headers.map_or((0, 0), |(old, new)| (old + 1, new + 1)));
    let mut in_place = nothing;
    let same_places = (0..old.rows.len() as u32).map(|row| (row, row)).filter(|_| old.rows.len() == new.rows.len());
    let mut stories = Vec::from_iter(story.ordered(&sure));
    if stories.first().is_none_or(|ordered| story.leaves_doubt(ordered, &sure)) {
        in_place.extend(same_places.filter(|pair| judge.compare(*pair).is_plausible()));
        stories.extend([in_place, story.reordered(sure)]);
    }
    let told = stories.into_iter().map(|mut matching| {
        // New names for all the columns are still edits of the header.
        matching.extend(headers.filter(|(old, new)| old == new));
        let pairs = matching.pairs();
        let moved = pairs.len() - in_order(&pairs).len();
        let moving_cost = if sort.is_some() { moved.min(1) } else { moved };
        (story.cost(&pairs) + moving_cost as f64, pairs, moved)
    });
    let shortest = told.min_by(|one, other| one.0.total_cmp(&other.0));
    shortest.map(|(_, pairs, moved)| (pairs, sort.filter(|_| moved > 0))).unwrap_or_default()
}

struct Story<'a> {
    judge: &'a Judge<'a>,
    columns: usize,
}

impl Story<'_> {
    /// Roughly, how many cells a reader has to look at.
    fn cost(&self, pairs: &[Pair]) -> f64 {
        let unpaired = self.judge.old.rows.len() + self.judge.new.rows.len() - 2 * pairs.len();
        let edited = pairs.iter().filter(|pair| !self.judge.is_exact(**pair));
        let edits: f64 = edited.map(|pair| f64::from(self.judge.compare(*pair).differing_cells).max(0.5)).sum();
        edits + unpaired as f64 * (self.columns as f64 / 2.0).max(1.0)
    }

    /// False when nearly every row is known by its content, and none of those has moved.
    fn leaves_doubt(&self, ordered: &Matching, sure: &Matching) -> bool {
        let sure = sure.pairs();
        sure.len() * 100 < ordered.pairs().len() * 99 || !sure.is_sorted_by_key(|pair| pair.1)
    }

    fn loose_keys(&self, rows: &[Vec<u32>; 2]) -> [Vec<Keyed>; 2] {
        [(self.judge.old, &rows[0]), (self.judge.new, &rows[1])]
            .map(|(side, rows)| rows.iter().map(|&row| (self.judge.loose(side, row), row)).collect())
    }

    fn convincing(&self, pairs: impl Iterator<Item = Pair>) -> Vec<(f64, Pair)> {
        let compared = pairs.map(|pair| (self.judge.compare(pair), pair));
        compared.filter(|(found, _)| found.is_convincing()).map(|(found, pair)| (found.likeness(), pair)).collect()
    }

    /// Rows came, went and were edited, and a few may have moved. `None` when clearly most have moved.
    fn ordered(&self, sure: &Matching) -> Option<Matching> {
        let (sure, (old, new)) = (sure.pairs(), sure.whole());
        // Among many repeats, a row that is unique on both sides may be two edits that happen to agree.
        let is_repetitive = sure.len() * 2 < old.len().min(new.len()) && old.len() > LONG_GAP;
        let anchors = if is_repetitive { Vec::new() } else { in_order(&sure) };
        if !is_repetitive && sure.len() > LONG_GAP && anchors.len() * 4 < sure.len() {
            return None;
        }
        let mut matching = Matching::new(old.len(), new.len());
        matching.extend(anchors.iter().copied());
        for (old, new) in gaps(&anchors, old, new).filter(|(old, new)| !(old.is_empty() || new.is_empty())) {
            let anchors = self.unique_runs(old.clone(), new.clone());
            gaps(&anchors, old, new).for_each(|(old, new)| matching.extend(self.fill(old, new)));
            matching.extend(anchors);
        }
        matching.extend(sure);
        self.pair_equals(&mut matching);
        Some(matching)
    }

    fn fill(&self, old: Range<u32>, new: Range<u32>) -> Vec<Pair> {
        let (old, new): (Vec<_>, Vec<_>) = (old.collect(), new.collect());
        subsequence(&old, &new, |old, new| self.judge.is_exact((old, new)))
            .unwrap_or_else(|| best_path(&old, &new, |old, new| self.judge.compare((old, new)).gain()))
    }

    /// Anchors for a long gap: the starts of runs that are too long to agree by chance.
    fn unique_runs(&self, old: Range<u32>, new: Range<u32>) -> Vec<Pair> {
        if old.len().min(new.len()) <= LONG_GAP {
            return Vec::new();
        }
        let rows = [old.collect::<Vec<_>>(), new.collect()];
        if let Some(pairs) = subsequence(&rows[0], &rows[1], |old, new| self.judge.is_exact((old, new))) {
            return pairs;
        }
        let keys = self.loose_keys(&rows);
        let needed_bits = ((keys[0].len() * keys[1].len()) as f64).log2() + 10.0;
        let length = (needed_bits / entropy(keys[0].clone())).ceil().min(MAX_RUN_ROWS as f64) as usize;
        let [ours, theirs] = keys.map(|keys| {
            let run = |run: &[Keyed]| (run.iter().fold(0, |so_far, row| hash((so_far, row.0))), run[0].1);
            keys.windows(length.max(1)).map(run).collect()
        });
        let mut pairs = unique_pairs(ours, theirs);
        pairs.sort_unstable();
        in_order(&pairs)
    }

    /// Each row may be anywhere.
    fn reordered(&self, mut matching: Matching) -> Matching {
        self.pair_equals(&mut matching);
        let [old, new] = matching.free();
        if old.len() * new.len() * self.columns <= MAX_LEFTOVER_CELLS {
            let all = old.iter().flat_map(|&old| new.iter().map(move |&new| (old, new)));
            matching.extend_by_score(self.convincing(all));
        }
        matching
    }

    fn pair_equals(&self, matching: &mut Matching) {
        let [old, new] = matching.free();
        let exact = |side: &Side, rows: Vec<u32>| rows.into_iter().map(|row| (side.exact[row as usize], row)).collect();
        matching.extend(equal_pairs(exact(self.judge.old, old), exact(self.judge.new, new)));
        let [ours, theirs] = self.loose_keys(&matching.free());
        matching.extend(equal_pairs(ours, theirs));
    }
}

/// In bits a row.
fn entropy(mut keys: Vec<Keyed>) -> f64 {
    keys.sort_unstable();
    let shares = keys.chunk_by(|one, next| one.0 == next.0).map(|same| same.len() as f64 / keys.len() as f64);
    shares.map(|share| share * share.recip().log2()).sum()
}

fn find_sort(old: &Side, new: &Side, columns: &[Pair], first_rows: Pair) -> Option<Sort> {
    // A last row that stayed may be a total.
    let skipped = usize::from(old.exact.last() == new.exact.last());
    let direction = |side: &Side, column: u32, first: u32| {
        let rows = side.rows.get(first as usize..side.rows.len().saturating_sub(skipped))?;
        let values = rows.iter().map(|row| row.cell(column).value).filter(|value| !value.text.trim().is_empty());
        [false, true].into_iter().find_map(|ignores_case| {
            let steps = values.clone().zip(values.clone().skip(1)).map(|(one, next)| order(one, next, ignores_case));
            let mut steps = steps.filter(|step| step.is_ne());
            let first = steps.next()?;
            steps.all(|step| step == first).then_some(first)
        })
    };
    columns.iter().find_map(|&(ours, theirs)| {
        let now = direction(new, theirs, first_rows.1)?;
        (direction(old, ours, first_rows.0) != Some(now)).then_some(Sort { column: theirs, is_descending: now.is_gt() })
    })
}

fn order(one: Value, other: Value, ignores_case: bool) -> Ordering {
    match (one.number(), other.number()) {
        (Some(one), Some(other)) => one.float.total_cmp(&other.float),
        _ if ignores_case => one.text.to_lowercase().cmp(&other.text.to_lowercase()),
        _ => one.text.cmp(other.text),
    }
}
