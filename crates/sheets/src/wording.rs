//! Puts cell text and counts into words.

use std::{
    borrow::Borrow,
    fmt::{self, Write},
};

use anvil_protocol::Cell;

/// How many characters of a text go into a sentence.
const QUOTED_CHARACTERS: usize = 60;
const LISTED_NAMES: usize = 5;

/// Spaces of every kind, control characters, and Unicode's default-ignorable characters.
pub fn is_invisible(character: char) -> bool {
    character.is_whitespace()
        || character.is_control()
        || matches!(character,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
            | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{2800}' | '\u{3164}'
            | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' | '\u{e0000}'..='\u{e0fff}')
}

/// Spells out all that could not be seen. Only a single space between two words stays as it is.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        let is_bare = |neighbour: Option<char>| neighbour.is_none_or(is_invisible);
        match character {
            ' ' if is_bare(text[..at].chars().next_back()) || is_bare(text[at + 1..].chars().next()) => shown.push('·'),
            ' ' => shown.push(' '),
            '\t' => shown.push_str("⟨TAB⟩"),
            '\n' => shown.push_str("⟨LF⟩"),
            '\r' => shown.push_str("⟨CR⟩"),
            '\u{a0}' => shown.push_str("⟨NBSP⟩"),
            // A separate accent looks the same as one that is part of its letter.
            _ if is_invisible(character) || ('\u{300}'..='\u{36f}').contains(&character) => {
                let _ = write!(shown, "⟨U+{:04X}⟩", u32::from(character));
            }
            _ => shown.push(character),
        }
    }
    shown
}

/// At most `length` characters, from `start` on.
pub fn excerpt(text: &str, start: usize, length: usize) -> String {
    let mut rest = text.chars().skip(start);
    let kept = visible(&rest.by_ref().take(length).collect::<String>());
    format!("{}{kept}{}", if start > 0 { "…" } else { "" }, if rest.next().is_some() { "…" } else { "" })
}

pub fn quoted(text: &str) -> String {
    format!("\"{}\"", excerpt(text, 0, QUOTED_CHARACTERS))
}

pub fn cell_text(cell: &Cell) -> String {
    cell_excerpt(cell, 0, QUOTED_CHARACTERS)
}

/// A formula if it has one. Text is quoted, so that "8" is not taken for 8, nor "=A1" for a formula.
pub fn cell_excerpt(cell: &Cell, start: usize, length: usize) -> String {
    let is_plain = |text: &str| text.chars().all(|character| character.is_ascii_digit() || ".,:-".contains(character));
    match cell.r#type.as_str() {
        _ if !cell.formula.is_empty() => excerpt(&cell.formula, start, length),
        "empty" => "(empty)".to_owned(),
        "untyped" if is_plain(&cell.value) => excerpt(&cell.value, start, length),
        "text" | "untyped" => format!("\"{}\"", excerpt(&cell.value, start, length)),
        _ => excerpt(&cell.value, start, length),
    }
}

/// `noun` is a singular, or `singular|plural`.
pub fn counted(count: u64, noun: &str) -> String {
    match (count, noun.split_once('|')) {
        (1, forms) => format!("1 {}", forms.map_or(noun, |(singular, _)| singular)),
        (_, Some((_, plural))) => format!("{} {plural}", Thousands(count)),
        (_, None) => format!("{} {noun}s", Thousands(count)),
    }
}

/// The first few, and how many more there are.
pub fn abbreviated_list(names: &[impl Borrow<str>]) -> String {
    let listed = names[..names.len().min(LISTED_NAMES)].join(", ");
    match names.len().saturating_sub(LISTED_NAMES) {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

/// With commas between the thousands.
pub struct Thousands(pub u64);

impl fmt::Display for Thousands {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            ..1000 => write!(formatter, "{}", self.0),
            _ => write!(formatter, "{},{:03}", Self(self.0 / 1000), self.0 % 1000),
        }
    }
}
