//! Completes a pairing of rows, or of columns, with the empty ones between them.

use std::{collections::VecDeque, ops::Range};

use super::sequence::{Pair, gaps, in_order};

/// Empty rows before a removed last row went with it. Many more than this are just the distance to a stray cell.
const MAX_TRAILING_BLANKS: u32 = 1000;

pub struct Extent {
    /// Each position that holds something, and whether it is solid: has content that was looked for on the other side.
    pub used: Vec<(u32, bool)>,
    pub length: u32,
}

#[derive(PartialEq)]
pub enum Blanks {
    InPlace,
    /// When most rows have moved, an empty one has no neighbours to be known by.
    AnywhereIfShuffled,
}

#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub old: u32,
    pub new: u32,
    pub length: u32,
}

#[derive(Default)]
pub struct Axis {
    /// Where every old position went, in the old order.
    runs: Vec<Run>,
    /// Those of which either side holds something, in the old order.
    pub pairs: Vec<Pair>,
    /// Without these the rest keep their order.
    pub moves: Vec<Run>,
    pub moved: u64,
    /// Each is one position that holds something, or several empty ones.
    pub removed: Vec<Range<u32>>,
    pub added: Vec<Range<u32>>,
}

#[derive(Clone, Copy)]
struct Stretch {
    start: u32,
    length: u32,
    is_used: bool,
    is_solid: bool,
}

struct Unpaired {
    stretches: VecDeque<Stretch>,
    length: u32,
}

impl Unpaired {
    fn within(range: Range<u32>, extent: &Extent, paired: &[u32]) -> Self {
        let first = extent.used.partition_point(|used| used.0 < range.start);
        let (mut stretches, mut start) = (VecDeque::new(), range.start);
        let blank = |start: u32, end: u32| Stretch { start, length: end - start, is_used: false, is_solid: false };
        for &(position, is_solid) in extent.used[first..].iter().take_while(|used| used.0 < range.end) {
            stretches.push_back(blank(start, position));
            if paired.binary_search(&position).is_err() {
                stretches.push_back(Stretch { start: position, length: 1, is_used: true, is_solid });
            }
            start = position + 1;
        }
        stretches.push_back(blank(start, range.end));
        stretches.retain(|stretch| stretch.length > 0);
        Self { length: stretches.iter().map(|stretch| stretch.length).sum(), stretches }
    }

    fn take(&mut self, most: u32) -> Range<u32> {
        let Some(first) = self.stretches.front_mut() else { return 0..0 };
        let taken = first.start..first.start + most.min(first.length);
        (first.start, first.length) = (taken.end, first.length - taken.len() as u32);
        self.length -= taken.len() as u32;
        if first.length == 0 {
            self.stretches.pop_front();
        }
        taken
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Between,
    /// After the last pair, where empty positions go on for ever.
    Last,
    Anywhere,
}

impl Axis {
    /// `pairs` is sorted, and holds only solid positions.
    pub fn new(old: &Extent, new: &Extent, pairs: Vec<Pair>, blanks: Blanks) -> Self {
        let anchors = in_order(&pairs);
        let mut moves: Vec<_> = pairs.iter().filter(|pair| anchors.binary_search(pair).is_err()).map(single).collect();
        let is_shuffled = blanks == Blanks::AnywhereIfShuffled && moves.len() > 1 && moves.len() * 4 > pairs.len();
        // Only a pair that is no anchor can lie in a gap.
        let movers = if is_shuffled { pairs.iter().map(single).collect() } else { moves.clone() };
        let (ours, mut theirs): (Vec<_>, Vec<_>) = movers.iter().map(|run| (run.old, run.new)).unzip();
        theirs.sort_unstable();
        let mut axis =
            Self { runs: pairs.iter().map(single).collect(), pairs, moved: moves.len() as u64, ..Self::default() };
        for (old_gap, new_gap) in gaps(if is_shuffled { &[] } else { &anchors }, 0..old.length, 0..new.length) {
            let place = match old_gap.end == old.length {
                _ if is_shuffled => Place::Anywhere,
                true => Place::Last,
                false => Place::Between,
            };
            let (old_gap, new_gap) = (Unpaired::within(old_gap, old, &ours), Unpaired::within(new_gap, new, &theirs));
            axis.settle(old_gap, new_gap, place, new.length);
        }
        if is_shuffled {
            moves = axis.runs.clone();
        }
        // What lies below the last row moves with it, but not with rows that were only appended.
        let appended = axis.added.iter().rev().scan(new.length, |end, added| {
            (added.end == *end).then(|| {
                *end = added.start;
                added.start
            })
        });
        let new_end = appended.last().unwrap_or(new.length);
        axis.runs.push(Run { old: old.length, new: new_end, length: u32::MAX - old.length.max(new_end) });
        axis.pairs.sort();
        (axis.runs, axis.moves) = (joined(axis.runs), joined(moves));
        axis
    }

    fn settle(&mut self, mut old: Unpaired, mut new: Unpaired, place: Place, new_length: u32) {
        loop {
            let (ours, theirs) = (old.stretches.front().copied(), new.stretches.front().copied());
            let removes = match (ours, theirs) {
                (None, None) => return,
                (Some(ours), Some(theirs)) => {
                    // With nothing shifted, a row that was cleared or filled in is still the same row.
                    let is_in_place = place == Place::Between && old.length == new.length;
                    match (ours.is_solid, theirs.is_solid) {
                        (true, true) if is_in_place => {
                            self.removed.push(old.take(1));
                            self.added.push(new.take(1));
                            continue;
                        }
                        (true, true) => old.length > new.length,
                        (true, false) | (false, true) if !is_in_place => {
                            if place == Place::Between {
                                old.length > new.length
                            } else {
                                ours.is_solid
                            }
                        }
                        _ => {
                            let length = ours.length.min(theirs.length);
                            self.runs.push(Run { old: old.take(length).start, new: new.take(length).start, length });
                            self.pairs.extend((ours.is_used || theirs.is_used).then_some((ours.start, theirs.start)));
                            continue;
                        }
                    }
                }
                _ => ours.is_some(),
            };
            let most = if place == Place::Between { old.length.abs_diff(new.length) } else { u32::MAX };
            let is_used = if removes { ours } else { theirs }.is_some_and(|stretch| stretch.is_used);
            let is_news = is_used || place != Place::Last;
            if removes {
                let taken = old.take(most);
                self.removed.extend((is_news || taken.len() as u32 <= MAX_TRAILING_BLANKS).then_some(taken));
            } else {
                let taken = new.take(most);
                self.added.extend((is_news || taken.end == new_length).then_some(taken));
            }
        }
    }

    /// The first position from `old` on that was not removed, and its new place.
    pub fn first_from(&self, old: u32) -> Option<Pair> {
        let run = self.runs.get(self.runs.partition_point(|run| run.old + run.length <= old))?;
        let offset = old.saturating_sub(run.old);
        Some((run.old + offset, run.new + offset))
    }

    /// The last one up to `old`, likewise.
    pub fn last_until(&self, old: u32) -> Option<Pair> {
        let run = self.runs[self.runs.partition_point(|run| run.old <= old).checked_sub(1)?];
        let offset = (old - run.old).min(run.length - 1);
        Some((run.old + offset, run.new + offset))
    }

    pub fn is_unchanged(&self) -> bool {
        self.removed.is_empty() && self.pairs.iter().all(|(old, new)| old == new)
    }
}

fn single(&(old, new): &Pair) -> Run {
    Run { old, new, length: 1 }
}

fn joined(mut runs: Vec<Run>) -> Vec<Run> {
    runs.sort_by_key(|run| run.old);
    runs.dedup_by(|next, run| {
        let continues = (run.old + run.length, run.new + run.length) == (next.old, next.new);
        run.length += if continues { next.length } else { 0 };
        continues
    });
    runs.shrink_to_fit();
    runs
}
