//! Limits how many cells and lines a diff lists. Its counts are always complete.

use crate::model::Cell;

/// Roughly how many bytes an entry takes besides its text.
const ENTRY_BYTES: usize = 64;

pub struct ListingBudget {
    remaining_bytes: usize,
    pub is_truncated: bool,
}

impl ListingBudget {
    pub fn new(remaining_bytes: usize) -> Self {
        Self { remaining_bytes, is_truncated: false }
    }

    /// Reserves room for one entry. If it does not fit, returns false and marks the diff as truncated.
    pub fn try_reserve(&mut self, text_bytes: usize) -> bool {
        let Some(remaining) = self.remaining_bytes.checked_sub(text_bytes + ENTRY_BYTES) else {
            self.is_truncated = true;
            return false;
        };
        self.remaining_bytes = remaining;
        true
    }

    /// Lets `list` use at most half of what remains.
    pub fn with_half(&mut self, list: impl FnOnce(&mut Self)) {
        let kept = self.remaining_bytes / 2;
        self.remaining_bytes -= kept;
        list(self);
        self.remaining_bytes += kept;
    }

    /// Reserves room for all of the cells, or for none.
    pub fn try_reserve_cells<'a>(&mut self, cells: impl Iterator<Item = Cell<'a>>) -> bool {
        self.try_reserve(cells.map(|cell| cell.value.text.len() + cell.formula.len() + ENTRY_BYTES).sum())
    }
}
