//! Pairs rows. Three alignments are tried, and the one with the fewest changes is kept:
//!
//! 1. Rows kept their order, apart from a few, and some were added or removed.
//! 2. Every row stayed in its place.
//! 3. Rows may have moved anywhere, as after a sort.

use std::{cmp::Ordering, ops::Range};

use super::{
    axis::{Occupancy, UsedPosition},
    row_similarity::{HashedRows, RowScorer},
    sequence::{Keyed, Matching, Pair, best_path, equal_pairs, gaps, longest_increasing, subsequence, unique_pairs},
};
use crate::{
    hash::hash,
    model::{CellValue, Sheet},
    parallel::side_by_side,
};

/// A gap with more rows than this is first split at runs of rows that occur only once.
const LONG_GAP: usize = 64;
const MAX_RUN_ROWS: usize = 256;
/// Leftover rows are compared all against all, if that takes no more cell comparisons than this.
const MAX_LEFTOVER_CELLS: usize = 4_000_000;

/// The order that the new sheet's rows are in.
#[derive(Clone, Copy)]
pub struct Sort {
    /// The column in the new sheet.
    pub column: u32,
    pub is_descending: bool,
}

pub struct RowPairing {
    /// Pairs of row numbers.
    pub pairs: Vec<Pair>,
    /// The rows in use: old, then new.
    pub occupancy: [Occupancy; 2],
    pub sort: Option<Sort>,
}

/// `columns` are the paired columns. Rows are compared in those alone.
pub fn pair(old_sheet: &Sheet, new_sheet: &Sheet, columns: &[Pair]) -> RowPairing {
    let uses_formulas = old_sheet.has_formulas && new_sheet.has_formulas;
    let (mut old, mut new) = side_by_side(
        old_sheet.cell_count(),
        || HashedRows::new(old_sheet, columns.iter().map(|pair| pair.0), uses_formulas),
        || HashedRows::new(new_sheet, columns.iter().map(|pair| pair.1), uses_formulas),
    );
    let (pairs, sort) = if old.exact_hashes == new.exact_hashes {
        ((0..old.rows.len() as u32).map(|row| (row, row)).collect(), None)
    } else {
        old.scales = columns.iter().map(|pair| old.rounding_scale(&new, *pair)).collect();
        new.scales.clone_from(&old.scales);
        let header_index = |side: &HashedRows, sheet: &Sheet| {
            let header = sheet.header()?.number;
            side.rows.iter().position(|row| row.number == header).map(|index| index as u32)
        };
        best_alignment(&old, &new, columns, header_index(&old, old_sheet).zip(header_index(&new, new_sheet)))
    };
    let numbered = |(old_row, new_row): Pair| (old.rows[old_row as usize].number, new.rows[new_row as usize].number);
    // If both sheets are formatted down to the same row, their last rows were cleared and not removed.
    let formatted_height = |sheet: &Sheet| sheet.blanks.keys().map(|at| at.row + 1).fold(sheet.height, u32::max);
    let is_cleared = new_sheet.height < old_sheet.height && formatted_height(old_sheet) == formatted_height(new_sheet);
    let occupancy = [(&old, old_sheet), (&new, new_sheet)].map(|(side, sheet)| {
        let matchable = side.rows.iter().map(|row| UsedPosition { position: row.number, is_matchable: true });
        let unmatchable = side.unmatchable_rows.iter().map(|&position| UsedPosition { position, is_matchable: false });
        let mut used: Vec<_> = matchable.chain(unmatchable).collect();
        used.sort();
        Occupancy { used, length: if is_cleared { old_sheet.height } else { sheet.height } }
    });
    RowPairing { pairs: pairs.into_iter().map(numbered).collect(), occupancy, sort }
}

/// Tries the three alignments and returns the cheapest. `headers` holds the header rows, if both sheets have one.
fn best_alignment(
    old: &HashedRows,
    new: &HashedRows,
    columns: &[Pair],
    headers: Option<Pair>,
) -> (Vec<Pair>, Option<Sort>) {
    // Start with the pairs that content alone makes certain: exact matches, then loose ones, then shared rare values.
    let mut certain = Matching::new(old.rows.len(), new.rows.len());
    let [old_keys, new_keys] = [old, new].map(|side| side.exact_hashes.iter().copied().zip(0..).collect());
    certain.extend(unique_pairs(old_keys, new_keys));
    let scorer = RowScorer::new(old, new, columns, &certain.free());
    let matcher = RowMatcher { scorer: &scorer, columns: columns.len() };
    let [old_keys, new_keys] = matcher.loose_keys(&certain.free());
    certain.extend(unique_pairs(old_keys, new_keys));
    certain.extend_by_score(matcher.convincing(scorer.likely_pairs.iter().copied()));

    let mut alignments = Vec::from_iter(matcher.ordered(&certain));
    if alignments.first().is_none_or(|ordered| matcher.needs_alternatives(ordered, &certain)) {
        alignments.extend([matcher.in_place(), matcher.reordered(certain)]);
    }

    let sort = find_sort(old, new, columns, headers.map_or((0, 0), |(old, new)| (old + 1, new + 1)));
    let scored = alignments.into_iter().map(|mut matching| {
        // Pair the headers even if every column was renamed.
        matching.extend(headers.filter(|(old, new)| old == new));
        let pairs = matching.pairs();
        let moved = pairs.len() - longest_increasing(&pairs).len();
        // A sort is reported in one line, however many rows it moves.
        let moving_cost = if sort.is_some() { moved.min(1) } else { moved };
        (matcher.cost(&pairs) + moving_cost as f64, pairs, moved)
    });
    let cheapest = scored.min_by(|one, other| one.0.total_cmp(&other.0));
    cheapest.map(|(_, pairs, moved)| (pairs, sort.filter(|_| moved > 0))).unwrap_or_default()
}

/// Builds the three alignments, and computes their cost.
struct RowMatcher<'a> {
    scorer: &'a RowScorer<'a>,
    /// The number of paired columns.
    columns: usize,
}

impl RowMatcher<'_> {
    /// Roughly how many cells a reader of the diff would have to look at.
    fn cost(&self, pairs: &[Pair]) -> f64 {
        let unpaired = self.scorer.old.rows.len() + self.scorer.new.rows.len() - 2 * pairs.len();
        let edited = pairs.iter().filter(|pair| !self.scorer.is_exact(**pair));
        let edits: f64 = edited.map(|pair| f64::from(self.scorer.compare(*pair).differing_cells).max(0.5)).sum();
        edits + unpaired as f64 * (self.columns as f64 / 2.0).max(1.0)
    }

    /// Whether the other two alignments are worth trying. They are not if nearly every row was matched with certainty,
    /// and none of those rows moved.
    fn needs_alternatives(&self, ordered: &Matching, certain: &Matching) -> bool {
        let certain = certain.pairs();
        certain.len() * 100 < ordered.pairs().len() * 99 || !certain.is_sorted_by_key(|pair| pair.1)
    }

    fn loose_keys(&self, rows: &[Vec<u32>; 2]) -> [Vec<Keyed>; 2] {
        [(self.scorer.old, &rows[0]), (self.scorer.new, &rows[1])]
            .map(|(side, rows)| rows.iter().map(|&row| (self.scorer.loose_hash(side, row), row)).collect())
    }

    /// The pairs that are similar enough to be matched anywhere, each with its similarity.
    fn convincing(&self, pairs: impl Iterator<Item = Pair>) -> Vec<(f64, Pair)> {
        let compared = pairs.map(|pair| (self.scorer.compare(pair), pair));
        compared.filter(|(score, _)| score.is_convincing()).map(|(score, pair)| (score.similarity(), pair)).collect()
    }

    /// The first alignment: rows were added, removed and edited, and a few may have moved. `None` if most rows clearly
    /// moved.
    fn ordered(&self, certain: &Matching) -> Option<Matching> {
        let (old, new) = certain.ranges();
        let certain = certain.pairs();
        // In a table of mostly repeated rows, a row that is unique on both sides may come from two unrelated edits that
        // happen to agree. Such rows make bad anchors.
        let is_repetitive = certain.len() * 2 < old.len().min(new.len()) && old.len() > LONG_GAP;
        let anchors = if is_repetitive { Vec::new() } else { longest_increasing(&certain) };
        if !is_repetitive && certain.len() > LONG_GAP && anchors.len() * 4 < certain.len() {
            return None;
        }
        let mut matching = Matching::new(old.len(), new.len());
        matching.extend(anchors.iter().copied());
        for (old, new) in gaps(&anchors, old, new).filter(|(old, new)| !(old.is_empty() || new.is_empty())) {
            let anchors = self.unique_runs(old.clone(), new.clone());
            for (old, new) in gaps(&anchors, old, new) {
                matching.extend(self.pair_gap(old, new));
            }
            matching.extend(anchors);
        }
        matching.extend(certain);
        self.pair_equals(&mut matching);
        Some(matching)
    }

    /// Pairs the rows of one gap, keeping their order.
    fn pair_gap(&self, old: Range<u32>, new: Range<u32>) -> Vec<Pair> {
        let (old, new): (Vec<_>, Vec<_>) = (old.collect(), new.collect());
        subsequence(&old, &new, |old, new| self.scorer.is_exact((old, new)))
            .unwrap_or_else(|| best_path(&old, &new, |old, new| self.scorer.compare((old, new)).gain()))
    }

    /// Anchors for a long gap: the first rows of runs that occur once on each side, and are too long to match by
    /// chance.
    fn unique_runs(&self, old: Range<u32>, new: Range<u32>) -> Vec<Pair> {
        if old.len().min(new.len()) <= LONG_GAP {
            return Vec::new();
        }
        let rows = [old.collect::<Vec<_>>(), new.collect()];
        if let Some(pairs) = subsequence(&rows[0], &rows[1], |old, new| self.scorer.is_exact((old, new))) {
            return pairs;
        }
        let keys = self.loose_keys(&rows);
        let needed_bits = ((keys[0].len() * keys[1].len()) as f64).log2() + 10.0;
        let length = (needed_bits / entropy(keys[0].clone())).ceil().min(MAX_RUN_ROWS as f64) as usize;
        let [old_keys, new_keys] = keys.map(|keys| {
            let run = |run: &[Keyed]| (run.iter().fold(0, |so_far, row| hash((so_far, row.0))), run[0].1);
            keys.windows(length.max(1)).map(run).collect()
        });
        let mut pairs = unique_pairs(old_keys, new_keys);
        pairs.sort_unstable();
        longest_increasing(&pairs)
    }

    /// The second alignment: every row stayed in its place. It is empty if the number of rows changed.
    fn in_place(&self) -> Matching {
        let (old_count, new_count) = (self.scorer.old.rows.len(), self.scorer.new.rows.len());
        let mut matching = Matching::new(old_count, new_count);
        if old_count == new_count {
            let same_places = (0..old_count as u32).map(|row| (row, row));
            matching.extend(same_places.filter(|pair| self.scorer.compare(*pair).is_plausible()));
        }
        matching
    }

    /// The third alignment: any row may have moved anywhere.
    fn reordered(&self, mut matching: Matching) -> Matching {
        self.pair_equals(&mut matching);
        let [old, new] = matching.free();
        if old.len() * new.len() * self.columns <= MAX_LEFTOVER_CELLS {
            let all = old.iter().flat_map(|&old| new.iter().map(move |&new| (old, new)));
            matching.extend_by_score(self.convincing(all));
        }
        matching
    }

    /// Pairs the free rows that are identical, and then those that are loosely equal.
    fn pair_equals(&self, matching: &mut Matching) {
        let [old, new] = matching.free();
        let exact_hashes = |side: &HashedRows, rows: Vec<u32>| {
            rows.into_iter().map(|row| (side.exact_hashes[row as usize], row)).collect()
        };
        matching.extend(equal_pairs(exact_hashes(self.scorer.old, old), exact_hashes(self.scorer.new, new)));
        let [old_keys, new_keys] = self.loose_keys(&matching.free());
        matching.extend(equal_pairs(old_keys, new_keys));
    }
}

/// The Shannon entropy of the keys, in bits per row.
fn entropy(mut keys: Vec<Keyed>) -> f64 {
    keys.sort_unstable();
    let shares = keys.chunk_by(|one, next| one.0 == next.0).map(|same| same.len() as f64 / keys.len() as f64);
    shares.map(|share| share * share.recip().log2()).sum()
}

/// Finds a column by which the new rows are sorted and the old rows were not. `first_rows` are the first rows below the
/// headers.
fn find_sort(old: &HashedRows, new: &HashedRows, columns: &[Pair], first_rows: Pair) -> Option<Sort> {
    // If the last row stayed last, it may be a total, so leave it out.
    let skipped = usize::from(old.exact_hashes.last() == new.exact_hashes.last());
    let direction = |side: &HashedRows, column: u32, first: u32| {
        let rows = side.rows.get(first as usize..side.rows.len().saturating_sub(skipped))?;
        let values = rows.iter().map(|row| row.cell(column).value).filter(|value| !value.text.trim().is_empty());
        [false, true].into_iter().find_map(|ignores_case| {
            let steps =
                values.clone().zip(values.clone().skip(1)).map(|(one, next)| compare_values(one, next, ignores_case));
            let mut steps = steps.filter(|step| step.is_ne());
            let first = steps.next()?;
            steps.all(|step| step == first).then_some(first)
        })
    };
    columns.iter().find_map(|&(old_column, new_column)| {
        let new_direction = direction(new, new_column, first_rows.1)?;
        (direction(old, old_column, first_rows.0) != Some(new_direction))
            .then_some(Sort { column: new_column, is_descending: new_direction.is_gt() })
    })
}

fn compare_values(one: CellValue, other: CellValue, ignores_case: bool) -> Ordering {
    match (one.number(), other.number()) {
        (Some(one), Some(other)) => one.float.total_cmp(&other.float),
        _ if ignores_case => one.text.to_lowercase().cmp(&other.text.to_lowercase()),
        _ => one.text.cmp(other.text),
    }
}
