//! General algorithms for matching an old sequence with a new one.

use std::ops::Range;

use crate::parallel::side_by_side;

/// A position in the old sequence, and a position in the new one.
pub type Pair = (u32, u32);
/// A key, and the position that has it.
pub type Keyed = (u64, u32);

/// `best_path` fills in its whole table if the table has at most this many cells.
const FULL_TABLE_CELLS: usize = 1 << 20;
/// In a larger table, how far a path may stray from the diagonal.
const BAND: usize = 32;

/// For each key that both sides have, calls `visit` with the old and the new entries that have the key.
pub fn join(mut old: Vec<Keyed>, mut new: Vec<Keyed>, mut visit: impl FnMut(&[Keyed], &[Keyed])) {
    side_by_side(old.len(), || old.sort_unstable(), || new.sort_unstable());
    let mut new_groups = new.chunk_by(|one, next| one.0 == next.0).peekable();
    for old_group in old.chunk_by(|one, next| one.0 == next.0) {
        while new_groups.next_if(|new_group| new_group[0].0 < old_group[0].0).is_some() {}
        if let Some(new_group) = new_groups.next_if(|new_group| new_group[0].0 == old_group[0].0) {
            visit(old_group, new_group);
        }
    }
}

/// Pairs the keys that occur exactly once on each side.
pub fn unique_pairs(old: Vec<Keyed>, new: Vec<Keyed>) -> Vec<Pair> {
    let mut pairs = Vec::new();
    join(old, new, |old, new| {
        if let ([old], [new]) = (old, new) {
            pairs.push((old.1, new.1));
        }
    });
    pairs
}

/// Pairs each key's first old occurrence with its first new one, the second with the second, and so on.
pub fn equal_pairs(old: Vec<Keyed>, new: Vec<Keyed>) -> Vec<Pair> {
    let mut pairs = Vec::new();
    join(old, new, |old, new| pairs.extend(old.iter().zip(new).map(|(old, new)| (old.1, new.1))));
    pairs
}

/// The largest subset of pairs whose new positions increase: a longest increasing subsequence. `pairs` must be sorted.
pub fn longest_increasing(pairs: &[Pair]) -> Vec<Pair> {
    // `ends[n]` is the best last pair for a subsequence of length n + 1. `previous` links each pair to the one before
    // it.
    let mut ends = Vec::<usize>::new();
    let mut previous = Vec::with_capacity(pairs.len());
    for (index, &(_, new)) in pairs.iter().enumerate() {
        let extends_longest = ends.last().is_none_or(|&end| pairs[end].1 < new);
        let length = if extends_longest { ends.len() } else { ends.partition_point(|&end| pairs[end].1 < new) };
        previous.push(length.checked_sub(1).map(|shorter| ends[shorter] as u32));
        if extends_longest {
            ends.push(index);
        } else {
            ends[length] = index;
        }
    }
    let chain = std::iter::successors(ends.last().copied(), |&index| previous[index].map(|index| index as usize));
    let mut kept: Vec<_> = chain.map(|index| pairs[index]).collect();
    kept.reverse();
    kept
}

/// The ranges before, between and after the ordered `anchors`. Gaps that are empty on both sides are left out.
pub fn gaps(anchors: &[Pair], old: Range<u32>, new: Range<u32>) -> impl Iterator<Item = (Range<u32>, Range<u32>)> {
    let starts = [(old.start, new.start)].into_iter().chain(anchors.iter().map(|(old, new)| (old + 1, new + 1)));
    let ends = anchors.iter().copied().chain([(old.end, new.end)]);
    let all = starts.zip(ends).map(|(start, end)| (start.0..end.0, start.1..end.1));
    all.filter(|(old, new)| !(old.is_empty() && new.is_empty()))
}

/// If the shorter side is a subsequence of the longer one, pairs all of its items.
pub fn subsequence(old: &[u32], new: &[u32], is_equal: impl Fn(u32, u32) -> bool) -> Option<Vec<Pair>> {
    let (mut old_rest, mut new_rest) = (old.iter(), new.iter());
    if old.len() >= new.len() {
        new_rest.map(|&new| old_rest.find(|&&old| is_equal(old, new)).map(|&old| (old, new))).collect()
    } else {
        old_rest.map(|&old| new_rest.find(|&&new| is_equal(old, new)).map(|&new| (old, new))).collect()
    }
}

#[derive(Clone, Copy)]
enum Step {
    Pair,
    SkipOld,
    SkipNew,
}

/// Finds the order-preserving pairs with the greatest total gain, by dynamic programming as in Needleman-Wunsch. `gain`
/// is `None` for items that must not be paired. Large tables are banded, so the cost is linear in the longer side.
pub fn best_path(old: &[u32], new: &[u32], gain: impl Fn(u32, u32) -> Option<f64>) -> Vec<Pair> {
    let (height, width) = (old.len(), new.len());
    if height == 0 || width == 0 {
        return Vec::new();
    }
    // The columns of the table that are filled in for a row.
    let window = |row: usize| {
        let (start, end) = if height * width <= FULL_TABLE_CELLS {
            (0, width)
        } else if height * (height.abs_diff(width) + 2 * BAND) <= FULL_TABLE_CELLS {
            (row.saturating_sub(height.saturating_sub(width) + BAND), row + width.saturating_sub(height) + BAND)
        } else {
            ((row.saturating_sub(1) * width / height).saturating_sub(BAND), (row + 1) * width / height + BAND)
        };
        start..end.min(width) + 1
    };
    // Only one row of totals is kept, and each row overwrites the one above. Columns right of the window are still at
    // negative infinity, which means unreachable.
    let mut totals = vec![f64::NEG_INFINITY; width + 1];
    let mut steps = Vec::new();
    let mut starts = Vec::new();
    totals[window(0)].fill(0.0);
    for row in 1..=height {
        let columns = window(row);
        let is_corner_known = columns.start > window(row - 1).start;
        let mut diagonal = if is_corner_known { totals[columns.start - 1] } else { f64::NEG_INFINITY };
        let mut left = f64::NEG_INFINITY;
        starts.push(steps.len());
        for column in columns {
            let paired = column.checked_sub(1).and_then(|at| gain(old[row - 1], new[at])).map(|gain| diagonal + gain);
            let skipped = if totals[column] >= left { (totals[column], Step::SkipOld) } else { (left, Step::SkipNew) };
            // On a tie, pair the earlier of two equal rows. That is the one that dropping duplicates keeps.
            let (total, step) =
                paired.filter(|paired| *paired > skipped.0).map_or(skipped, |total| (total, Step::Pair));
            diagonal = totals[column];
            left = total;
            totals[column] = total;
            steps.push(step);
        }
    }
    // Trace the best path back from the last cell.
    let (mut row, mut column) = (height, width);
    let mut pairs = Vec::new();
    while row > 0 && column > 0 {
        match steps[starts[row - 1] + column - window(row).start] {
            Step::Pair => {
                (row, column) = (row - 1, column - 1);
                pairs.push((old[row], new[column]));
            }
            Step::SkipOld => row -= 1,
            Step::SkipNew => column -= 1,
        }
    }
    pairs
}

/// A set of pairs in which no position occurs twice. A position that is in no pair is "free".
#[derive(Clone)]
pub struct Matching {
    new_of: Vec<Option<u32>>,
    is_new_taken: Vec<bool>,
}

impl Matching {
    pub fn new(old_length: usize, new_length: usize) -> Self {
        Self { new_of: vec![None; old_length], is_new_taken: vec![false; new_length] }
    }

    /// Adds each pair whose two positions are both still free.
    pub fn extend(&mut self, pairs: impl IntoIterator<Item = Pair>) {
        for (old, new) in pairs {
            if self.new_of[old as usize].is_none() && !self.is_new_taken[new as usize] {
                self.new_of[old as usize] = Some(new);
                self.is_new_taken[new as usize] = true;
            }
        }
    }

    /// Like `extend`, from the highest score down. Among equal scores, the pair with the closest positions goes first.
    pub fn extend_by_score(&mut self, mut scored: Vec<(f64, Pair)>) {
        let distance = |(old, new): Pair| (old.abs_diff(new), old);
        scored.sort_by(|one, other| other.0.total_cmp(&one.0).then(distance(one.1).cmp(&distance(other.1))));
        self.extend(scored.into_iter().map(|(_, pair)| pair));
    }

    /// The pairs, sorted by old position.
    pub fn pairs(&self) -> Vec<Pair> {
        (0..).zip(&self.new_of).filter_map(|(old, new)| Some((old, (*new)?))).collect()
    }

    /// The free positions within two ranges: old, then new.
    pub fn free_in(&self, old: Range<u32>, new: Range<u32>) -> [Vec<u32>; 2] {
        let old = old.filter(|&old| self.new_of[old as usize].is_none());
        [old.collect(), new.filter(|&new| !self.is_new_taken[new as usize]).collect()]
    }

    /// The ranges of all old and all new positions.
    pub fn ranges(&self) -> (Range<u32>, Range<u32>) {
        (0..self.new_of.len() as u32, 0..self.is_new_taken.len() as u32)
    }

    pub fn free(&self) -> [Vec<u32>; 2] {
        let (old, new) = self.ranges();
        self.free_in(old, new)
    }
}
