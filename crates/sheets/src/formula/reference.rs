//! A reference to cells, as a formula writes it.

use std::{borrow::Cow, fmt::Write, ops::RangeInclusive};

use super::tokens::{TokenKind, tokens};
use crate::model::{Address, Area, LAST_COLUMN, LAST_ROW, column_index, column_letters};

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
    /// Without quotes. It may also be several sheets, as in `Jan:Dec`, or one in another workbook, as in `[1]Data`.
    pub sheet: Option<Cow<'a, str>>,
    /// `None` means all rows, as in `A:A`. Likewise for `columns`.
    pub rows: Option<Span>,
    pub columns: Option<Span>,
}

impl<'a> Reference<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (sheet, area) = text.rsplit_once('!').map_or((None, text), |(sheet, area)| (Some(sheet), area));
        let (first, last) = area.split_once(':').unwrap_or((area, area));
        let (first, last) = (Corner::parse(first)?, Corner::parse(last)?);
        // The outer `None` means that this is no reference. The inner one means all rows, or all columns.
        let span = |one: Option<Coordinate>, other: Option<Coordinate>| match (one, other) {
            (Some(one), Some(other)) => Some(Some(Span {
                range: one.index.min(other.index)..=one.index.max(other.index),
                is_absolute: [one.is_absolute, other.is_absolute],
            })),
            (None, None) if area.contains(':') => Some(None),
            _ => None,
        };
        let (columns, rows) = (span(first.column, last.column)?, span(first.row, last.row)?);
        let unquoted = |name: &'a str| match name.strip_prefix('\'').and_then(|name| name.strip_suffix('\'')) {
            Some(name) => name.replace("''", "'").into(),
            None => name.into(),
        };
        (columns.is_some() || rows.is_some()).then(|| Self { text, sheet: sheet.map(unquoted), columns, rows })
    }

    pub fn area(&self) -> Area {
        let ends = |span: &Option<Span>, last| span.as_ref().map_or((0, last), |span| span.range.clone().into_inner());
        let ((top, bottom), (left, right)) = (ends(&self.rows, LAST_ROW), ends(&self.columns, LAST_COLUMN));
        Area { first: Address { column: left, row: top }, last: Address { column: right, row: bottom } }
    }

    /// The text without the sheet's name.
    pub fn area_text(&self) -> &'a str {
        self.text.rsplit('!').next().unwrap_or_default()
    }

    pub fn is_in_other_workbook(&self) -> bool {
        self.sheet.as_ref().is_some_and(|sheet| sheet.contains('['))
    }
}

/// The formula that `formula` becomes when it is copied from one cell to another.
pub fn shifted(formula: &str, from: Address, to: Address) -> String {
    let mut copy = String::with_capacity(formula.len() + 4);
    for token in tokens(formula) {
        let TokenKind::Reference(reference) = token.kind else {
            copy.push_str(token.text);
            continue;
        };
        let area = reference.area_text();
        copy.push_str(&token.text[..token.text.len() - area.len()]);
        for (separator, Corner { column, row }) in ["", ":"].into_iter().zip(area.split(':').filter_map(Corner::parse))
        {
            copy.push_str(separator);
            if let Some((dollar, index)) = column.map(|column| column.shifted(from.column, to.column, LAST_COLUMN)) {
                let _ = write!(copy, "{dollar}{}", column_letters(index));
            }
            if let Some((dollar, index)) = row.map(|row| row.shifted(from.row, to.row, LAST_ROW)) {
                let _ = write!(copy, "{dollar}{}", index + 1);
            }
        }
    }
    copy
}

/// Quotes exactly the sheet names that need it. openpyxl quotes them all, which must not count as a change.
pub fn with_needed_quotes(formula: &str) -> String {
    let requoted = tokens(formula).map(|token| match &token.kind {
        TokenKind::Reference(reference @ Reference { sheet: Some(name), .. })
            if !name.contains('[') && !name.starts_with('#') =>
        {
            format!("{}!{}", quoted_if_needed(name), reference.area_text())
        }
        _ => token.text.to_owned(),
    });
    requoted.collect()
}

/// A sheet's name, or a span such as `Jan:Dec`, as a formula writes it. It needs quotes unless it is one word that cannot
/// be taken for a number or a cell.
pub fn quoted_if_needed(name: &str) -> Cow<'_, str> {
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let is_plain = |name: &str| {
        let upper = name.to_ascii_uppercase();
        // Such as `R2C3`, `R` or `C4`.
        let is_r1c1 =
            upper.starts_with(['R', 'C']) && upper.strip_prefix('R').unwrap_or(&upper).splitn(2, 'C').all(is_number);
        name.starts_with(|first: char| first.is_alphabetic() || first == '_')
            && name.chars().all(|character| character.is_alphanumeric() || "_.".contains(character))
            && !(is_r1c1 || Area::parse(name).is_some() || matches!(&*upper, "TRUE" | "FALSE"))
    };
    if name.split(':').all(is_plain) { name.into() } else { format!("'{}'", name.replace('\'', "''")).into() }
}

/// A row or a column in a reference.
#[derive(Clone, Copy)]
struct Coordinate {
    index: u32,
    is_absolute: bool,
}

impl Coordinate {
    /// A token beyond `last`, such as `ZZZZ1`, is a name and not a reference.
    fn parse(text: &str, parse_index: fn(&str) -> Option<u32>, last: u32) -> Option<Self> {
        let after_dollar = text.strip_prefix('$');
        let index = parse_index(after_dollar.unwrap_or(text)).filter(|index| *index <= last)?;
        Some(Self { index, is_absolute: after_dollar.is_some() })
    }

    /// Its `$`, if any, and its new index. As in Excel, it wraps around at the edge of the sheet.
    fn shifted(self, from: u32, to: u32, last: u32) -> (&'static str, u32) {
        let moved = self.index.wrapping_add(to).wrapping_sub(from) % (last + 1);
        if self.is_absolute { ("$", self.index) } else { ("", moved) }
    }
}

/// One end of a range, such as `$B7`. In `A:A` the ends have no row, and in `2:3` they have no column.
struct Corner {
    column: Option<Coordinate>,
    row: Option<Coordinate>,
}

impl Corner {
    fn parse(text: &str) -> Option<Self> {
        let (column, row) =
            text.split_at(text.rfind(|letter: char| letter.is_ascii_alphabetic()).map_or(0, |at| at + 1));
        let row_index = |digits: &str| digits.parse::<u32>().ok()?.checked_sub(1);
        Some(Self {
            column: if column.is_empty() { None } else { Some(Coordinate::parse(column, column_index, LAST_COLUMN)?) },
            row: if row.is_empty() { None } else { Some(Coordinate::parse(row, row_index, LAST_ROW)?) },
        })
    }
}
