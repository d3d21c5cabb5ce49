//! What pandas does to a table that only passes through it. None of that is an edit.

use std::collections::{HashMap, HashSet};

use crate::{
    formula::SheetMove,
    model::{Address, Cell, CellType, CellValue, Row, Sheet, StoredValue},
};

/// The name that pandas gives a sheet unless it is told another.
pub const DEFAULT_NAME: &str = "Sheet1";
/// The texts that pandas reads as a missing value.
const MISSING: [&str; 18] = [
    "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN", "<NA>", "N/A", "NA", "NULL",
    "NaN", "None", "n/a", "nan", "null",
];
/// pandas parses and openpyxl prints floats to within about this.
const FLOAT_NOISE: f64 = 2e-15;
const SAMPLED_ROWS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Conversion {
    /// Such as `007` to `7`, or in CSV `12.50` to `12.5`.
    Number,
    /// Such as `NA` to nothing.
    Missing,
    Boolean,
    /// A time becomes text, and a repeated header gets a number.
    Other,
}

/// What pandas writes by default that the table did not have.
#[derive(Default)]
pub struct Additions {
    pub index_column: Option<u32>,
    /// The header cells with a name such as `Unnamed: 2`.
    names: HashSet<Address>,
}

impl Additions {
    pub fn find(old: &Sheet, new: &Sheet) -> Self {
        let is_unnamed =
            |cell: &Cell| cell.value.text.strip_prefix("Unnamed: ").is_some_and(|number| number.parse::<u32>().is_ok());
        let Some(header) = new.rows().next() else { return Self::default() };
        let own: HashSet<_> = old.rows().take(1).flat_map(Row::cells).map(|cell| cell.value.text).collect();
        let names =
            header.cells().filter(|cell| is_unnamed(cell) && !own.contains(cell.value.text)).map(|cell| cell.at);
        // If the original has such a column too, pandas reads it as data unless it is told otherwise.
        let is_new = |column: &u32| index_column(old).is_none() || is_unnamed(&header.cell(column + 1));
        Self { index_column: index_column(new).filter(is_new), names: names.collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.index_column.is_none()
    }

    pub fn remove_from(&self, sheet: &mut Sheet) {
        if !self.is_empty() {
            sheet.retain(|cell| Some(cell.at.column) != self.index_column && !self.names.contains(&cell.at));
        }
    }
}

/// A first column that has no header, and a different whole number in every row.
fn index_column(sheet: &Sheet) -> Option<u32> {
    let mut rows = sheet.rows();
    let column = rows.next()?.cells().next()?.at.column.checked_sub(1)?;
    let number = |row: Row| row.cells().next().filter(|cell| cell.at.column == column)?.value.text.parse::<u32>().ok();
    let numbers: Vec<_> = rows.map(number).collect::<Option<_>>()?;
    (!numbers.is_empty()).then_some(column)
}

/// Whether pandas reads nothing from a cell.
pub fn is_missing(value: CellValue) -> bool {
    value.text.is_empty() || value.kind == CellType::Error || MISSING.contains(&value.text)
}

/// A number as Python reads it, which allows no thousands separator.
fn plain_number(value: CellValue) -> Option<f64> {
    let text = value.text.trim();
    let number =
        if value.has_decimal_comma && !text.contains('.') { text.replace(',', ".").parse() } else { text.parse() };
    number.ok().filter(|number: &f64| number.is_finite())
}

/// Whether Python would print a number in this way.
fn is_printed_by_python(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = digits.split_once(['.', ',']).unwrap_or((digits, "0"));
    let is_exponential = digits.contains("e+") || digits.contains("e-");
    let starts_well = whole == "0" || whole.starts_with(|first| matches!(first, '1'..='9'));
    starts_well
        && !text.ends_with(' ')
        && (is_exponential || (!digits.contains(['e', 'E']) && (fraction == "0" || !fraction.ends_with('0'))))
}

pub fn are_close(one: f64, other: f64) -> bool {
    (one - other).abs() <= one.abs() * FLOAT_NOISE
}

/// The conversion that turns the old cell into the new one, if there is one. The two differ.
pub fn conversion([old_sheet, new_sheet]: [&Sheet; 2], old: &Cell, new: &Cell) -> Option<Conversion> {
    let (before, after) = (old.value, new.value);
    if after.text.is_empty() {
        return is_missing(before).then_some(Conversion::Missing);
    }
    let is_text = matches!(before.kind, CellType::Text | CellType::Untyped);
    if let (true, Some(one), Some(other)) = (is_text, plain_number(before), plain_number(after)) {
        let digits =
            |value: CellValue| value.text.trim().parse::<i128>().ok().filter(|_| value.kind == CellType::Untyped);
        let is_same = digits(before).zip(digits(after)).map_or(are_close(one, other), |(one, other)| one == other);
        let is_converted =
            after.kind == CellType::Number || (after.kind == CellType::Untyped && is_printed_by_python(after.text));
        return (is_same && is_converted).then_some(Conversion::Number);
    }
    let is_boolean = matches!(after.text, "True" | "False") || after.kind == CellType::Boolean;
    if is_boolean && before.text.eq_ignore_ascii_case(after.text) {
        return Some(Conversion::Boolean);
    }
    let is_renamed = || after.text.strip_prefix(before.text)?.strip_prefix('.')?.parse::<u32>().ok();
    let is_repeated =
        || old_sheet.row(old.at.row).cells().any(|other| other.at < old.at && other.value.text == before.text);
    let is_other = match (old_sheet.stored_value(old), new_sheet.stored_value(new)) {
        (StoredValue::Boolean(truth), StoredValue::Number(number)) => f64::from(u8::from(truth)) == number,
        _ if before.kind == CellType::Date => {
            after.text.strip_prefix(before.text).is_some_and(|rest| rest.bytes().all(|byte| byte == b'0'))
        }
        _ => before.text == after.text && before.kind != CellType::Number || (is_renamed().is_some() && is_repeated()),
    };
    is_other.then_some(Conversion::Other)
}

fn as_whole_number(text: &str) -> Option<&str> {
    text.strip_suffix(".0").or(text.strip_suffix(",0")).filter(|digits| digits.parse::<i64>().is_ok())
}

/// The conversion that pandas would have made of a cell.
fn expected_conversion(value: CellValue) -> Option<Conversion> {
    match value.kind {
        CellType::Text | CellType::Untyped if MISSING.contains(&value.text) => Some(Conversion::Missing),
        CellType::Text => plain_number(value).map(|_| Conversion::Number),
        CellType::Untyped if matches!(value.text, "TRUE" | "FALSE" | "true" | "false") => Some(Conversion::Boolean),
        CellType::Untyped => {
            plain_number(value).filter(|_| !is_printed_by_python(value.text)).map(|_| Conversion::Number)
        }
        _ => None,
    }
}

/// Which conversions pandas made in each column. It converts a whole column or nothing. So where most cells that it
/// would have converted are intact, the few others were edited.
pub struct ColumnConversions {
    /// By how many cells the converted ones outnumber the intact ones.
    leads: HashMap<(u32, Conversion), i64>,
    /// The columns of whole numbers that became floats, as a column does if it has a gap.
    floats: HashSet<u32>,
}

impl ColumnConversions {
    /// `moves` lead to the merged sheet from the old sheet, and from the new one.
    pub fn of(sheets @ [old, new]: [&Sheet; 2], moves: [&SheetMove; 2]) -> Self {
        let counterpart =
            |cell: &Cell| moves[0].destination(cell.at).and_then(|at| moves[1].origin(at)).map(|at| new.cell(at));
        let is_float = |cell: &Cell| {
            counterpart(cell).is_some_and(|after| as_whole_number(after.value.text) == Some(cell.value.text))
        };
        let floats =
            old.rows().take(SAMPLED_ROWS).flat_map(Row::cells).filter(is_float).map(|cell| cell.at.column).collect();
        let mut leads = HashMap::new();
        for cell in old.cells() {
            let Some(expected) = expected_conversion(cell.value) else { continue };
            let Some(after) = counterpart(&cell) else {
                continue;
            };
            let is_intact = (after.value.kind, after.value.text) == (cell.value.kind, cell.value.text);
            let vote = if is_intact { -1 } else { i64::from(conversion(sheets, &cell, &after).is_some()) };
            *leads.entry((cell.at.column, expected)).or_default() += vote;
        }
        Self { leads, floats }
    }

    pub fn explains(&self, old: Address, conversion: Conversion) -> bool {
        self.leads.get(&(old.column, conversion)).is_none_or(|lead| *lead >= 0)
    }

    /// A new value for one of the original's columns, without the `.0` that pandas gave to its whole numbers.
    pub fn restored<'a>(&self, column: u32, text: &'a str) -> &'a str {
        as_whole_number(text).filter(|_| self.floats.contains(&column)).unwrap_or(text)
    }
}
