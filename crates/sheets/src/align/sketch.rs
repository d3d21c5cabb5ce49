//! Estimates how alike two sets are from a few of their members.

use std::collections::{BTreeSet, HashMap};

use super::sequence::Pair;
use crate::{book::Sheet, hash::hash};

const SIZE: usize = 128;
/// A member of more sets than this does not help to find a partner.
const COMMON: usize = 32;

/// The lowest hashes of a set's members.
#[derive(Clone, Default)]
pub struct Sketch {
    lowest: BTreeSet<u64>,
    /// Set once members have been dropped: all above it.
    ceiling: Option<u64>,
}

impl Sketch {
    pub fn of(sheets: &[Sheet]) -> Self {
        let mut sketch = Self::default();
        for cell in sheets.iter().flat_map(Sheet::cells) {
            sketch.add(if cell.formula.is_empty() { cell.value.likeness() } else { hash(cell.formula) });
        }
        sketch
    }

    pub fn add(&mut self, hash: u64) {
        if self.ceiling.is_none_or(|ceiling| hash < ceiling) && self.lowest.insert(hash) && self.lowest.len() > SIZE {
            self.lowest.pop_last();
            self.ceiling = self.lowest.last().copied();
        }
    }

    /// The share of each set that the other has too.
    pub fn shares(&self, other: &Self) -> [f64; 2] {
        let ceiling = self.ceiling.unwrap_or(u64::MAX).min(other.ceiling.unwrap_or(u64::MAX));
        let both = self.lowest.intersection(&other.lowest).count();
        [self, other].map(|sketch| both as f64 / sketch.lowest.range(..=ceiling).count().max(1) as f64)
    }

    /// From 0 to 1. A set and a small part of it score about a half.
    pub fn likeness(&self, other: &Self) -> f64 {
        self.shares(other).iter().sum::<f64>() / 2.0
    }
}

/// The pairs that are worth scoring, which for many sets are far fewer than all.
pub fn candidates<'a>(
    old: impl Iterator<Item = (u32, &'a Sketch)>,
    new: impl Iterator<Item = (u32, &'a Sketch)>,
) -> BTreeSet<Pair> {
    let mut holders = HashMap::<u64, Vec<u32>>::new();
    new.for_each(|(new, sketch)| sketch.lowest.iter().for_each(|hash| holders.entry(*hash).or_default().push(new)));
    holders.retain(|_, holders| holders.len() <= COMMON);
    let partners = |(old, sketch): (u32, &Sketch)| {
        let partners = sketch.lowest.iter().filter_map(|hash| holders.get(hash)).flatten();
        partners.take(COMMON * COMMON).map(|new| (old, *new)).collect::<BTreeSet<_>>().into_iter().take(COMMON * 2)
    };
    old.flat_map(partners).collect()
}
