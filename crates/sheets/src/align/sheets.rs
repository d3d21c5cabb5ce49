//! Pairs sheets by name, and the remaining ones by content.

use std::collections::BTreeMap;

use super::{
    sequence::{Matching, Pair, equal_pairs},
    sketch::{Sketch, candidate_pairs},
};
use crate::{hash::hash, model::Sheet};

const MIN_SIMILARITY: f64 = 0.25;

/// Returns pairs of sheet indexes, sorted by the old index. If each file has one sheet, the two are always paired.
pub fn pair_sheets(old: &[Sheet], new: &[Sheet]) -> Vec<Pair> {
    if let ([_], [_]) = (old, new) {
        return vec![(0, 0)];
    }
    let mut matching = Matching::new(old.len(), new.len());
    let names = |sheets: &[Sheet]| sheets.iter().map(|sheet| hash(sheet.name.to_lowercase())).zip(0..).collect();
    matching.extend(equal_pairs(names(old), names(new)));
    let [old_free, new_free] = matching.free();
    if old_free.is_empty() || new_free.is_empty() {
        return matching.pairs();
    }
    let sketches = |sheets: &[Sheet], free: &[u32]| -> BTreeMap<_, _> {
        free.iter().map(|&index| (index, Sketch::of(&sheets[index as usize..=index as usize]))).collect()
    };
    let (old_sketches, new_sketches) = (sketches(old, &old_free), sketches(new, &new_free));
    let pairs = candidate_pairs(
        old_sketches.iter().map(|(index, sketch)| (*index, sketch)),
        new_sketches.iter().map(|(index, sketch)| (*index, sketch)),
    );
    let scored = pairs.into_iter().map(|(old, new)| (old_sketches[&old].similarity(&new_sketches[&new]), (old, new)));
    matching.extend_by_score(scored.filter(|(similarity, _)| *similarity >= MIN_SIMILARITY).collect());
    // Empty sheets have no content to go by, so they are paired by position.
    let is_empty = |sheets: &[Sheet], index: u32| sheets.get(index as usize).is_some_and(|sheet| sheet.height == 0);
    matching.extend(
        old_free.into_iter().filter(|&index| is_empty(old, index) && is_empty(new, index)).map(|index| (index, index)),
    );
    matching.pairs()
}
