//! Decides whether a table is a new version of another, as opposed to a summary of it or something unrelated.

use std::collections::HashSet;

use crate::{align::Sketch, model::Workbook, pairing::PairedBy};

/// A table with this many times fewer rows than another is a summary or an extract of it.
const SUMMARY_RATIO: u64 = 4;

/// A score from 0 to 1, or `None` if the tables are too different to confirm the pairing. A pairing by content alone
/// needs more evidence than one that the file names suggest.
pub fn table_similarity(old: &Workbook, new: &Workbook, paired_by: PairedBy) -> Option<f64> {
    let rows =
        |workbook: &Workbook| workbook.sheets.iter().map(|sheet| u64::from(sheet.height)).max().unwrap_or_default();
    if rows(new) * SUMMARY_RATIO < rows(old) {
        return None;
    }
    let [(old_headers, old_values), (new_headers, new_values)] = [old, new].map(headers_and_values);
    let new_headers: HashSet<_> = new_headers.into_iter().flatten().collect();
    let kept_fraction = |old: &HashSet<u64>| old.intersection(&new_headers).count() as f64 / old.len().max(1) as f64;
    let kept_headers = old_headers.iter().map(kept_fraction).fold(0.0, f64::max);
    // `kept` is the fraction of the old values that the new table has, and `inherited` the fraction of the new values
    // that the old table has.
    let [kept, inherited] = old_values.overlap(&new_values);
    let is_similar = match paired_by {
        PairedBy::Content => kept.min(inherited) >= 0.5 || (kept_headers >= 0.75 && inherited >= 0.5),
        _ => kept.min(inherited) >= 0.2 || kept_headers >= 0.5,
    };
    is_similar.then_some((kept_headers + kept + inherited) / 3.0)
}

/// The hashes of each sheet's header cells, and a sketch of all the values.
fn headers_and_values(workbook: &Workbook) -> (Vec<HashSet<u64>>, Sketch) {
    let headers = workbook.sheets.iter().filter_map(|sheet| sheet.header());
    let hashes = headers.map(|header| header.cells().map(|cell| cell.value.loose_hash()).collect()).collect();
    (hashes, Sketch::of(&workbook.sheets))
}
