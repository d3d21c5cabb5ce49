//! Works out which sheet, column and row of the new file each old one has become. No key column is needed.
//!
//! Sheets are paired first (`sheets`). Within a pair of sheets, `alignment` pairs the `columns`, and then the `rows` by
//! their cells in the paired columns. `axis` turns each pairing into lists of what was added, removed and moved, and
//! into a `mapping` of every position.

mod alignment;
mod axis;
mod columns;
mod mapping;
mod row_similarity;
mod rows;
mod sequence;
mod sheets;
mod sketch;

pub use alignment::Alignment;
pub use axis::Axis;
pub use mapping::{Mapping, Run};
pub use rows::Sort;
pub use sheets::pair_sheets;
pub use sketch::Sketch;
