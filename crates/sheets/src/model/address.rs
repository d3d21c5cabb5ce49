//! Addresses as a spreadsheet program writes them. Everywhere else rows and columns count from zero.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub column: u32,
    pub row: u32,
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", letters(self.column), self.row + 1)
    }
}

pub fn letters(column: u32) -> String {
    let last = char::from(b'A' + (column % 26) as u8);
    if column < 26 { last.to_string() } else { format!("{}{last}", letters(column / 26 - 1)) }
}

pub fn column_of(letters: &str) -> Option<u32> {
    let is_valid = (1..=4).contains(&letters.len()) && letters.bytes().all(|letter| letter.is_ascii_alphabetic());
    let digit = |letter: u8| u32::from(letter.to_ascii_uppercase() - b'A') + 1;
    is_valid.then(|| letters.bytes().fold(0, |column, letter| column * 26 + digit(letter)) - 1)
}

/// Joins cells that lie below one another, as in `F2:F6`.
pub fn ranges(cells: &mut [Address]) -> impl Iterator<Item = String> {
    cells.sort_unstable();
    cells.chunk_by(|one, next| one.column == next.column && one.row + 1 == next.row).map(|run| match run {
        [first, .., last] => format!("{first}:{last}"),
        _ => run[0].to_string(),
    })
}
