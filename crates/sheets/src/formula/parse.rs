//! Finds the cell references in a formula.

use std::{ops::RangeInclusive, sync::LazyLock};

use regex::Regex;

use crate::address::column_of;

const LAST_COLUMN: u32 = 16_383;
const LAST_ROW: u32 = 1_048_575;

/// A string; brackets with what follows them (a table's column, another workbook); or a word, with any sheet before
/// it and any `(` after it.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let word = r"[0-9A-Za-z_.$[:^ascii:]]";
    let pattern = format!(r#""[^"]*"|\[[^\]]*\](?:{word}|[!:])*|(?:(?:'[^']*')+!|{word}+!)?{word}+(?::{word}+)?\(?"#);
    Regex::new(&pattern).expect("the pattern is fixed")
});

/// The rows, or the columns, of a reference.
#[derive(Debug, PartialEq)]
pub struct Span {
    pub range: RangeInclusive<u32>,
    /// Which ends have a `$`.
    pub is_fixed: [bool; 2],
}

#[derive(Debug, PartialEq)]
pub struct Reference<'a> {
    pub text: &'a str,
    pub sheet: Option<String>,
    /// `None` for all, as in `A:A`.
    pub rows: Option<Span>,
    pub columns: Option<Span>,
}

/// A formula's references, and the text around them.
pub fn split(formula: &str) -> (Vec<Reference<'_>>, Vec<&str>) {
    let (mut references, mut around, mut start) = (Vec::new(), Vec::new(), 0);
    for token in TOKEN.find_iter(formula) {
        if let Some(reference) = parse(token.as_str()) {
            references.push(reference);
            around.push(&formula[start..token.start()]);
            start = token.end();
        }
    }
    around.push(&formula[start..]);
    (references, around)
}

fn parse(text: &str) -> Option<Reference<'_>> {
    let (sheet, area) = text.rsplit_once('!').map_or((None, text), |(sheet, area)| (Some(sheet), area));
    if text.starts_with('"') || text.contains('[') {
        return None;
    }
    let (first, last) = area.split_once(':').unwrap_or((area, area));
    let (first, last) = (corner(first)?, corner(last)?);
    let span = |one: Coordinate, other: Coordinate| match (one, other) {
        (Some(one), Some(other)) => {
            Some(Some(Span { range: one.0.min(other.0)..=one.0.max(other.0), is_fixed: [one.1, other.1] }))
        }
        (None, None) if area.contains(':') => Some(None),
        _ => None,
    };
    let unquoted = |name: &str| {
        name.strip_prefix('\'').and_then(|name| name.strip_suffix('\'')).unwrap_or(name).replace("''", "'")
    };
    Some(Reference { text, sheet: sheet.map(unquoted), columns: span(first.0, last.0)?, rows: span(first.1, last.1)? })
}

/// A position, and whether it has a `$`.
type Coordinate = Option<(u32, bool)>;

fn corner(text: &str) -> Option<(Coordinate, Coordinate)> {
    let (column, row) = text.split_at(text.rfind(|letter: char| letter.is_ascii_alphabetic()).map_or(0, |at| at + 1));
    let read = |part: &str, position: fn(&str) -> Option<u32>, last: u32| match part.strip_prefix('$') {
        _ if part.is_empty() => Some(None),
        bare => Some(Some((position(bare.unwrap_or(part)).filter(|position| *position <= last)?, bare.is_some()))),
    };
    Some((read(column, column_of, LAST_COLUMN)?, read(row, |row| row.parse::<u32>().ok()?.checked_sub(1), LAST_ROW)?))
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
            assert_eq!(split(formula).0.iter().map(|reference| reference.text).collect::<Vec<_>>(), expected);
        }
    }
}
