//! Where each position along one axis went. A "position" is a row or column number.

use std::ops::{Range, RangeInclusive};

use super::sequence::Pair;

/// `length` consecutive old positions that became consecutive new positions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Run {
    pub old: u32,
    pub new: u32,
    pub length: u32,
}

impl Run {
    pub fn of(&(old, new): &Pair) -> Self {
        Self { old, new, length: 1 }
    }

    /// The empty positions after the last used one, which go on without end.
    pub fn endless(old: u32, new: u32) -> Self {
        Self { old, new, length: u32::MAX - old.max(new) }
    }

    fn inverse(&self) -> Self {
        Self { old: self.new, new: self.old, length: self.length }
    }
}

/// Runs in the order of their old positions.
#[derive(Clone, Default, PartialEq)]
pub struct Runs(pub Vec<Run>);

impl Runs {
    /// Sorts the runs, and merges those that continue one another.
    pub fn new(mut runs: Vec<Run>) -> Self {
        runs.sort_by_key(|run| run.old);
        runs.dedup_by(|next, run| {
            let continues = (run.old + run.length, run.new + run.length) == (next.old, next.new);
            if continues {
                run.length += next.length;
            }
            continues
        });
        runs.shrink_to_fit();
        Self(runs)
    }

    fn inverse(&self) -> Self {
        Self::new(self.0.iter().map(Run::inverse).collect())
    }

    fn containing(&self, old: u32) -> Option<&Run> {
        self.0.get(self.0.partition_point(|run| run.old + run.length <= old)).filter(|run| run.old <= old)
    }

    pub fn get(&self, old: u32) -> Option<u32> {
        self.containing(old).map(|run| run.new + (old - run.old))
    }

    /// The new positions of a range's two ends. If an end was removed, the nearest surviving position within the range
    /// replaces it. `None` if the whole range was removed.
    pub fn span(&self, range: &RangeInclusive<u32>) -> Option<RangeInclusive<u32>> {
        let (start, end) = (*range.start(), *range.end());
        let first = self.0.get(self.0.partition_point(|run| run.old + run.length <= start))?;
        let last = self.0[self.0.partition_point(|run| run.old <= end).checked_sub(1)?];
        let new_start = first.new + start.saturating_sub(first.old);
        (first.old <= end).then(|| new_start..=last.new + (end - last.old).min(last.length - 1))
    }

    /// The old positions that no run has.
    fn gaps(&self) -> impl Iterator<Item = Range<u32>> {
        let starts = [0].into_iter().chain(self.0.iter().map(|run| run.old + run.length));
        starts.zip(&self.0).map(|(start, run)| start..run.old).filter(|gap| !gap.is_empty())
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Mapping {
    forward: Runs,
    backward: Runs,
    /// Where each position goes by insertions and removals alone. A sort puts other content into these slots.
    pub slots: Runs,
    /// The inverse of `slots`.
    pub slot_origins: Runs,
}

impl Mapping {
    /// One of the runs must be endless.
    pub fn new(runs: Vec<Run>) -> Self {
        let forward = Runs::new(runs);
        let backward = forward.inverse();
        // The first surviving position goes to the first slot, the second to the second, and so on.
        let mut slots = Vec::new();
        let mut free = backward.0.iter().map(|run| run.old..run.old + run.length);
        let mut current = 0..0;
        for &Run { mut old, mut length, .. } in &forward.0 {
            while length > 0 {
                if current.is_empty() {
                    let Some(next) = free.next() else { break };
                    current = next;
                }
                let taken = length.min(current.end - current.start);
                slots.push(Run { old, new: current.start, length: taken });
                (old, length, current.start) = (old + taken, length - taken, current.start + taken);
            }
        }
        let slots = Runs::new(slots);
        Self { forward, backward, slot_origins: slots.inverse(), slots }
    }

    pub fn identity() -> Self {
        Self::new(vec![Run::endless(0, 0)])
    }

    pub fn is_identity(&self) -> bool {
        self.forward.0.iter().all(|run| run.old == 0 && run.new == 0)
    }

    pub fn is_reordered(&self) -> bool {
        !self.forward.0.is_sorted_by_key(|run| run.new)
    }

    /// How many runs it takes to describe.
    pub fn complexity(&self) -> usize {
        self.forward.0.len()
    }

    /// The new position of an old one. `None` if it was removed.
    pub fn destination(&self, old: u32) -> Option<u32> {
        self.forward.get(old)
    }

    /// The old position of a new one. `None` if it was added.
    pub fn origin(&self, new: u32) -> Option<u32> {
        self.backward.get(new)
    }

    /// What a range becomes. It follows positions that moved as one block, and otherwise keeps its slots.
    pub fn span(&self, range: &RangeInclusive<u32>) -> Option<RangeInclusive<u32>> {
        let is_block = self.forward.containing(*range.start()).is_some_and(|run| range.end() - run.old < run.length);
        if is_block { self.forward.span(range) } else { self.slots.span(range) }
    }

    pub fn removed(&self) -> impl Iterator<Item = Range<u32>> {
        self.forward.gaps()
    }

    pub fn inserted(&self) -> impl Iterator<Item = Range<u32>> {
        self.backward.gaps()
    }
}
