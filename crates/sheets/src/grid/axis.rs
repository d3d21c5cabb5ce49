//! The rows or the columns of a grid: those of the new sheet, with the removed ones put back where they were.
//!
//! An "index" counts the grid's rows or columns, and a "position" those of one file. A sheet may be a billion rows tall
//! and nearly empty, so nothing here is stored for each row.

use std::ops::Range;

use crate::{
    align::{Axis, Mapping},
    model::Change,
};

/// One row or column of the grid.
#[derive(Clone, Copy)]
pub struct Line {
    pub old: Option<u32>,
    pub new: Option<u32>,
    pub change: Change,
}

struct RemovedRun {
    old: Range<u32>,
    /// The new position that it is shown before.
    before: u32,
    index: u32,
}

pub struct GridAxis {
    pub length: u32,
    /// `None` if there is only one sheet.
    mapping: Option<Mapping>,
    removed: Vec<RemovedRun>,
    /// New positions, in order.
    added: Vec<Range<u32>>,
    moved: Vec<Range<u32>>,
    /// So many positions moved that this counts as one change.
    is_reordered: bool,
}

impl GridAxis {
    /// The axis of a sheet with no partner. `change` is what happened to all of it.
    pub fn unpaired(length: u32, change: Change) -> Self {
        let all_if = |wanted| (change == wanted).then_some(0..length);
        let removed = Vec::from_iter(all_if(Change::Removed).map(|old| RemovedRun { old, before: 0, index: 0 }));
        let added = Vec::from_iter(all_if(Change::Added));
        Self { length, mapping: None, removed, added, moved: Vec::new(), is_reordered: false }
    }

    /// `new_length` is the height or the width of the new sheet.
    pub fn paired(Axis { mapping, pairs, moves, moved, mut removed, mut added }: Axis, new_length: u32) -> Self {
        // A row that was cleared may lie past the new sheet's end.
        let ends = pairs.iter().map(|(_, new)| new + 1).chain(added.iter().map(|range| range.end));
        let new_length = ends.fold(new_length, u32::max);
        removed.sort_by_key(|range| range.start);
        added.sort_by_key(|range| range.start);
        let (mut before, mut count) = (0, 0);
        let place = |old: Range<u32>| {
            // Slots ignore a sort, so a removed row stays about as far down as it was.
            let previous = old.start.checked_sub(1).and_then(|previous| mapping.slots.get(previous));
            before = previous.map_or(before, |previous| (previous + 1).clamp(before, new_length));
            let index = before + count;
            count += old.len() as u32;
            RemovedRun { old, before, index }
        };
        let removed = removed.into_iter().map(place).collect();
        let is_reordered = moved > 1 && moved * 4 > pairs.len() as u64;
        let mut moved =
            Vec::from_iter(moves.iter().filter(|run| run.old != run.new).map(|run| run.new..run.new + run.length));
        moved.sort_by_key(|range| range.start);
        Self { length: new_length + count, mapping: Some(mapping), removed, added, moved, is_reordered }
    }

    /// How many positions the first `count` removed runs have.
    fn removed_in(&self, count: usize) -> u32 {
        self.removed[..count].last().map_or(0, |run| run.index - run.before + run.old.len() as u32)
    }

    pub fn line(&self, index: u32) -> Line {
        let count = self.removed.partition_point(|run| run.index <= index);
        if let Some(run) = self.removed[..count].last().filter(|run| index - run.index < run.old.len() as u32) {
            return Line { old: Some(run.old.start + index - run.index), new: None, change: Change::Removed };
        }
        let new = index - self.removed_in(count);
        let is_in = |ranges: &[Range<u32>]| {
            ranges.get(ranges.partition_point(|range| range.end <= new)).is_some_and(|range| range.contains(&new))
        };
        if is_in(&self.added) {
            return Line { old: None, new: Some(new), change: Change::Added };
        }
        let change = if is_in(&self.moved) { Change::Moved } else { Change::Same };
        Line { old: self.mapping.as_ref().and_then(|mapping| mapping.origin(new)), new: Some(new), change }
    }

    pub fn index_of_new(&self, new: u32) -> u32 {
        new.saturating_add(self.removed_in(self.removed.partition_point(|run| run.before <= new)))
    }

    pub fn index_of_old(&self, old: u32) -> Option<u32> {
        match self.removed.get(self.removed.partition_point(|run| run.old.end <= old)) {
            Some(run) if run.old.contains(&old) => Some(run.index + old - run.old.start),
            _ => Some(self.index_of_new(self.mapping.as_ref()?.destination(old)?)),
        }
    }

    /// The indexes of what was added, removed or moved, in no order. At most `max_run` are given of each run.
    pub fn changed(&self, max_run: usize) -> impl Iterator<Item = u32> {
        let removed = self.removed.iter().flat_map(move |run| (run.index..).take(run.old.len().min(max_run)));
        let added = self.added.iter().flat_map(move |range| range.clone().take(max_run));
        let moved = self.moved.iter().flat_map(move |range| range.clone().take(max_run));
        let moved = moved.take(if self.is_reordered { 1 } else { usize::MAX });
        removed.chain(added.chain(moved).map(|new| self.index_of_new(new)))
    }
}
