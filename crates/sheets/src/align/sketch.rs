//! Estimates how similar two large sets are from small samples of them (bottom-k MinHash sketches).

use std::collections::{BTreeSet, HashMap};

use super::sequence::Pair;
use crate::{hash::hash, model::Sheet};

const SIZE: usize = 128;
/// A hash that occurs in more sketches than this is too common to suggest a partner.
const MAX_HOLDERS: usize = 32;

/// The `SIZE` lowest hashes of a set's members.
#[derive(Clone, Default)]
pub struct Sketch {
    lowest: BTreeSet<u64>,
    /// The highest hash kept, once the sketch is full. All higher hashes have been dropped.
    ceiling: Option<u64>,
}

impl Sketch {
    /// A sketch of all the cells of some sheets.
    pub fn of(sheets: &[Sheet]) -> Self {
        let mut sketch = Self::default();
        for cell in sheets.iter().flat_map(Sheet::cells) {
            sketch.add(if cell.formula.is_empty() { cell.value.loose_hash() } else { hash(cell.formula) });
        }
        sketch
    }

    /// A sketch of what a sheet shows: its constants, and the results of its formulas.
    pub fn of_values(sheet: &Sheet) -> Self {
        let mut sketch = Self::default();
        sheet.cells().filter(|cell| !cell.value.text.is_empty()).for_each(|cell| sketch.add(cell.value.loose_hash()));
        sketch
    }

    pub fn add(&mut self, hash: u64) {
        if self.ceiling.is_none_or(|ceiling| hash < ceiling) && self.lowest.insert(hash) && self.lowest.len() > SIZE {
            self.lowest.pop_last();
            self.ceiling = self.lowest.last().copied();
        }
    }

    /// The estimated fraction of `self` that is in `other`, and of `other` that is in `self`.
    pub fn overlap(&self, other: &Self) -> [f64; 2] {
        let ceiling = self.ceiling.unwrap_or(u64::MAX).min(other.ceiling.unwrap_or(u64::MAX));
        let both = self.lowest.intersection(&other.lowest).count();
        [self, other].map(|sketch| both as f64 / sketch.lowest.range(..=ceiling).count().max(1) as f64)
    }

    /// From 0 to 1. A set and a small subset of it score about 0.5.
    pub fn similarity(&self, other: &Self) -> f64 {
        self.overlap(other).iter().sum::<f64>() / 2.0
    }
}

/// The pairs of sketches that share a hash, and so are worth scoring. This avoids scoring every pair when there are
/// many sets.
pub fn candidate_pairs<'a>(
    old: impl Iterator<Item = (u32, &'a Sketch)>,
    new: impl Iterator<Item = (u32, &'a Sketch)>,
) -> BTreeSet<Pair> {
    let mut holders = HashMap::<u64, Vec<u32>>::new();
    for (new, sketch) in new {
        for hash in &sketch.lowest {
            holders.entry(*hash).or_default().push(new);
        }
    }
    holders.retain(|_, holders| holders.len() <= MAX_HOLDERS);
    let partners = |(old, sketch): (u32, &Sketch)| {
        let partners = sketch.lowest.iter().filter_map(|hash| holders.get(hash)).flatten();
        partners
            .take(MAX_HOLDERS * MAX_HOLDERS)
            .map(|new| (old, *new))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .take(MAX_HOLDERS * 2)
    };
    old.flat_map(partners).collect()
}
