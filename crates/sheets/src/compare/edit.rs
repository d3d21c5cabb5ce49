//! Names what happened to one cell's content.

use crate::{
    book::Cell,
    number::Number,
    render::is_invisible,
    value::{Kind, Value},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edit {
    Cleared,
    Filled,
    Spaces,
    UpperCased,
    LowerCased,
    Case,
    LeadingZerosLost,
    PrecisionLost,
    Rounded,
    /// The value may have changed too.
    Type(Kind, Kind),
    Value,
    FormulaReplaced,
    FormulaAdded,
    Formula,
    Result,
    FormulaAdjusted,
    /// In CSV, such as 12.50 to 12.5.
    Spelling,
    /// Which aspects, as `Style::differences` gives them.
    Format(u8),
}

impl Edit {
    /// Its `kind`, and what a reader is told.
    pub fn words(self) -> (&'static str, String) {
        let (kind, description) = match self {
            Self::Cleared => ("cleared", "cleared"),
            Self::Filled => ("filled", "filled in"),
            Self::Spaces => ("spaces", "spaces or invisible characters changed"),
            Self::UpperCased => ("case", "upper-cased"),
            Self::LowerCased => ("case", "lower-cased"),
            Self::Case => ("case", "letter case changed"),
            Self::LeadingZerosLost => ("leading_zeros", "leading zeros lost"),
            Self::PrecisionLost => ("precision", "digits lost"),
            Self::Rounded => ("rounded", "rounded"),
            Self::Type(old, new) => return ("type", format!("changed from {} to {}", old.name(), new.name())),
            Self::Value => ("value", "changed"),
            Self::FormulaReplaced => ("formula_replaced", "formula removed"),
            Self::FormulaAdded => ("formula_added", "formula added"),
            Self::Formula => ("formula", "formula changed"),
            Self::Result => ("result", "new result of the same formula"),
            Self::FormulaAdjusted => ("formula_adjusted", "formula adjusted to follow its data"),
            Self::Spelling => ("format", "same value, written differently"),
            Self::Format(aspects) => return ("format", format!("new {}", super::style::aspect_names(aspects))),
        };
        (kind, description.to_owned())
    }

    /// False for what leaves both the value and its meaning alone.
    pub fn changes_content(self) -> bool {
        !matches!(self, Self::FormulaAdjusted | Self::Spelling | Self::Format(_))
    }
}

/// The two types, if both files have types and they differ.
pub fn type_change(old: Value, new: Value) -> Option<Edit> {
    let is_typed = |value: Value| !matches!(value.kind, Kind::Untyped | Kind::Empty);
    (is_typed(old) && is_typed(new) && old.kind != new.kind).then_some(Edit::Type(old.kind, new.kind))
}

pub fn of_values(old: Value, new: Value) -> Option<Edit> {
    if old.text == new.text && (old.has_decimal_comma == new.has_decimal_comma || !old.text.contains([',', '.'])) {
        return type_change(old, new);
    }
    if old.text.is_empty() || new.text.is_empty() {
        return Some(if new.text.is_empty() { Edit::Cleared } else { Edit::Filled });
    }
    let both = |kind| old.kind == kind && new.kind == kind;
    // Text that is typed as text has no other spelling.
    let is_literal = both(Kind::Text) || (old.kind == Kind::Text && new.kind == Kind::Untyped);
    let same_value = || match type_change(old, new) {
        None if is_literal => (old.text != new.text).then_some(Edit::Value),
        None if both(Kind::Untyped) && !differs_in_marks_alone(old, new) => Some(Edit::Spelling),
        edit => edit,
    };
    if let (Some(before), Some(after)) = (old.number(), new.number()) {
        let is_text_kept = old.text == new.text && (old.kind == Kind::Text || new.kind == Kind::Text);
        return match of_numbers(&before, &after) {
            _ if is_text_kept => type_change(old, new),
            None => same_value(),
            Some(Edit::Value | Edit::Rounded) if type_change(old, new).is_some() => type_change(old, new),
            edit => edit,
        };
    }
    let is_truth = [old.kind, new.kind].contains(&Kind::Boolean) && old.text.eq_ignore_ascii_case(new.text);
    if old.text == new.text || is_truth || (old.date().is_some() && old.date() == new.date()) {
        return same_value();
    }
    Some(type_change(old, new).unwrap_or_else(|| of_texts(old.text, new.text)))
}

/// That is the dialect's change, which is reported once.
fn differs_in_marks_alone(old: Value, new: Value) -> bool {
    let swapped = |character| match character {
        ',' => '.',
        '.' => ',',
        other => other,
    };
    old.text == new.text
        || (old.has_decimal_comma != new.has_decimal_comma && old.text.chars().map(swapped).eq(new.text.chars()))
}

fn of_numbers(old: &Number, new: &Number) -> Option<Edit> {
    if old.equals(new) || old.looks_like(new) {
        match (old.leading_zeros, new.leading_zeros) {
            (before, after) if before > after => Some(Edit::LeadingZerosLost),
            (before, after) => (before < after).then_some(Edit::Value),
        }
    } else if old.loses_precision_in(new) {
        Some(Edit::PrecisionLost)
    } else {
        Some(if old.is_rounded_to(new) { Edit::Rounded } else { Edit::Value })
    }
}

fn of_texts(old: &str, new: &str) -> Edit {
    let visible = |text| str::chars(text).filter(|character| !is_invisible(*character));
    if visible(old).eq(visible(new)) {
        Edit::Spaces
    } else if old.to_uppercase() == new {
        Edit::UpperCased
    } else if old.to_lowercase() == new {
        Edit::LowerCased
    } else if old.to_lowercase() == new.to_lowercase() {
        Edit::Case
    } else {
        Edit::Value
    }
}

/// A number that only its format padded with zeros, as postcodes often are, and that the new format does not pad.
pub fn loses_padding(old: &Cell, old_format: &str, new: &Cell, new_format: &str) -> bool {
    let width = |format: &str| if format.bytes().all(|byte| byte == b'0') { format.len() } else { 0 };
    old.value.kind == Kind::Number
        && old.value.text == new.value.text
        && width(old_format) > old.value.text.len().max(width(new_format))
}
