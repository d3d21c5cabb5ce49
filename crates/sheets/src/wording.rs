//! Helpers for putting file content and counts into sentences.

use std::{
    borrow::Borrow,
    fmt::{self, Write},
};

/// How many characters of a text are quoted in a sentence.
pub const QUOTED_CHARACTERS: usize = 60;
const LISTED_NAMES: usize = 5;
/// When two long texts are cut, this many characters are kept before their first difference.
const LEAD_CHARACTERS: usize = 15;

/// True for whitespace, control characters, and Unicode's default-ignorable characters.
pub fn is_invisible(character: char) -> bool {
    character.is_whitespace()
        || character.is_control()
        || matches!(character,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
            | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{2800}' | '\u{3164}'
            | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' | '\u{e0000}'..='\u{e0fff}')
}

/// Makes invisible characters visible: a tab becomes `⟨TAB⟩`, and a leading space `·`. Only a single space between two
/// visible characters stays as it is. The result is safe to print in a terminal.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        let is_blank = |neighbour: Option<char>| neighbour.is_none_or(is_invisible);
        match character {
            ' ' if is_blank(text[..at].chars().next_back()) || is_blank(text[at + 1..].chars().next()) => {
                shown.push('·')
            }
            ' ' => shown.push(' '),
            '\t' => shown.push_str("⟨TAB⟩"),
            '\n' => shown.push_str("⟨LF⟩"),
            '\r' => shown.push_str("⟨CR⟩"),
            '\u{a0}' => shown.push_str("⟨NBSP⟩"),
            // A combining accent looks the same as a precomposed one, so it is spelt out too.
            _ if is_invisible(character) || ('\u{300}'..='\u{36f}').contains(&character) => {
                let _ = write!(shown, "⟨U+{:04X}⟩", u32::from(character));
            }
            _ => shown.push(character),
        }
    }
    shown
}

/// At most `length` characters of `text` from `start` on, made visible, with `…` where text was cut.
pub fn excerpt(text: &str, start: usize, length: usize) -> String {
    let mut rest = text.chars().skip(start);
    let kept = visible(&rest.by_ref().take(length).collect::<String>());
    format!("{}{kept}{}", if start > 0 { "…" } else { "" }, if rest.next().is_some() { "…" } else { "" })
}

/// Where excerpts of two texts must start to show their first difference.
pub fn excerpt_start(old: &str, new: &str, length: usize) -> usize {
    let common = old.chars().zip(new.chars()).take_while(|(old, new)| old == new).count();
    if common + LEAD_CHARACTERS > length { common - LEAD_CHARACTERS } else { 0 }
}

/// The beginning of `text`, made visible and put in double quotes.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", excerpt(text, 0, QUOTED_CHARACTERS))
}

/// A place with its sheet's name, as a formula would write it: `Data!B2` or `'My data'!B2`. A CSV file's sheet has no
/// name.
pub fn qualified(sheet: &str, place: impl fmt::Display) -> String {
    match sheet {
        "" => place.to_string(),
        _ if sheet.chars().all(|character| character.is_alphanumeric() || character == '_') => {
            format!("{}!{place}", excerpt(sheet, 0, QUOTED_CHARACTERS))
        }
        _ => format!("'{}'!{place}", excerpt(sheet, 0, QUOTED_CHARACTERS).replace('\'', "''")),
    }
}

/// A count with its noun, such as "1 row" or "1,200 rows". For an irregular plural, write the noun as
/// `singular|plural`.
pub fn counted(count: u64, noun: &str) -> String {
    match (count, noun.split_once('|')) {
        (1, forms) => format!("1 {}", forms.map_or(noun, |(singular, _)| singular)),
        (_, Some((_, plural))) => format!("{} {plural}", Thousands(count)),
        (_, None) => format!("{} {noun}s", Thousands(count)),
    }
}

/// Lists the first few names and counts the rest: "a, b, c, d, e and 3 more".
pub fn abbreviated_list(names: &[impl Borrow<str>]) -> String {
    let listed = names[..names.len().min(LISTED_NAMES)].join(", ");
    match names.len().saturating_sub(LISTED_NAMES) {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

/// Displays a number with commas between the thousands.
pub struct Thousands(pub u64);

impl fmt::Display for Thousands {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            ..1000 => write!(formatter, "{}", self.0),
            _ => write!(formatter, "{},{:03}", Self(self.0 / 1000), self.0 % 1000),
        }
    }
}
