//! Pairs columns: first by header, then by content, and last by position.

use std::collections::BTreeMap;

use super::{
    row_similarity::cell_key,
    sequence::{Keyed, Matching, Pair, equal_pairs, gaps, longest_increasing, unique_pairs},
    sketch::{Sketch, candidate_pairs},
};
use crate::{
    hash::hash,
    model::{Row, Sheet},
};

const MIN_SIMILARITY: f64 = 0.3;
/// Two columns with the same few values, such as yes and no, differ only in their order. Runs of this many consecutive
/// cells capture that order.
const RUN_CELLS: u32 = 16;
/// A column with fewer cells than this has too little content to prove that it is a different column.
const FEW_CELLS: u32 = 3;

/// A summary of one column's cells.
#[derive(Default)]
struct ColumnContent {
    header: Option<u64>,
    values: Sketch,
    runs: Sketch,
    /// A rolling hash of the last `RUN_CELLS` cells.
    run: u64,
}

/// Pairs the columns that have cells. `sizes` holds the number of cells in each old and each new column.
pub fn pair(old: &Sheet, new: &Sheet, sizes: &[Vec<u32>; 2]) -> Vec<Pair> {
    let mut matching = Matching::new(sizes[0].len(), sizes[1].len());
    let headers = [old, new].map(|sheet| sheet.header().filter(|header| is_header(sheet, *header)));
    let [old_names, new_names] = headers.map(|header| header.map(names).unwrap_or_default());
    matching.extend(unique_pairs(old_names.clone(), new_names.clone()));

    let [old_free, new_free] = only_used(matching.free(), sizes);
    if !(old_free.is_empty() || new_free.is_empty()) {
        let old_contents = contents(old, &old_free, headers[0]);
        let new_contents = contents(new, &new_free, headers[1]);
        // Score the columns that share values, end in the same cells, have the same header, or come in the same order.
        let mut pairs = candidate_pairs(
            old_contents.iter().map(|(column, content)| (*column, &content.values)),
            new_contents.iter().map(|(column, content)| (*column, &content.values)),
        );
        let last_runs = |contents: &BTreeMap<u32, ColumnContent>| {
            contents.iter().map(|(column, content)| (content.run, *column)).collect()
        };
        pairs.extend(equal_pairs(last_runs(&old_contents), last_runs(&new_contents)));
        pairs.extend(equal_pairs(old_names, new_names));
        pairs.extend(old_free.iter().copied().zip(new_free.iter().copied()));
        let scored = pairs
            .into_iter()
            .filter_map(|pair| Some((old_contents.get(&pair.0)?.score(new_contents.get(&pair.1)?), pair)));
        matching.extend_by_score(scored.filter(|(score, _)| *score >= MIN_SIMILARITY).collect());
    }

    pair_by_position(&mut matching, headers, sizes, old_free.len());
    matching.pairs()
}

/// Pairs leftover columns that are in the same place, unless their headers show that they are different columns.
/// `unpaired_by_header` is the number of old columns that their header did not pair.
fn pair_by_position(
    matching: &mut Matching,
    headers: [Option<Row>; 2],
    sizes: &[Vec<u32>; 2],
    unpaired_by_header: usize,
) {
    let anchors = longest_increasing(&matching.pairs());
    // A first row that has numbers in it may well be data, so it does not count as naming the columns.
    let names = headers.map(|header| header.filter(|header| header.cells().all(|cell| cell.value.is_word())));
    let is_nameless = |side: usize, column: u32| {
        sizes[side][column as usize] < FEW_CELLS || names[side].is_none_or(|names| names.cell(column).is_empty())
    };
    let is_only_column = unpaired_by_header == 1 && anchors.is_empty();
    let may_be_same = |&(old, new): &Pair| is_only_column || (is_nameless(0, old) && is_nameless(1, new));
    let (all_old, all_new) = matching.ranges();
    for (old_gap, new_gap) in gaps(&anchors, all_old, all_new) {
        let [old_free, new_free] = only_used(matching.free_in(old_gap.clone(), new_gap.clone()), sizes);
        let is_in_place = |&(old, new): &Pair| old - old_gap.start == new - new_gap.start;
        if old_free.len() == new_free.len() {
            matching.extend(old_free.into_iter().zip(new_free).filter(is_in_place).filter(may_be_same));
        }
    }
}

/// Drops the empty columns from lists of old and new columns.
fn only_used([old, new]: [Vec<u32>; 2], sizes: &[Vec<u32>; 2]) -> [Vec<u32>; 2] {
    [(old, &sizes[0]), (new, &sizes[1])]
        .map(|(columns, sizes)| columns.into_iter().filter(|&column| sizes[column as usize] > 0).collect())
}

fn names(header: Row) -> Vec<Keyed> {
    header.cells().map(|cell| (cell.value.loose_hash(), cell.at.column)).collect()
}

/// False if most of the row's words recur in the rows below it, in which case the row is data.
fn is_header(sheet: &Sheet, header: Row) -> bool {
    let below: Vec<_> = sheet.rows().skip_while(|row| row.number <= header.number).take(50).collect();
    let words: Vec<_> = header.cells().filter(|cell| cell.value.is_word()).collect();
    let recurring = words
        .iter()
        .filter(|word| below.iter().filter(|row| row.cell(word.at.column).value.text == word.value.text).count() > 2);
    recurring.count() * 2 <= words.len()
}

fn contents(sheet: &Sheet, columns: &[u32], header: Option<Row>) -> BTreeMap<u32, ColumnContent> {
    let mut contents: BTreeMap<_, _> = columns.iter().map(|&column| (column, ColumnContent::default())).collect();
    for cell in sheet.cells() {
        let Some(content) = contents.get_mut(&cell.at.column) else { continue };
        let key = cell_key(&cell, true);
        if header.is_some_and(|header| header.number == cell.at.row) {
            content.header = Some(key);
        } else {
            content.run = (content.run << (u64::BITS / RUN_CELLS)).wrapping_add(key);
            content.values.add(key);
            content.runs.add(hash(content.run));
        }
    }
    contents
}

impl ColumnContent {
    /// Up to 1 for similar content, plus 1 for the same header.
    fn score(&self, other: &Self) -> f64 {
        let has_same_header = self.header.is_some() && self.header == other.header;
        f64::from(u8::from(has_same_header))
            + 0.7 * self.values.similarity(&other.values)
            + 0.3 * self.runs.similarity(&other.runs)
    }
}
