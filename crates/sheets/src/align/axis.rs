//! The alignment along one axis of a sheet: its rows, or its columns.
//!
//! The input is a pairing of positions by their content. This file accounts for all the other positions, including the
//! empty ones: each is paired, added or removed.

use std::{collections::VecDeque, ops::Range};

use super::{
    mapping::{Mapping, Run, Runs},
    sequence::{Pair, gaps, longest_increasing},
};

/// When a sheet's last row is removed, up to this many empty rows before it count as removed too. A longer run is only
/// the distance to a stray cell, and is not reported.
const MAX_TRAILING_EMPTY: u32 = 1000;

/// Which positions of one sheet are in use.
pub struct Occupancy {
    /// The positions that have a cell, in order.
    pub used: Vec<UsedPosition>,
    pub length: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct UsedPosition {
    pub position: u32,
    /// Whether its content was searched for in the other sheet. False for a row whose only cells are in added or
    /// removed columns. Such a row is paired by position, like an empty one.
    pub is_matchable: bool,
}

/// How empty positions are paired.
#[derive(PartialEq)]
pub enum EmptyPairing {
    /// Only within the same gap between paired positions.
    InPlace,
    /// The same, unless many positions have moved. Then an empty row cannot be recognised by its neighbours, so it may
    /// be paired with any other.
    AnywhereIfShuffled,
}

#[derive(Default)]
pub struct Axis {
    pub mapping: Mapping,
    /// The paired positions that have a cell in either sheet, in the old order.
    pub pairs: Vec<Pair>,
    /// The runs that moved. All other positions keep their relative order.
    pub moves: Vec<Run>,
    /// How many positions with content moved.
    pub moved: u64,
    /// Each range is either one used position or several empty ones. The same holds for `added`.
    pub removed: Vec<Range<u32>>,
    pub added: Vec<Range<u32>>,
}

/// One used position, or a run of empty ones.
#[derive(Clone, Copy)]
struct Segment {
    start: u32,
    length: u32,
    is_used: bool,
    is_matchable: bool,
}

/// The positions on one side of a gap that are not paired yet, in order.
struct Unpaired {
    segments: VecDeque<Segment>,
    length: u32,
}

impl Unpaired {
    /// `paired` holds the positions that moved, which are left out. It is sorted.
    fn within(range: Range<u32>, occupancy: &Occupancy, paired: &[u32]) -> Self {
        let first = occupancy.used.partition_point(|used| used.position < range.start);
        let mut segments = VecDeque::new();
        let mut start = range.start;
        let empty = |start: u32, end: u32| Segment { start, length: end - start, is_used: false, is_matchable: false };
        for &UsedPosition { position, is_matchable } in
            occupancy.used[first..].iter().take_while(|used| used.position < range.end)
        {
            segments.push_back(empty(start, position));
            if paired.binary_search(&position).is_err() {
                segments.push_back(Segment { start: position, length: 1, is_used: true, is_matchable });
            }
            start = position + 1;
        }
        segments.push_back(empty(start, range.end));
        segments.retain(|segment| segment.length > 0);
        Self { length: segments.iter().map(|segment| segment.length).sum(), segments }
    }

    /// Takes up to `max_length` positions from the first segment.
    fn take(&mut self, max_length: u32) -> Range<u32> {
        let Some(first) = self.segments.front_mut() else { return 0..0 };
        let taken = first.start..first.start + max_length.min(first.length);
        first.start = taken.end;
        first.length -= taken.len() as u32;
        self.length -= taken.len() as u32;
        if first.length == 0 {
            self.segments.pop_front();
        }
        taken
    }
}

/// Where a gap lies.
#[derive(Clone, Copy, PartialEq)]
enum GapKind {
    /// Before an anchor.
    Between,
    /// After the last anchor, where empty positions go on without end.
    Last,
    /// The whole sheet, whose positions were shuffled.
    Anywhere,
}

impl Axis {
    /// `pairs` must be sorted, and hold only matchable positions.
    pub fn new(old: &Occupancy, new: &Occupancy, pairs: Vec<Pair>, empty_pairing: EmptyPairing) -> Self {
        // The anchors are the largest set of pairs that kept their order. Every other pair counts as moved.
        let anchors = longest_increasing(&pairs);
        let mut moves: Vec<_> = pairs.iter().filter(|pair| anchors.binary_search(pair).is_err()).map(Run::of).collect();
        let is_shuffled = empty_pairing == EmptyPairing::AnywhereIfShuffled && is_shuffle(moves.len(), pairs.len());
        // A gap can contain positions that moved. They are paired already, so the gap must skip them.
        let movers = if is_shuffled { pairs.iter().map(Run::of).collect() } else { moves.clone() };
        let (moved_old, mut moved_new): (Vec<_>, Vec<_>) = movers.iter().map(|run| (run.old, run.new)).unzip();
        moved_new.sort_unstable();
        let mut runs: Vec<_> = pairs.iter().map(Run::of).collect();
        let mut axis = Self { pairs, moved: moves.len() as u64, ..Self::default() };
        for (old_gap, new_gap) in gaps(if is_shuffled { &[] } else { &anchors }, 0..old.length, 0..new.length) {
            let gap_kind = if is_shuffled {
                GapKind::Anywhere
            } else if old_gap.end == old.length {
                GapKind::Last
            } else {
                GapKind::Between
            };
            let old_gap = Unpaired::within(old_gap, old, &moved_old);
            let new_gap = Unpaired::within(new_gap, new, &moved_new);
            axis.resolve_gap([old_gap, new_gap], gap_kind, new.length, &mut runs);
        }
        if is_shuffled {
            moves = runs.clone();
        }
        // The empty space below the last row shifts along with that row. Rows that were only appended do not shift it.
        let mut new_end = new.length;
        for added in axis.added.iter().rev() {
            if added.end != new_end {
                break;
            }
            new_end = added.start;
        }
        runs.push(Run::endless(old.length, new_end));
        axis.pairs.sort();
        axis.mapping = Mapping::new(runs);
        axis.moves = Runs::new(moves).0;
        axis
    }

    /// Goes through both sides of a gap in step, and marks each position as paired, removed or added.
    fn resolve_gap(
        &mut self,
        [mut old, mut new]: [Unpaired; 2],
        gap_kind: GapKind,
        new_length: u32,
        runs: &mut Vec<Run>,
    ) {
        loop {
            let (old_next, new_next) = (old.segments.front().copied(), new.segments.front().copied());
            // Either deal with both sides at once and continue, or decide whether to remove from the old side or to add
            // from the new one. Between anchors, the longer side gives way.
            let removes = match (old_next, new_next) {
                (None, None) => return,
                (Some(old_next), Some(new_next)) => {
                    // If both sides of the gap are equally long, nothing has shifted. A row that was cleared or filled
                    // in is then still the same row.
                    let is_in_place = gap_kind != GapKind::Anywhere && old.length == new.length;
                    match (old_next.is_matchable, new_next.is_matchable) {
                        (true, true) if is_in_place => {
                            self.removed.push(old.take(1));
                            self.added.push(new.take(1));
                            continue;
                        }
                        (true, true) => old.length > new.length,
                        (true, false) | (false, true) if !is_in_place => {
                            if gap_kind == GapKind::Between {
                                old.length > new.length
                            } else {
                                old_next.is_matchable
                            }
                        }
                        _ => {
                            let length = old_next.length.min(new_next.length);
                            runs.push(Run { old: old.take(length).start, new: new.take(length).start, length });
                            if old_next.is_used || new_next.is_used {
                                self.pairs.push((old_next.start, new_next.start));
                            }
                            continue;
                        }
                    }
                }
                _ => old_next.is_some(),
            };
            let max_length = if gap_kind == GapKind::Between { old.length.abs_diff(new.length) } else { u32::MAX };
            let is_used = if removes { old_next } else { new_next }.is_some_and(|segment| segment.is_used);
            // Empty positions after the last anchor are mostly just the unused rest of the sheet.
            let is_reported = is_used || gap_kind != GapKind::Last;
            if removes {
                let taken = old.take(max_length);
                if is_reported || taken.len() as u32 <= MAX_TRAILING_EMPTY {
                    self.removed.push(taken);
                }
            } else {
                let taken = new.take(max_length);
                if is_reported || taken.end == new_length {
                    self.added.push(taken);
                }
            }
        }
    }

    /// The axis of a mapping that is already known. `old` and `new` list the positions that have a cell, in order.
    pub fn of_mapping(mapping: &Mapping, old: &[u32], new: &[u32]) -> Self {
        let old_end = old.last().map_or(0, |last| last + 1);
        let from_old = old.iter().filter_map(|&old| Some((old, mapping.destination(old)?)));
        let from_new = new.iter().filter_map(|&new| Some((mapping.origin(new)?, new)));
        let (mut pairs, appended): (Vec<_>, Vec<_>) = from_old.chain(from_new).partition(|pair| pair.0 < old_end);
        pairs.sort_unstable();
        pairs.dedup();
        let anchors = longest_increasing(&pairs);
        let moves: Vec<_> = pairs.iter().filter(|pair| anchors.binary_search(pair).is_err()).map(Run::of).collect();
        let moved = moves.len() as u64;
        let moves = if is_shuffle(moves.len(), pairs.len()) { pairs.iter().map(Run::of).collect() } else { moves };
        let appended = appended.into_iter().map(|(_, new)| new..new + 1);
        Self {
            mapping: mapping.clone(),
            pairs,
            moves: Runs::new(moves).0,
            moved,
            removed: split_at_used(mapping.removed(), old),
            added: split_at_used(mapping.inserted().chain(appended), new),
        }
    }

    /// The first position that was added, removed or moved. `u32::MAX` if there is none.
    pub fn first_shift(&self) -> u32 {
        let moved = self.pairs.iter().filter(|(old, new)| old != new).map(|(old, new)| *old.min(new));
        self.removed.iter().chain(&self.added).map(|range| range.start).chain(moved).min().unwrap_or(u32::MAX)
    }

    /// True if nothing was removed and every used position is where it was.
    pub fn is_unchanged(&self) -> bool {
        self.removed.is_empty() && self.pairs.iter().all(|(old, new)| old == new)
    }
}

fn is_shuffle(moved: usize, paired: usize) -> bool {
    moved > 1 && moved * 4 > paired
}

/// Cuts ranges into used positions and runs of empty ones.
fn split_at_used(ranges: impl Iterator<Item = Range<u32>>, used: &[u32]) -> Vec<Range<u32>> {
    let mut pieces = Vec::new();
    for Range { mut start, end } in ranges {
        for &position in used[used.partition_point(|used| *used < start)..].iter().take_while(|used| **used < end) {
            pieces.extend([start..position, position..position + 1]);
            start = position + 1;
        }
        pieces.push(start..end);
    }
    pieces.retain(|piece| !piece.is_empty());
    pieces
}
