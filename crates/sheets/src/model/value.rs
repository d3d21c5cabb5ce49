//! A cell's value, and the ways to read it as a number, a date or a word.

use std::borrow::Cow;

use calamine::{ExcelDateTime, ExcelDateTimeType};

use super::{CellType, Number, NumberKind, WrittenDate};
use crate::hash::hash;

/// The serial number of the first day of the year 10000. Excel shows no later date and no negative one, and calamine
/// would clamp them, so they are read as numbers.
const DATES_END: f64 = 2_958_466.0;

#[derive(Clone, Copy, Debug)]
pub struct CellValue<'a> {
    pub kind: CellType,
    /// The value as text. Numbers and dates from a workbook are in a canonical form, whatever their number format.
    pub text: &'a str,
    pub has_decimal_comma: bool,
}

/// A value as a workbook stores it, whatever its format shows. A date is a number.
#[derive(Clone, Debug, PartialEq)]
pub enum StoredValue<'a> {
    Empty,
    Number(f64),
    Text(Cow<'a, str>),
    Boolean(bool),
    Error(Cow<'a, str>),
}

impl CellValue<'_> {
    /// The value as a number, if it is one or if its text spells one.
    pub fn number(&self) -> Option<Number> {
        Number::parse(self.text, self.has_decimal_comma)
    }

    /// Like `number`, but with a currency sign allowed, and as a float. A workbook's text is never an amount, because
    /// formulas do not add it up.
    pub fn amount(&self) -> Option<f64> {
        const CURRENCY_SIGNS: [char; 5] = ['$', '€', '£', '¥', '₹'];
        if !matches!(self.kind, CellType::Number | CellType::Untyped) {
            return None;
        }
        let plain = self.text.parse::<f64>().ok().filter(|number| number.is_finite() && !self.has_decimal_comma);
        plain.or_else(|| {
            Some(Number::parse(self.text.replace(CURRENCY_SIGNS, "").trim(), self.has_decimal_comma)?.float)
        })
    }

    /// The value as a date, if it is one or if its text spells one.
    pub fn date(&self) -> Option<WrittenDate> {
        WrittenDate::parse(self.text)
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
            hash(date.hash_key())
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

/// The shortest text that parses back to the same number.
pub fn format_number(number: f64) -> String {
    if number == 0.0 || (1e-9..1e17).contains(&number.abs()) {
        // Adding zero turns -0 into 0.
        (number + 0.0).to_string()
    } else {
        format!("{number:E}")
    }
}

/// True only if `format_number` would write this text for the number that it spells. It saves most numbers that call.
///
/// A decimal with up to 15 digits survives the trip through a float, so it is the shortest unless it has a spare zero.
pub fn is_shortest_form(text: &str) -> bool {
    let (whole, fraction) = match text.strip_prefix('-').unwrap_or(text).as_bytes() {
        digits if digits.len() > 15 => return false,
        digits => digits.split_at(digits.iter().position(|byte| *byte == b'.').unwrap_or(digits.len())),
    };
    let is_whole_plain = matches!(whole, [b'1'..=b'9', ..]) && whole.iter().all(u8::is_ascii_digit);
    is_whole_plain
        && match fraction {
            [] => true,
            [_, digits @ .., b'1'..=b'9'] => digits.iter().all(u8::is_ascii_digit),
            _ => false,
        }
}

/// The type and the text of a number whose format may show it as a date. A date is written in ISO 8601, and a time or a
/// duration as `hh:mm:ss`.
pub fn format_serial(days: f64, kind: NumberKind, is_1904: bool) -> (CellType, String) {
    let date = || {
        let date = ExcelDateTime::new(days, ExcelDateTimeType::DateTime, is_1904);
        let (year, month, day, hour, minute, second, millisecond) = date.to_ymd_hms_milli();
        if (hour, minute, second, millisecond) == (0, 0, 0, 0) {
            return format!("{year:04}-{month:02}-{day:02}");
        }
        let iso = format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{millisecond:03}");
        normalize_date(&iso).into_owned()
    };
    match kind {
        NumberKind::Duration if days.abs() < DATES_END => (CellType::Date, format_duration(days * 86_400.0)),
        NumberKind::Date if (0.0..1.0).contains(&days) => (CellType::Date, format_duration(days * 86_400.0)),
        NumberKind::Date if (1.0..DATES_END).contains(&days) => (CellType::Date, date()),
        _ => (CellType::Number, format_number(days)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_number_in_its_shortest_form_is_written_as_it_was_read(text in "[-+]?[0-9]{0,17}(\\.[0-9]{0,12})?(e[0-9])?") {
            prop_assert!(is_shortest_form("-12.5") && is_shortest_form("100"));
            if is_shortest_form(&text) {
                prop_assert_eq!(format_number(text.parse().unwrap()), text);
            }
        }
    }
}
