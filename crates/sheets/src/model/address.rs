//! Cell addresses, and their A1 notation.

use std::{fmt, ops::RangeInclusive};

/// The size of an Excel sheet.
pub const LAST_COLUMN: u32 = 16_383;
pub const LAST_ROW: u32 = 1_048_575;

/// A cell's position. Rows and columns count from zero, so `B1` is column 1 and row 0. Addresses sort by column first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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

/// A rectangle of cells, given by its top left and bottom right corners.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Area {
    pub first: Address,
    pub last: Address,
}

impl Area {
    /// Parses `B7` or `B7:C9`.
    pub fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once(':').unwrap_or((text, text));
        let (first, last) = (Address::parse(first)?, Address::parse(last)?);
        let is_valid = first.row <= last.row && first.column <= last.column;
        (is_valid && last.row <= LAST_ROW && last.column <= LAST_COLUMN).then_some(Self { first, last })
    }

    pub fn rows(self) -> RangeInclusive<u32> {
        self.first.row..=self.last.row
    }

    pub fn columns(self) -> RangeInclusive<u32> {
        self.first.column..=self.last.column
    }

    pub fn height(self) -> u32 {
        self.last.row - self.first.row + 1
    }

    pub fn width(self) -> u32 {
        self.last.column - self.first.column + 1
    }

    /// The number of cells.
    pub fn size(self) -> u64 {
        u64::from(self.height()) * u64::from(self.width())
    }

    pub fn contains(self, at: Address) -> bool {
        self.rows().contains(&at.row) && self.columns().contains(&at.column)
    }

    pub fn overlaps(self, other: Self) -> bool {
        let meet = |one: RangeInclusive<u32>, other: RangeInclusive<u32>| {
            one.start() <= other.end() && other.start() <= one.end()
        };
        meet(self.rows(), other.rows()) && meet(self.columns(), other.columns())
    }

    /// The smallest area that holds both.
    pub fn union(self, other: Self) -> Self {
        let first =
            Address { column: self.first.column.min(other.first.column), row: self.first.row.min(other.first.row) };
        let last = Address { column: self.last.column.max(other.last.column), row: self.last.row.max(other.last.row) };
        Self { first, last }
    }

    /// Every address, row by row.
    pub fn addresses(self) -> impl Iterator<Item = Address> {
        self.rows().flat_map(move |row| self.columns().map(move |column| Address { column, row }))
    }
}

impl From<Address> for Area {
    fn from(at: Address) -> Self {
        Self { first: at, last: at }
    }
}

impl fmt::Display for Area {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first, last } = self;
        if first == last { first.fmt(formatter) } else { write!(formatter, "{first}:{last}") }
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

/// Joins vertical neighbours into ranges such as `F2:F6`. The cells must be sorted.
pub fn join_into_ranges(cells: &[Address]) -> impl Iterator<Item = String> {
    cells
        .chunk_by(|one, next| one.column == next.column && one.row + 1 == next.row)
        .map(|run| Area { first: run[0], last: run[run.len() - 1] }.to_string())
}
