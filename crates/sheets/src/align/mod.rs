//! Works out which sheet, column and row of the new file each of the old one's has become. No key is needed.

mod axis;
mod columns;
mod likeness;
mod rows;
mod sequence;
mod sheets;
mod sketch;

pub use axis::Axis;
use axis::{Blanks, Extent};

use crate::book::Sheet;

pub use rows::Sort;
pub use sheets::pair_sheets;
pub use sketch::Sketch;

pub struct Alignment<'a> {
    pub old: &'a Sheet,
    pub new: &'a Sheet,
    pub columns: Axis,
    pub rows: Axis,
    /// Set when rows moved, and the new ones are in an order that the old ones were not.
    pub sort: Option<Sort>,
}

impl<'a> Alignment<'a> {
    pub fn new(old: &'a Sheet, new: &'a Sheet) -> Self {
        let sizes = [old.column_sizes(), new.column_sizes()];
        let shared_columns = columns::pair(old, new, &sizes);
        let [old_columns, new_columns] = sizes.map(|sizes| Extent {
            length: sizes.len() as u32,
            used: (0..).zip(sizes).filter(|(_, size)| *size > 0).map(|(column, _)| (column, true)).collect(),
        });
        let rows::Paired { pairs, extents, sort } = rows::pair(old, new, &shared_columns);
        Self {
            old,
            new,
            columns: Axis::new(&old_columns, &new_columns, shared_columns, Blanks::InPlace),
            rows: Axis::new(&extents[0], &extents[1], pairs, Blanks::AnywhereIfShuffled),
            sort,
        }
    }

    /// A CSV file's sheet has no name to change.
    pub fn is_renamed(&self) -> bool {
        self.old.name != self.new.name && !(self.old.name.is_empty() || self.new.name.is_empty())
    }
}
