//! Counts are always complete. Cells and lines are listed for as long as there is room.

use anvil_protocol::Cell;

use crate::book;

/// About what an entry takes besides its text.
const ENTRY_BYTES: usize = 64;

pub struct Listing {
    room_bytes: usize,
    pub is_truncated: bool,
}

impl Listing {
    pub fn new(room_bytes: usize) -> Self {
        Self { room_bytes, is_truncated: false }
    }

    pub fn admits(&mut self, text_bytes: usize) -> bool {
        let left = self.room_bytes.checked_sub(text_bytes + ENTRY_BYTES);
        self.room_bytes = left.unwrap_or(self.room_bytes);
        self.is_truncated |= left.is_none();
        left.is_some()
    }

    pub fn admits_cells<'a>(&mut self, cells: impl Iterator<Item = book::Cell<'a>>) -> bool {
        self.admits(cells.map(|cell| cell.value.text.len() + cell.formula.len() + ENTRY_BYTES).sum())
    }
}

impl From<book::Cell<'_>> for Cell {
    fn from(cell: book::Cell) -> Self {
        Self {
            address: cell.at.to_string(),
            r#type: cell.value.kind.name().to_owned(),
            value: cell.value.text.to_owned(),
            formula: if cell.formula.is_empty() { String::new() } else { format!("={}", cell.formula) },
            format: String::new(),
        }
    }
}
