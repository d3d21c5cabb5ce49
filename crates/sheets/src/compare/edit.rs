//! Classifies the change to one cell.

use crate::{
    model::{Cell, CellType, CellValue, DateOrder, EditKind, Number, StyleAspects},
    wording::{counted, is_invisible},
};

/// What happened to a cell. Cells of one column with the same `Edit` form a group in the diff.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edit {
    Cleared,
    Filled,
    /// Only spaces or invisible characters changed.
    Spaces,
    UpperCased,
    LowerCased,
    Case,
    LeadingZerosLost,
    PrecisionLost,
    /// A number that was written as negative, such as `(320.10)`, is now positive.
    SignLost,
    /// A code such as `1E3` became the number that it spells.
    CodeAsNumber,
    Rounded,
    /// Every number in the column now has at most this many decimal places.
    ColumnRounded(i32),
    /// A date is written in another way, or its text became a date. See `ColumnOrders::assumed`.
    SameDate {
        was_text: bool,
        assumed: Option<DateOrder>,
    },
    /// A date's day and month changed places.
    DateSwapped,
    CenturyChanged,
    /// The old type and the new one. The value may have changed too.
    Type(CellType, CellType),
    /// The value changed, in none of the ways above.
    Value,
    /// A formula was replaced by a fixed value, or by nothing.
    FormulaReplaced,
    FormulaAdded,
    Formula,
    /// The formula is the same, and its cached result changed.
    Result,
    /// The formula's references were rewritten to follow data that moved.
    FormulaAdjusted,
    /// In CSV, the same value is written differently, such as 12.50 and 12.5.
    Spelling,
    /// These aspects of the cell's style changed.
    Format(StyleAspects),
}

impl Edit {
    /// The `kind` and the `description` of a group of such edits.
    pub fn kind_and_description(self) -> (EditKind, String) {
        let (kind, description) = match self {
            Self::Cleared => (EditKind::Cleared, "cleared"),
            Self::Filled => (EditKind::Filled, "filled in"),
            Self::Spaces => (EditKind::Spaces, "spaces or invisible characters changed"),
            Self::UpperCased => (EditKind::Case, "upper-cased"),
            Self::LowerCased => (EditKind::Case, "lower-cased"),
            Self::Case => (EditKind::Case, "letter case changed"),
            Self::LeadingZerosLost => (EditKind::LeadingZeros, "leading zeros lost"),
            Self::PrecisionLost => (EditKind::Precision, "digits lost"),
            Self::Rounded => (EditKind::Rounded, "rounded"),
            Self::SignLost => (EditKind::Value, "minus sign lost"),
            Self::CodeAsNumber => (EditKind::Type, "code read as a number"),
            Self::ColumnRounded(0) => (EditKind::Rounded, "rounded to whole numbers"),
            Self::ColumnRounded(places @ ..0) => {
                return (EditKind::Rounded, format!("rounded to the nearest {}", 10u32.pow(places.unsigned_abs())));
            }
            Self::ColumnRounded(places) => {
                return (EditKind::Rounded, format!("rounded to {}", counted(places as u64, "decimal place")));
            }
            Self::SameDate { was_text, assumed } => {
                let doubt =
                    assumed.map(|order| format!(" (ambiguous, as no day is above 12: taken as {})", order.name()));
                let kind = if was_text { EditKind::Value } else { EditKind::Format };
                return (kind, format!("same date, written differently{}", doubt.unwrap_or_default()));
            }
            Self::DateSwapped => (EditKind::Value, "day and month swapped"),
            Self::CenturyChanged => (EditKind::Value, "moved to another century"),
            Self::Type(old, new) => return (EditKind::Type, format!("changed from {} to {}", old.name(), new.name())),
            Self::Value => (EditKind::Value, "changed"),
            Self::FormulaReplaced => (EditKind::FormulaReplaced, "formula removed"),
            Self::FormulaAdded => (EditKind::FormulaAdded, "formula added"),
            Self::Formula => (EditKind::Formula, "formula changed"),
            Self::Result => (EditKind::Result, "new result of the same formula"),
            Self::FormulaAdjusted => (EditKind::FormulaAdjusted, "formula adjusted to follow its data"),
            Self::Spelling => (EditKind::Format, "same value, written differently"),
            Self::Format(aspects) => return (EditKind::Format, format!("new {}", aspects.names())),
        };
        (kind, description.to_owned())
    }

    /// False for edits that leave the value and its meaning as they were.
    pub fn changes_content(self) -> bool {
        !matches!(
            self,
            Self::FormulaAdjusted | Self::Spelling | Self::SameDate { was_text: false, .. } | Self::Format(_)
        )
    }
}

/// `Edit::Type`, if both values have a type and the types differ.
pub fn type_change(old: CellValue, new: CellValue) -> Option<Edit> {
    let is_typed = |value: CellValue| !matches!(value.kind, CellType::Untyped | CellType::Empty);
    (is_typed(old) && is_typed(new) && old.kind != new.kind).then_some(Edit::Type(old.kind, new.kind))
}

/// Classifies the change between two values, without regard to dates. `None` if they count as the same.
pub fn classify_values(old: CellValue, new: CellValue) -> Option<Edit> {
    if old.text == new.text && (old.has_decimal_comma == new.has_decimal_comma || !old.text.contains([',', '.'])) {
        return type_change(old, new);
    }
    if old.text.is_empty() || new.text.is_empty() {
        return Some(if new.text.is_empty() { Edit::Cleared } else { Edit::Filled });
    }
    let both = |kind| old.kind == kind && new.kind == kind;
    // In a cell of type text every character matters: "1.0" is not another way to write "1".
    let is_literal = both(CellType::Text) || (old.kind == CellType::Text && new.kind == CellType::Untyped);
    // The edit when the two texts stand for the same number or boolean.
    let same_value = || match type_change(old, new) {
        None if is_literal => (old.text != new.text).then_some(Edit::Value),
        None if both(CellType::Untyped) && !differs_only_in_decimal_mark(old, new) => Some(Edit::Spelling),
        edit => edit,
    };
    if let (Some(before), Some(after)) = (old.number(), new.number()) {
        let is_text_kept = old.text == new.text && (old.kind == CellType::Text || new.kind == CellType::Text);
        return match classify_numbers(&before, &after) {
            _ if is_text_kept => type_change(old, new),
            None if before.is_code(old.text) && old.text != new.text && !both(CellType::Text) => {
                Some(Edit::CodeAsNumber)
            }
            None => same_value(),
            // Dropping a leading minus takes a deliberate `abs`. These signs are lost by stripping characters.
            Some(_) if old.text.ends_with([')', '-']) && after.float == -before.float => Some(Edit::SignLost),
            Some(Edit::Value | Edit::Rounded) if type_change(old, new).is_some() => type_change(old, new),
            edit => edit,
        };
    }
    let is_same_boolean = [old.kind, new.kind].contains(&CellType::Boolean) && old.text.eq_ignore_ascii_case(new.text);
    if old.text == new.text || is_same_boolean {
        return same_value();
    }
    Some(type_change(old, new).unwrap_or_else(|| classify_texts(old.text, new.text)))
}

/// True if the texts differ only because the file's decimal mark changed. That is reported once, as a change of
/// dialect, and not for each cell.
fn differs_only_in_decimal_mark(old: CellValue, new: CellValue) -> bool {
    let swapped = |character| match character {
        ',' => '.',
        '.' => ',',
        other => other,
    };
    old.text == new.text
        || (old.has_decimal_comma != new.has_decimal_comma && old.text.chars().map(swapped).eq(new.text.chars()))
}

fn classify_numbers(old: &Number, new: &Number) -> Option<Edit> {
    if old.equals(new) || old.nearly_equals(new) {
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

fn classify_texts(old: &str, new: &str) -> Edit {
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

/// True if the old number format padded a number with zeros, as is common for postcodes, and the new format does not.
pub fn loses_padding(old: &Cell, old_format: &str, new: &Cell, new_format: &str) -> bool {
    let width = |format: &str| if format.bytes().all(|byte| byte == b'0') { format.len() } else { 0 };
    old.value.kind == CellType::Number
        && old.value.text == new.value.text
        && width(old_format) > old.value.text.len().max(width(new_format))
}
