//! Lays out the rows, or the columns, of a merged sheet. A "line" is either. The sheets of a workbook are
//! laid out in the same way.

use std::collections::HashSet;

use crate::align::{Mapping, Run};

/// One line of the merged sheet, with its position in the original and in the edited file.
#[derive(Clone, Copy)]
struct Line {
    old: Option<u32>,
    new: Option<u32>,
}

/// What the script did along one axis of a sheet.
#[derive(Clone)]
pub struct LineChanges {
    /// For each line of the edited sheet, the line of the original that it is.
    origins: Vec<Option<u32>>,
    /// The original's lines that the edited sheet lacks, in order.
    pub removed: Vec<u32>,
    old_length: u32,
}

/// Which of the changes to make.
pub struct LineChoice<'a> {
    pub takes_removal: &'a dyn Fn(u32) -> bool,
    pub takes_addition: &'a dyn Fn(u32) -> bool,
    pub takes_order: &'a dyn Fn() -> bool,
}

impl LineChanges {
    /// `lengths` are those of the original and of the edited sheet.
    pub fn of(mapping: &Mapping, [old_length, new_length]: [u32; 2]) -> Self {
        // Lines that have only formats can lie past the last cell.
        let old_length = mapping.removed().map(|range| range.end).fold(old_length, u32::max);
        let old_length = mapping
            .inserted()
            .filter_map(|range| mapping.origin(range.end))
            .map(|next| next + 1)
            .fold(old_length, u32::max);
        let length = new_length.max(mapping.destination(old_length).unwrap_or_default());
        let origins = (0..length).map(|new| mapping.origin(new).filter(|old| *old < old_length)).collect();
        let removed = mapping.removed().flatten().take_while(|old| *old < old_length).collect();
        Self { origins, removed, old_length }
    }

    pub fn from_origins(origins: Vec<Option<u32>>, old_length: u32) -> Self {
        let kept: HashSet<_> = origins.iter().flatten().collect();
        Self { removed: (0..old_length).filter(|old| !kept.contains(old)).collect(), origins, old_length }
    }

    pub fn origin(&self, new: u32) -> Option<u32> {
        self.origins.get(new as usize).copied().flatten()
    }

    /// The lines of the edited sheet that the original lacks.
    pub fn added(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.origins).filter(|(_, origin)| origin.is_none()).map(|(new, _)| new)
    }

    /// The edited sheet's line after the last one that the original has too.
    pub fn appended_from(&self) -> u32 {
        self.origins.iter().rposition(Option::is_some).map_or(0, |last| last as u32 + 1)
    }

    pub fn is_reordered(&self) -> bool {
        !self.origins.iter().flatten().is_sorted()
    }

    /// Takes a removed line and a new line in the same place for one line that was overwritten. References to it must
    /// then stay. `may_pair` is given the old line and the new one.
    pub fn pair_overwritten(&mut self, may_pair: impl Fn(u32, u32) -> bool) {
        let mut is_free = vec![false; self.old_length as usize];
        self.removed.iter().for_each(|&old| is_free[old as usize] = true);
        let mut next = 0;
        for (new, origin) in (0..).zip(&mut self.origins) {
            if origin.is_none() && is_free.get(next as usize) == Some(&true) && may_pair(next, new) {
                (*origin, is_free[next as usize]) = (Some(next), false);
            }
            next = origin.map_or(next, |old| old + 1);
        }
        self.removed.retain(|&old| is_free[old as usize]);
        // In a sort, a row that was also edited much can be anywhere.
        let added = Vec::from_iter(self.added());
        if self.is_reordered()
            && added.len() == self.removed.len()
            && self.removed.iter().zip(&added).all(|(old, new)| may_pair(*old, *new))
        {
            for (old, new) in self.removed.drain(..).zip(added) {
                self.origins[new as usize] = Some(old);
            }
        }
    }

    /// The mappings to the merged sheet, from the original and from the edited one.
    pub fn mappings(&self, choice: &LineChoice) -> [Mapping; 2] {
        let mut paired = Vec::from_iter((0..).zip(&self.origins).filter_map(|(new, old)| Some(((*old)?, new))));
        paired.sort_unstable();
        let takes_order = !self.is_reordered() || (choice.takes_order)();
        let mut kept = self.removed.iter().copied().filter(|old| !(choice.takes_removal)(*old)).peekable();
        let (mut lines, mut slots) = (Vec::new(), paired.into_iter());
        for (new, origin) in (0..).zip(&self.origins) {
            let Some(slot) = origin.and_then(|_| slots.next()) else {
                lines.extend((choice.takes_addition)(new).then_some(Line { old: None, new: Some(new) }));
                continue;
            };
            lines.extend(
                std::iter::from_fn(|| kept.next_if(|old| *old < slot.0)).map(|old| Line { old: Some(old), new: None }),
            );
            lines.push(if takes_order {
                Line { old: *origin, new: Some(new) }
            } else {
                Line { old: Some(slot.0), new: Some(slot.1) }
            });
        }
        lines.extend(kept.map(|old| Line { old: Some(old), new: None }));
        // Lines after the original's last one were written into empty space, and push nothing aside.
        let end = lines.iter().rposition(|line| line.old.is_some()).map_or(0, |last| last as u32 + 1);
        let mapping = |position: fn(&Line) -> Option<u32>, rest: Run| {
            let runs = (0..).zip(&lines).filter_map(|(merged, line)| Some(Run::of(&(position(line)?, merged))));
            Mapping::new(runs.chain([rest]).collect())
        };
        [
            mapping(|line| line.old, Run::endless(self.old_length, end)),
            mapping(|line| line.new, Run::endless(self.origins.len() as u32, lines.len() as u32)),
        ]
    }

    /// The mapping from the original to the edited sheet.
    pub fn to_mapping(&self) -> Mapping {
        let [mapping, _] =
            self.mappings(&LineChoice { takes_removal: &|_| true, takes_addition: &|_| true, takes_order: &|| true });
        mapping
    }
}
