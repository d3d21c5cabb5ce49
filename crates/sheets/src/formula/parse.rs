//! Finds the cell references in a formula.

use std::{ops::RangeInclusive, sync::LazyLock};

use regex::Regex;

use crate::model::column_index;

/// The size of an Excel sheet. A token beyond it, such as `ZZZZ1`, is a name and not a reference.
const LAST_COLUMN: u32 = 16_383;
const LAST_ROW: u32 = 1_048_575;

/// Matches one of three things:
/// - a string literal;
/// - square brackets with what follows them, which is a table's column or another workbook;
/// - a word or a range, with its sheet prefix and with any `(` that shows it to be a function name.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let word = r"[0-9A-Za-z_.$[:^ascii:]]";
    let pattern = format!(r#""[^"]*"|\[[^\]]*\](?:{word}|[!:])*|(?:(?:'[^']*')+!|{word}+!)?{word}+(?::{word}+)?\(?"#);
    Regex::new(&pattern).expect("the pattern is fixed")
});

/// The rows, or the columns, that a reference covers.
#[derive(Debug, PartialEq)]
pub struct Span {
    pub range: RangeInclusive<u32>,
    /// For each end, whether it is absolute (written with `$`).
    pub is_absolute: [bool; 2],
}

/// A reference to a cell or a range, such as `Data!D4:E5`.
#[derive(Debug, PartialEq)]
pub struct Reference<'a> {
    pub text: &'a str,
    pub sheet: Option<String>,
    /// `None` means all rows, as in `A:A`. Likewise for `columns`.
    pub rows: Option<Span>,
    pub columns: Option<Span>,
}

/// A formula, cut at its references.
pub struct SplitFormula<'a> {
    pub references: Vec<Reference<'a>>,
    /// The text before, between and after the references.
    pub other_text: Vec<&'a str>,
}

pub fn split(formula: &str) -> SplitFormula<'_> {
    let mut references = Vec::new();
    let mut other_text = Vec::new();
    let mut start = 0;
    for token in TOKEN.find_iter(formula) {
        if let Some(reference) = parse_reference(token.as_str()) {
            references.push(reference);
            other_text.push(&formula[start..token.start()]);
            start = token.end();
        }
    }
    other_text.push(&formula[start..]);
    SplitFormula { references, other_text }
}

/// `None` if the token is anything but a reference to cells of this workbook.
fn parse_reference(text: &str) -> Option<Reference<'_>> {
    let (sheet, area) = text.rsplit_once('!').map_or((None, text), |(sheet, area)| (Some(sheet), area));
    if text.starts_with('"') || text.contains('[') {
        return None;
    }
    let (first, last) = area.split_once(':').unwrap_or((area, area));
    let (first, last) = (parse_corner(first)?, parse_corner(last)?);
    // The outer `None` means that this is no reference. The inner one means all rows, or all columns.
    let span = |one: Option<Coordinate>, other: Option<Coordinate>| match (one, other) {
        (Some(one), Some(other)) => Some(Some(Span {
            range: one.index.min(other.index)..=one.index.max(other.index),
            is_absolute: [one.is_absolute, other.is_absolute],
        })),
        (None, None) if area.contains(':') => Some(None),
        _ => None,
    };
    let unquoted = |name: &str| {
        name.strip_prefix('\'').and_then(|name| name.strip_suffix('\'')).unwrap_or(name).replace("''", "'")
    };
    Some(Reference {
        text,
        sheet: sheet.map(unquoted),
        columns: span(first.column, last.column)?,
        rows: span(first.row, last.row)?,
    })
}

/// A row or a column in a reference.
#[derive(Clone, Copy)]
struct Coordinate {
    index: u32,
    is_absolute: bool,
}

/// One end of a range, such as `$B7`. In `A:A` the ends have no row, and in `2:3` they have no column.
struct Corner {
    column: Option<Coordinate>,
    row: Option<Coordinate>,
}

fn parse_corner(text: &str) -> Option<Corner> {
    let (column, row) = text.split_at(text.rfind(|letter: char| letter.is_ascii_alphabetic()).map_or(0, |at| at + 1));
    let row_index = |digits: &str| digits.parse::<u32>().ok()?.checked_sub(1);
    Some(Corner {
        column: if column.is_empty() { None } else { Some(parse_coordinate(column, column_index, LAST_COLUMN)?) },
        row: if row.is_empty() { None } else { Some(parse_coordinate(row, row_index, LAST_ROW)?) },
    })
}

fn parse_coordinate(text: &str, parse_index: fn(&str) -> Option<u32>, last: u32) -> Option<Coordinate> {
    let after_dollar = text.strip_prefix('$');
    let index = parse_index(after_dollar.unwrap_or(text)).filter(|index| *index <= last)?;
    Some(Coordinate { index, is_absolute: after_dollar.is_some() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_references_are_taken_for_references() {
        for (formula, expected) in [
            ("LOG10(A2)+ATAN2(B$3,$C4)", vec!["A2", "B$3", "$C4"]),
            (r#"IF(A1="B2 ""C3""",Data!D4:E5,'It''s A1'!F6)"#, vec!["A1", "Data!D4:E5", "'It''s A1'!F6"]),
            ("SUM(A:A,$2:$3)*1E5+TAX2024X+ZZZZ1+rate", vec!["A:A", "$2:$3"]),
            ("Sales[Q1]+Sales[[#This Row],[Q2]]+[1]Other!A1+'[2]Far away'!B2", vec![]),
            ("Données!a1&Année2", vec!["Données!a1"]),
        ] {
            assert_eq!(split(formula).references.iter().map(|reference| reference.text).collect::<Vec<_>>(), expected);
        }
    }
}
