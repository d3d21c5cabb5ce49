//! Builds the `Diff` of two files.
//!
//! `files` parses the two and hands them to `lines` or to `workbooks`. `workbooks` aligns each pair of sheets, and
//! `sheet` writes the pair's diff from what `cells` finds. `edit` classifies the change to one cell.

mod cells;
mod edit;
mod files;
mod lines;
mod listing;
mod parts;
mod patterns;
mod sheet;
mod similarity;
mod warnings;
mod workbooks;

pub use files::{BestMatch, CompareRequest, compare, warm_up};
