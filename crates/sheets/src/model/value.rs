//! A cell's value, and the ways to read it as a number, a date or a word.

use std::borrow::Cow;

use super::{CellType, Number};
use crate::hash::hash;

#[derive(Clone, Copy, Debug)]
pub struct CellValue<'a> {
    pub kind: CellType,
    /// The value as text. Numbers and dates from a workbook are in a canonical form, whatever their number format.
    pub text: &'a str,
    pub has_decimal_comma: bool,
}

impl<'a> CellValue<'a> {
    /// The value as a number, if it is one or if its text spells one.
    pub fn number(&self) -> Option<Number> {
        Number::parse(self.text, self.has_decimal_comma)
    }

    /// The value as a normalised date, if it is written year first. Other orders are ambiguous: 01/02 could be in
    /// January or in February.
    pub fn date(&self) -> Option<Cow<'a, str>> {
        let is_date = matches!(self.text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, b'0'..=b'9', ..]);
        is_date.then(|| normalize_date(self.text))
    }

    /// True for text that has letters and is not a number, as a column heading would be.
    pub fn is_word(&self) -> bool {
        let has_letters = self.text.chars().any(char::is_alphabetic);
        matches!(self.kind, CellType::Text | CellType::Untyped) && has_letters && self.number().is_none()
    }

    /// A hash that is equal for values that a person would call the same. It ignores case, surrounding spaces, the
    /// cell's type, and how a number or date is written.
    pub fn loose_hash(&self) -> u64 {
        let trimmed = Self { text: self.text.trim(), ..*self };
        if let Some(date) = trimmed.date() {
            hash(date)
        } else if let Some(number) = trimmed.number() {
            hash(number.hash_key())
        } else {
            hash(trimmed.text.to_lowercase())
        }
    }
}

/// Rewrites an ISO 8601 date or time without the `T`, a time of midnight, or trailing zeros in the seconds.
pub fn normalize_date(iso: &str) -> Cow<'_, str> {
    let has_fraction = iso
        .rsplit_once('.')
        .is_some_and(|(time, digits)| time.contains(':') && digits.bytes().all(|digit| digit.is_ascii_digit()));
    let iso = if has_fraction { iso.trim_end_matches('0').trim_end_matches('.') } else { iso };
    match (iso.get(..10), iso.get(10..11), iso.get(11..)) {
        (Some(date), Some("T" | " "), Some("00:00:00")) => date.into(),
        (Some(date), Some("T"), Some(time)) => format!("{date} {time}").into(),
        _ => iso.into(),
    }
}

/// Writes a time of day or a duration as `hh:mm:ss`, with milliseconds if it has any.
pub fn format_duration(seconds: f64) -> String {
    let sign = if seconds < 0.0 { "-" } else { "" };
    let milliseconds = (seconds.abs() * 1000.0).round() as u64;
    let (hours, minutes) = (milliseconds / 3_600_000, milliseconds / 60_000 % 60);
    let time = format!("{sign}{hours:02}:{minutes:02}:{:02}.{:03}", milliseconds / 1000 % 60, milliseconds % 1000);
    time.trim_end_matches('0').trim_end_matches('.').to_owned()
}
