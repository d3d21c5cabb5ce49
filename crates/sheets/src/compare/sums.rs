//! Adds up each numeric column that changed, before and after.

use std::{borrow::Cow, collections::BTreeSet};

use anvil_protocol::{ColumnSum, Diff};

use super::{cells::CellFindings, listing::ListingBudget, pair::shown_constant, sheet::header_of};
use crate::{
    calculate::{ChangedResult, Recalculation, Side},
    formula::references,
    model::{Cell, CellType, CellValue, Sheet, column_letters, format_number},
    parallel::side_by_side,
};

/// The sum of a column whose header ends in one of these words means nothing.
const IDENTIFIER_WORDS: [&str; 10] = ["id", "no", "nr", "code", "zip", "postcode", "phone", "sku", "year", "index"];
/// A column that begins with this many cells and no number is not read to its end.
const MAX_LEADING_WORDS: u32 = 100;

#[derive(Clone, Default)]
struct Sum {
    total: f64,
    /// What rounding has taken from `total` so far (Neumaier's summation).
    error: f64,
    magnitude: f64,
    numbers: u32,
    others: u32,
    /// A formula in the column gives an error, or a result that Anvil cannot vouch for.
    is_unknown: bool,
}

pub fn add(
    findings: &CellFindings,
    recalculation: Option<&Recalculation>,
    results: &[ChangedResult],
    diff: &mut Diff,
    listing: &mut ListingBudget,
) {
    let (sheets, alignment) = (findings.sheets, findings.sheets.alignment);
    let results = results.iter().filter(|result| result.sheet == sheets.new_index).map(|result| result.at.column);
    let headers = [alignment.old.header(), alignment.new.header()];
    let edits =
        findings.edited_cells().filter(|at| Some(at.row) != headers[1].map(|row| row.number)).map(|at| at.column);
    let edited: BTreeSet<_> = edits.chain(results).collect();
    let has_other_rows = !(alignment.rows.added.is_empty() && alignment.rows.removed.is_empty());
    let paired = alignment.columns.pairs.iter().filter(|(_, new)| has_other_rows || edited.contains(new));
    let columns: Vec<_> = (paired.map(|&(old, new)| [Some(old), Some(new)]))
        .chain(alignment.columns.added.iter().map(|added| [None, Some(added.start)]))
        .chain(alignment.columns.removed.iter().map(|removed| [Some(removed.start), None]))
        .collect();
    let [old_columns, new_columns] = [0, 1].map(|side| Vec::from_iter(columns.iter().filter_map(|pair| pair[side])));
    let (old, new) = (alignment.old, alignment.new);
    // A recalculation cannot be shared between threads.
    let (old_sums, new_sums) = match recalculation {
        None => side_by_side(
            new.cell_count(),
            || add_up(old, &old_columns, shown_constant),
            || add_up(new, &new_columns, shown_constant),
        ),
        Some(_) => (
            add_up(old, &old_columns, |cell| sheets.shown(Side::Old, cell, recalculation)),
            add_up(new, &new_columns, |cell| sheets.shown(Side::New, cell, recalculation)),
        ),
    };
    for [old_column, new_column] in columns {
        let sums = [(&old_sums, old_column), (&new_sums, new_column)]
            .map(|(sums, column)| sums.get(column? as usize)?.as_ref());
        let column = new_column.or(old_column).unwrap_or_default();
        let header = header_of(headers[usize::from(new_column.is_some())], column);
        let [old, new] = sums.map(|sum| sum.map(Sum::text).unwrap_or_default());
        let is_numeric = sums.iter().flatten().any(|sum| sum.numbers > sum.others.max(1));
        let is_known = sums.iter().flatten().all(|sum| !sum.is_unknown && sum.total.is_finite());
        if is_numeric
            && is_known
            && !is_identifier(&header)
            && (old != new || edited.contains(&column))
            && listing.try_reserve(header.len())
        {
            diff.column_sums.push(ColumnSum {
                sheet: alignment.new.name.clone(),
                column: column_letters(column),
                header,
                old,
                new,
                not_numbers: sums[1].map_or(0, |sum| sum.others.into()),
            });
        }
    }
}

/// The sums of some columns of one sheet, indexed by column. `shown` is as `SheetPair::shown`.
fn add_up<'a>(
    sheet: &'a Sheet,
    columns: &[u32],
    shown: impl Fn(&Cell<'a>) -> Option<(CellType, Cow<'a, str>)>,
) -> Vec<Option<Sum>> {
    let mut sums = Vec::new();
    for &column in columns {
        sums.resize(sums.len().max(column as usize + 1), None);
        sums[column as usize] = Some(Sum::default());
    }
    let header_row = sheet.header().map(|row| row.number);
    let rows = sheet.rows().take(if sums.is_empty() { 0 } else { usize::MAX });
    for row in rows.filter(|row| Some(row.number) >= header_row && !row.is_labelled_total()) {
        for cell in row.cells() {
            let Some(Some(sum)) = sums.get_mut(cell.at.column as usize) else { continue };
            if (sum.numbers == 0 && sum.others > MAX_LEADING_WORDS) || (!cell.formula.is_empty() && is_total(&cell)) {
                continue;
            }
            let Some((kind, text)) = shown(&cell).filter(|shown| shown.0 != CellType::Error) else {
                sum.is_unknown = true;
                continue;
            };
            match (CellValue { kind, text: &text, ..cell.value }).amount() {
                // What was taken for the header may be the first row of data, but a year there is a heading.
                None | Some(1900.0..=2100.0) if Some(row.number) == header_row => {}
                Some(number) => sum.add(number),
                None => sum.others += u32::from(!text.trim().is_empty()),
            }
        }
    }
    sums
}

/// Whether a formula reads its own column, and so would count its numbers twice.
fn is_total(cell: &Cell) -> bool {
    let mut ranges = references(cell.formula).filter(|range| range.sheet.is_none());
    ranges.any(|range| range.area().columns().contains(&cell.at.column)) || cell.formula.starts_with("SUBTOTAL(")
}

fn is_identifier(header: &str) -> bool {
    let last_word = header.split(|character: char| !character.is_alphanumeric()).rfind(|word| !word.is_empty());
    last_word.is_some_and(|word| IDENTIFIER_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word)))
}

impl Sum {
    fn add(&mut self, number: f64) {
        let total = self.total + number;
        self.error +=
            if self.total.abs() >= number.abs() { self.total - total + number } else { number - total + self.total };
        (self.total, self.magnitude, self.numbers) = (total, self.magnitude + number.abs(), self.numbers + 1);
    }

    /// The sum without the digits that a float of this size cannot hold.
    fn text(&self) -> String {
        let places = (14.0 - self.magnitude.log10().floor()).clamp(0.0, 300.0) as usize;
        format_number(format!("{:.places$}", self.total + self.error).parse().unwrap_or(self.total))
    }
}
