//! What a cell holds, and what that means.

use std::borrow::Cow;

use crate::{hash::hash, number::Number};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Empty,
    Text,
    Number,
    Boolean,
    /// Also a time or a duration.
    Date,
    Error,
    /// From CSV, which has no types.
    Untyped,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Text => "text",
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::Date => "date",
            Self::Error => "error",
            Self::Untyped => "untyped",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Value<'a> {
    pub kind: Kind,
    /// A workbook's numbers and dates have one spelling, whatever their format.
    pub text: &'a str,
    pub has_decimal_comma: bool,
}

impl<'a> Value<'a> {
    /// The number that it is, or that its text spells.
    pub fn number(&self) -> Option<Number> {
        Number::parse(self.text, self.has_decimal_comma)
    }

    /// The one spelling of its date, if it is written year first. Any other order could be read two ways.
    pub fn date(&self) -> Option<Cow<'a, str>> {
        let is_date = matches!(self.text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, b'0'..=b'9', ..]);
        is_date.then(|| tidy_date(self.text))
    }

    pub fn is_word(&self) -> bool {
        let has_letters = self.text.chars().any(char::is_alphabetic);
        matches!(self.kind, Kind::Text | Kind::Untyped) && has_letters && self.number().is_none()
    }

    /// The same for values that a person would take for the same: case, outer spaces, type and spelling aside.
    pub fn likeness(&self) -> u64 {
        let trimmed = Self { text: self.text.trim(), ..*self };
        if let Some(date) = trimmed.date() {
            hash(date)
        } else if let Some(number) = trimmed.number() {
            hash(number.key())
        } else {
            hash(trimmed.text.to_lowercase())
        }
    }
}

/// Spells an ISO 8601 date or time without `T`, midnight or trailing zeros.
pub fn tidy_date(iso: &str) -> Cow<'_, str> {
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

/// A time of day or a duration.
pub fn clock(seconds: f64) -> String {
    let (sign, milliseconds) = (if seconds < 0.0 { "-" } else { "" }, (seconds.abs() * 1000.0).round() as u64);
    let (hours, minutes) = (milliseconds / 3_600_000, milliseconds / 60_000 % 60);
    let time = format!("{sign}{hours:02}:{minutes:02}:{:02}.{:03}", milliseconds / 1000 % 60, milliseconds % 1000);
    time.trim_end_matches('0').trim_end_matches('.').to_owned()
}
