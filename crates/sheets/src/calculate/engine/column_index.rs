//! An index of one column, which tells the rows that may be equal to a value.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{
    Value,
    grid::{Grid, Slot},
};
use crate::{
    hash::hash,
    model::{Address, Area},
};

#[derive(Default)]
pub struct ColumnIndex {
    rows_by_key: FxHashMap<u64, Vec<u32>>,
    /// The rows that may be equal to anything: those whose value has no key, or was not known yet.
    other_rows: Vec<u32>,
    /// The latest answer for each key, with the area that it is for.
    answers: FxHashMap<u64, (Area, Rc<[u32]>)>,
}

impl ColumnIndex {
    pub fn new(grid: &Grid, sheet: usize, column: u32) -> Self {
        let mut index = Self::default();
        for &(row, ref slot) in grid.columns(sheet).get(column as usize).into_iter().flatten() {
            let value = match slot {
                Slot::Constant(value) => Some(value),
                Slot::Formula(formula) => grid.result_at(*formula, Address { column, row }).and_then(Result::ok),
            };
            match value.and_then(key) {
                Some(key) => index.rows_by_key.entry(key).or_default().push(row),
                None => index.other_rows.push(row),
            }
        }
        index
    }

    /// The rows of `area` that may match, in order and counted from its top. `None` if `value` is not a plain value to
    /// search for, but a pattern or a comparison, or could match an empty cell.
    pub fn rows(&mut self, value: &Value, area: Area) -> Option<Rc<[u32]>> {
        let is_plain = match value {
            Value::Text { value } => {
                let is_boolean = ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(value));
                !(value.is_empty()
                    || is_boolean
                    || value.starts_with(['<', '>', '='])
                    || value.contains(['*', '?', '~']))
            }
            _ => matches!(value, Value::Number { .. }),
        };
        let key = key(value).filter(|_| is_plain)?;
        if let Some((_, rows)) = self.answers.get(&key).filter(|answer| answer.0 == area) {
            return Some(rows.clone());
        }
        let equal = self.rows_by_key.get(&key).map_or(&[][..], Vec::as_slice);
        let within = |rows: &[u32]| {
            let range =
                rows.partition_point(|row| *row < area.first.row)..rows.partition_point(|row| *row <= area.last.row);
            Vec::from_iter(rows[range].iter().map(|row| row - area.first.row))
        };
        let mut rows = [within(equal), within(&self.other_rows)].concat();
        rows.sort();
        let rows = Rc::<[u32]>::from(rows);
        // Every answer repeats `other_rows`, so keeping them all could take far more memory than the column.
        if equal.len() > self.other_rows.len() + 1 {
            self.answers.insert(key, (area, rows.clone()));
        }
        Some(rows)
    }
}

/// Values that the engine takes as equal have the same key. `None` for text that it may read as a percentage, a time
/// or a fraction.
fn key(value: &Value) -> Option<u64> {
    let of_number = |number: f64| hash((number + 0.0).to_bits());
    match value {
        Value::Number { value } => Some(of_number(*value)),
        Value::Bool { value } => Some(of_number(u8::from(*value).into())),
        Value::Text { value } => {
            let text = value.trim();
            let may_be_number = text.contains(['%', ':']) || (text.contains(' ') && text.contains('/'));
            let is_special = may_be_number && !text.starts_with(char::is_alphabetic);
            (!is_special).then(|| text.parse().map_or_else(|_| hash(text.to_lowercase()), of_number))
        }
        Value::Empty | Value::Error { .. } => Some(0),
    }
}
