//! Cell addresses, and their A1 notation.

use std::fmt;

/// A cell's position. Rows and columns count from zero, so `B1` is column 1 and row 0. Addresses sort by column first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub column: u32,
    pub row: u32,
}

impl Address {
    /// Parses an address such as `B7`.
    pub fn parse(text: &str) -> Option<Self> {
        let (letters, digits) = text.split_at(text.find(|character: char| character.is_ascii_digit())?);
        Some(Self { column: column_index(letters)?, row: digits.parse::<u32>().ok()?.checked_sub(1)? })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", column_letters(self.column), self.row + 1)
    }
}

/// Column 0 is `A`, and column 26 is `AA`.
pub fn column_letters(column: u32) -> String {
    let last = char::from(b'A' + (column % 26) as u8);
    if column < 26 { last.to_string() } else { format!("{}{last}", column_letters(column / 26 - 1)) }
}

/// The inverse of `column_letters`. `None` unless `letters` is one to four ASCII letters.
pub fn column_index(letters: &str) -> Option<u32> {
    let is_valid = (1..=4).contains(&letters.len()) && letters.bytes().all(|letter| letter.is_ascii_alphabetic());
    let digit = |letter: u8| u32::from(letter.to_ascii_uppercase() - b'A') + 1;
    is_valid.then(|| letters.bytes().fold(0, |column, letter| column * 26 + digit(letter)) - 1)
}

/// Sorts the cells, and joins vertical neighbours into ranges such as `F2:F6`.
pub fn join_into_ranges(cells: &mut [Address]) -> impl Iterator<Item = String> {
    cells.sort_unstable();
    cells.chunk_by(|one, next| one.column == next.column && one.row + 1 == next.row).map(|run| match run {
        [first, .., last] => format!("{first}:{last}"),
        _ => run[0].to_string(),
    })
}
