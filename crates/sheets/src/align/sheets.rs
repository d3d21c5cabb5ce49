//! Pairs sheets by name, and the rest by content.

use std::collections::BTreeMap;

use super::{
    sequence::{Matching, Pair, equal_pairs},
    sketch::{Sketch, candidates},
};
use crate::{book::Sheet, hash::hash};

const LEAST_LIKENESS: f64 = 0.25;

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
    let (ours, theirs) = (sketches(old, &old_free), sketches(new, &new_free));
    let pairs = candidates(ours.iter().map(|(at, each)| (*at, each)), theirs.iter().map(|(at, each)| (*at, each)));
    let scored = pairs.into_iter().map(|(old, new)| (ours[&old].likeness(&theirs[&new]), (old, new)));
    matching.extend_by_score(scored.filter(|(likeness, _)| *likeness >= LEAST_LIKENESS).collect());
    let is_empty = |sheets: &[Sheet], index: u32| sheets.get(index as usize).is_some_and(|sheet| sheet.height == 0);
    matching.extend(old_free.into_iter().filter(|&at| is_empty(old, at) && is_empty(new, at)).map(|at| (at, at)));
    matching.pairs()
}
