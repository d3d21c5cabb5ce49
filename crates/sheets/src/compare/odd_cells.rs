//! Warns of the few cells in a new column that are unlike the rest: empty, errors, or far out of range.

use anvil_protocol::Diff;

use super::{
    pair::SheetPair,
    warnings::{CellWarning, CellWarnings},
};
use crate::{
    calculate::{Recalculation, Side},
    model::{Address, Cell, CellType, CellValue, Row},
    wording::{QUOTED_CHARACTERS, excerpt},
};

/// Cells of one sort are odd only if the column has this many times more cells. Errors need not be as rare.
const RARITY: usize = 20;
const ERROR_RARITY: usize = 4;
/// A number is far out of range if it is this many times farther from the median than all the ordinary numbers.
const GAP: f64 = 10.0;
const ERROR_TEXTS: [&str; 7] = ["nan", "inf", "-inf", "infinity", "nat", "<na>", "none"];
const EXAMPLES: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Empty,
    Error,
    Number(f64),
    Other,
}

pub fn warn(sheets: SheetPair, recalculation: Option<&Recalculation>, diff: &mut Diff) {
    let (alignment, sheet) = (sheets.alignment, sheets.alignment.new);
    let old_sizes = alignment.old.column_sizes();
    // A column that held only its header is new too.
    let is_new = |column| {
        alignment
            .columns
            .mapping
            .origin(column)
            .and_then(|old| old_sizes.get(old as usize))
            .is_none_or(|size| *size <= 1)
    };
    if !(0..sheet.width).any(is_new) {
        return;
    }
    let header_row = sheet.header().map(|row| row.number);
    let is_blank = |cell: &Cell| cell.formula.is_empty() && cell.value.text.trim().is_empty();
    let has_old_data = |row: &Row| row.cells().any(|cell| !is_new(cell.at.column) && !is_blank(&cell));
    let rows: Vec<_> = sheet
        .rows()
        .filter(|row| Some(row.number) > header_row && has_old_data(row) && !row.is_labelled_total())
        .collect();
    let shown = |at: Address| sheets.shown(Side::New, &sheet.cell(at), recalculation);
    let mut odd = Vec::new();
    for (column, _) in
        (0..).zip(sheet.column_sizes()).filter(|&(column, size)| is_new(column) && size as usize * 2 > rows.len())
    {
        let addresses = rows.iter().map(|row| Address { column, row: row.number });
        let cells = addresses
            .filter_map(|at| shown(at).map(|(kind, text)| (at, content(kind, &text, sheet.has_decimal_comma))));
        // A running difference or a moving average has no value for its first rows.
        odd.extend(find_odd(&Vec::from_iter(cells.skip_while(|(_, content)| *content == Content::Empty))));
    }
    odd.sort_unstable();
    let describe = |at: &Address| match shown(*at).map(|(_, text)| excerpt(&text, 0, QUOTED_CHARACTERS)) {
        Some(text) if !text.is_empty() => format!("{at} is {text}"),
        _ => format!("{at} is empty"),
    };
    let mut warnings = CellWarnings::default();
    for &at in &odd {
        warnings.add(CellWarning::Odd, at, || Vec::from_iter(odd.iter().take(EXAMPLES).map(describe)).join(", "));
    }
    diff.warnings.extend(warnings.into_warnings(&sheet.name));
}

fn content(kind: CellType, text: &str, has_decimal_comma: bool) -> Content {
    let is_error = kind == CellType::Error
        || (text.starts_with('#') && (text.ends_with(['!', '?']) || text == "#N/A"))
        || ERROR_TEXTS.iter().any(|error| error.eq_ignore_ascii_case(text));
    match (CellValue { kind, text, has_decimal_comma }).amount() {
        Some(number) => Content::Number(number),
        None if is_error => Content::Error,
        None if text.trim().is_empty() => Content::Empty,
        None => Content::Other,
    }
}

fn find_odd(cells: &[(Address, Content)]) -> Vec<Address> {
    let mut numbers: Vec<_> = (cells.iter())
        .filter_map(|&(at, content)| if let Content::Number(number) = content { Some((number, at)) } else { None })
        .collect();
    let is_numeric = numbers.len() * 2 > cells.len();
    let rare = |sort: Content, rarity: usize| {
        let found: Vec<_> = cells.iter().filter(|cell| cell.1 == sort).map(|cell| cell.0).collect();
        if found.len() * rarity <= cells.len() { found } else { Vec::new() }
    };
    let mut odd =
        [rare(Content::Empty, RARITY), rare(Content::Error, if is_numeric { ERROR_RARITY } else { RARITY })].concat();
    if is_numeric {
        odd.extend(rare(Content::Other, RARITY));
        numbers.sort_unstable_by(|one, other| one.0.total_cmp(&other.0));
        let median = numbers[numbers.len() / 2].0;
        numbers.iter_mut().for_each(|(number, _)| *number = (*number - median).abs());
        numbers.sort_unstable_by(|one, other| other.0.total_cmp(&one.0));
        // A long tail has no such gap. Neither has a column of flags, in which the ordinary numbers are all equal.
        let is_gap = |count: &usize| numbers[*count].0 > 0.0 && numbers[count - 1].0 > numbers[*count].0 * GAP;
        let far_count = (1..=numbers.len() / RARITY).rev().find(is_gap).unwrap_or_default();
        odd.extend(numbers[..far_count].iter().map(|(_, at)| *at));
    }
    odd
}
