//! Words the results of formulas and the sums of columns.

use anvil_protocol::{ColumnSum, Diff, FormulaResult, Uncalculated};

use super::{phrases, text::Tone};
use crate::{
    model::format_number,
    wording::{QUOTED_CHARACTERS, Thousands, counted, excerpt, qualified, quoted},
};

/// A longer number is rounded to this many digits, but keeps its cents.
const SHOWN_DIGITS: i32 = 8;

/// A line for each listed result, such as `Totals!B9  48,200 → 53,020`.
pub fn result_lines(diff: &Diff) -> impl Iterator<Item = (Tone, String)> {
    (0..).zip(&diff.results).map(|(index, FormulaResult { sheet, cell, old, new })| {
        let tone = if index < diff.new_errors { Tone::Warning } else { Tone::Plain };
        (tone, format!("  {}  {}", qualified(sheet, cell), old_and_new_value(old, new)))
    })
}

pub fn column_sum(ColumnSum { sheet, column, header, old, new, not_numbers }: &ColumnSum) -> String {
    let sheet = if sheet.is_empty() { String::new() } else { format!(" in {}", quoted(sheet)) };
    let left_out = self::not_numbers(*not_numbers);
    format!("sum of {}{sheet}  {}{left_out}", phrases::column_name(column, header), old_and_new_value(old, new))
}

/// What to add to a sum that leaves out `count` cells.
pub fn not_numbers(count: u64) -> String {
    match count {
        0 => String::new(),
        _ => format!(" (without {})", counted(count, "cell that is no number|cells that are no numbers")),
    }
}

/// Such as "48,200 → 53,020".
pub fn old_and_new_value(old: &str, new: &str) -> String {
    old_and_new_values(old, new).join(" → ")
}

/// Numbers are shortened, unless they would then look the same.
pub fn old_and_new_values(old: &str, new: &str) -> [String; 2] {
    let [short_old, short_new] = [old, new].map(|text| value(text, true));
    if short_old == short_new { [old, new].map(|text| value(text, false)) } else { [short_old, short_new] }
}

fn value(text: &str, is_shortened: bool) -> String {
    // Text such as "007" is not written as a number would be, and is left as it is.
    let Some(number) = text
        .parse()
        .ok()
        .filter(|number: &f64| !text.contains('E') && number.is_finite() && format_number(*number) == text)
    else {
        return if text.is_empty() { "(empty)".to_owned() } else { excerpt(text, 0, QUOTED_CHARACTERS) };
    };
    let places = (SHOWN_DIGITS - 1 - number.abs().log10().floor().max(-20.0) as i32).max(2) as usize;
    let shortened = format!("{:.places$}", number.abs());
    let digits = if is_shortened { shortened.trim_end_matches('0') } else { text.trim_start_matches('-') };
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (sign, point) = (if number < 0.0 { "-" } else { "" }, if fraction.is_empty() { "" } else { "." });
    format!("{sign}{}{point}{fraction}", Thousands(whole.parse().unwrap_or_default()))
}

/// Such as "Data!F2 reads another file (and 3 formulas like it)".
pub fn uncalculated(Uncalculated { reason, count, cells }: &Uncalculated) -> String {
    match (cells.first(), count.saturating_sub(1)) {
        (None, _) => format!("the workbook {reason}"),
        (Some(first), 0) => format!("{first} {reason}"),
        (Some(first), more) => format!("{first} {reason} (and {} like it)", counted(more, "formula")),
    }
}
