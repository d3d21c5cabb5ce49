//! Recognises a whole column that was rounded. That is one deliberate edit, however many digits it cut off.

use std::ops::RangeInclusive;

use super::{cells::CellFindings, edit::Edit, pair::AddressPair};

/// Fewer rounded cells than this do not show that a whole column was rounded on purpose.
const MIN_ROUNDED_CELLS: usize = 3;
/// A column that keeps more places went through a float. One that keeps fewer holds long ids that lost digits.
const ROUNDED_PLACES: RangeInclusive<i32> = -3..=9;

/// Moves the column's rounded cells into one group, if all its numbers now have the same few places.
pub fn join_rounded_cells(CellFindings { sheets, edits, .. }: &mut CellFindings, column: u32) {
    let keys = [Edit::Rounded, Edit::PrecisionLost, Edit::Value].map(|edit| (column, edit));
    let numbers = |pair: &AddressPair| {
        let [old, new] = sheets.cells_at(*pair).map(|cell| cell.value.number());
        old.zip(new)
    };
    let pairs = keys.iter().filter_map(|key| edits.get(key)).flatten();
    let Some(places) = pairs.clone().filter_map(|pair| numbers(pair)?.1.places()).max() else { return };
    let is_rounded = |pair: &AddressPair| {
        let half_step = 10f64.powi(-places) * 0.500_001;
        numbers(pair).is_some_and(|(old, new)| {
            old.places() > Some(places) && old.float.abs() < 1e15 && (old.float - new.float).abs() <= half_step
        })
    };
    let count = pairs.clone().filter(|pair| is_rounded(pair)).count();
    let cells = sheets.alignment.new.rows().map(|row| row.cell(column)).filter(|cell| cell.formula.is_empty());
    let mut column_places = cells.filter_map(|cell| cell.value.number()).map(|number| number.places());
    if count < MIN_ROUNDED_CELLS.max(pairs.count() / 2)
        || !ROUNDED_PLACES.contains(&places)
        || column_places.any(|own| own > Some(places))
    {
        return;
    }
    let mut rounded = Vec::new();
    for key in keys {
        rounded.extend(edits.get_mut(&key).into_iter().flat_map(|pairs| pairs.extract_if(.., |pair| is_rounded(pair))));
    }
    edits.retain(|_, pairs| !pairs.is_empty());
    edits.insert((column, Edit::ColumnRounded(places)), rounded);
}
