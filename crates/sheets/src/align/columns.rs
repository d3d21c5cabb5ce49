//! Pairs columns by their headers, then by their content, and last by their place.

use std::collections::BTreeMap;

use super::{
    sequence::{Keyed, Matching, Pair, equal_pairs, gaps, in_order, unique_pairs},
    sketch::{Sketch, candidates},
};
use crate::book::{Row, Sheet};

const LEAST_LIKENESS: f64 = 0.3;
/// Columns of the same few values differ only in their order, which runs of this many show.
const RUN_CELLS: u32 = 16;
/// A column of fewer cells says too little about itself to be called a different one.
const FEW_CELLS: u32 = 3;

#[derive(Default)]
struct Content {
    header: Option<u64>,
    values: Sketch,
    runs: Sketch,
    /// Older cells are shifted out of it.
    run: u64,
}

/// Only columns that hold something are paired.
pub fn pair(old: &Sheet, new: &Sheet, sizes: &[Vec<u32>; 2]) -> Vec<Pair> {
    let mut matching = Matching::new(sizes[0].len(), sizes[1].len());
    let used = |[old, new]: [Vec<u32>; 2]| {
        [(old, &sizes[0]), (new, &sizes[1])].map(|(columns, sizes)| {
            columns.into_iter().filter(|&column| sizes[column as usize] > 0).collect::<Vec<_>>()
        })
    };
    let headers = [old, new].map(|sheet| sheet.header().filter(|header| is_header(sheet, *header)));
    let [old_names, new_names] = headers.map(|header| header.map(names).unwrap_or_default());
    matching.extend(unique_pairs(old_names.clone(), new_names.clone()));

    let [old_free, new_free] = used(matching.free());
    if !(old_free.is_empty() || new_free.is_empty()) {
        let (ours, theirs) = (contents(old, &old_free, headers[0]), contents(new, &new_free, headers[1]));
        let mut pairs = candidates(
            ours.iter().map(|(column, content)| (*column, &content.values)),
            theirs.iter().map(|(column, content)| (*column, &content.values)),
        );
        let runs = |contents: &BTreeMap<u32, Content>| contents.iter().map(|(at, each)| (each.run, *at)).collect();
        pairs.extend(equal_pairs(runs(&ours), runs(&theirs)));
        pairs.extend(equal_pairs(old_names, new_names));
        pairs.extend(old_free.iter().copied().zip(new_free.iter().copied()));
        let scored = pairs.into_iter().filter_map(|pair| Some((ours.get(&pair.0)?.score(theirs.get(&pair.1)?), pair)));
        matching.extend_by_score(scored.filter(|(score, _)| *score >= LEAST_LIKENESS).collect());
    }

    let (anchors, (all_old, all_new)) = (in_order(&matching.pairs()), matching.whole());
    // A first row with numbers in it may well be data.
    let names = headers.map(|header| header.filter(|header| header.cells().all(|cell| cell.value.is_word())));
    let is_nameless = |side: usize, column: u32| {
        sizes[side][column as usize] < FEW_CELLS || names[side].is_none_or(|names| names.cell(column).is_empty())
    };
    let is_alone = old_free.len() == 1 && anchors.is_empty();
    for (old, new) in gaps(&anchors, all_old, all_new) {
        let [old_free, new_free] = used(matching.free_in(old.clone(), new.clone()));
        let is_in_place = |&(ours, theirs): &Pair| ours - old.start == theirs - new.start;
        let is_unknown = |&(ours, theirs): &Pair| is_alone || (is_nameless(0, ours) && is_nameless(1, theirs));
        if old_free.len() == new_free.len() {
            matching.extend(old_free.into_iter().zip(new_free).filter(is_in_place).filter(is_unknown));
        }
    }
    matching.pairs()
}

fn names(header: Row) -> Vec<Keyed> {
    header.cells().map(|cell| (cell.value.likeness(), cell.at.column)).collect()
}

/// A first row whose words come again below it is data.
fn is_header(sheet: &Sheet, header: Row) -> bool {
    let below: Vec<_> = sheet.rows().skip_while(|row| row.number <= header.number).take(50).collect();
    let words: Vec<_> = header.cells().filter(|cell| cell.value.is_word()).collect();
    let comes_again = words
        .iter()
        .filter(|word| below.iter().filter(|row| row.cell(word.at.column).value.text == word.value.text).count() > 2);
    comes_again.count() * 2 <= words.len()
}

fn contents(sheet: &Sheet, columns: &[u32], header: Option<Row>) -> BTreeMap<u32, Content> {
    let mut contents: BTreeMap<_, _> = columns.iter().map(|&column| (column, Content::default())).collect();
    for cell in sheet.cells() {
        let Some(content) = contents.get_mut(&cell.at.column) else { continue };
        let likeness = super::likeness::key(&cell, true);
        if header.is_some_and(|header| header.number == cell.at.row) {
            content.header = Some(likeness);
        } else {
            content.run = (content.run << (u64::BITS / RUN_CELLS)).wrapping_add(likeness);
            content.values.add(likeness);
            content.runs.add(crate::hash::hash(content.run));
        }
    }
    contents
}

impl Content {
    fn score(&self, other: &Self) -> f64 {
        let is_namesake = self.header.is_some() && self.header == other.header;
        f64::from(u8::from(is_namesake))
            + 0.7 * self.values.likeness(&other.values)
            + 0.3 * self.runs.likeness(&other.runs)
    }
}
