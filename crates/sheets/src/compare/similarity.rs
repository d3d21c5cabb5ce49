//! Whether one table is a new version of another, and not a summary of it or something else altogether.

use std::collections::HashSet;

use crate::{align::Sketch, book::Book, names::PairedBy};

/// A table with this many times fewer rows is a summary or an extract.
const SUMMARY_RATIO: u64 = 4;

/// From 0 to 1, or `None` when they are too unlike for `paired_by` to hold.
pub fn resemblance(old: &Book, new: &Book, paired_by: PairedBy) -> Option<f64> {
    let rows = |book: &Book| book.sheets.iter().map(|sheet| u64::from(sheet.height)).max().unwrap_or_default();
    if rows(new) * SUMMARY_RATIO < rows(old) {
        return None;
    }
    let [(old_names, old_values), (new_names, new_values)] = [old, new].map(outline);
    let new_names: HashSet<_> = new_names.into_iter().flatten().collect();
    let kept_names = |old: &HashSet<u64>| old.intersection(&new_names).count() as f64 / old.len().max(1) as f64;
    let names = old_names.iter().map(kept_names).fold(0.0, f64::max);
    let [kept, inherited] = old_values.shares(&new_values);
    let is_alike = match paired_by {
        PairedBy::Content => kept.min(inherited) >= 0.5 || (names >= 0.75 && inherited >= 0.5),
        _ => kept.min(inherited) >= 0.2 || names >= 0.5,
    };
    is_alike.then_some((names + kept + inherited) / 3.0)
}

/// Each sheet's headers, and all the values.
fn outline(book: &Book) -> (Vec<HashSet<u64>>, Sketch) {
    let headers = book.sheets.iter().filter_map(|sheet| sheet.header());
    let names = headers.map(|header| header.cells().map(|cell| cell.value.likeness()).collect()).collect();
    (names, Sketch::of(&book.sheets))
}
