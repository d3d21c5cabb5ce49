//! Works out which sheet, column and row of the new file each old one has become. No key column is needed.
//!
//! Sheets are paired first (`sheets`). Within a pair of sheets, `alignment` pairs the `columns`, and then the `rows` by
//! their cells in the paired columns. `axis` turns each pairing into lists of what was added, removed and moved.

mod alignment;
mod axis;
mod columns;
mod row_similarity;
mod rows;
mod sequence;
mod sheets;
mod sketch;

pub use alignment::Alignment;
pub use axis::Axis;
pub use sheets::pair_sheets;
pub use sketch::Sketch;
