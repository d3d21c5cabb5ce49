//! Builds the `Diff` of two files. `files` parses the two, and hands them to `lines` or to `workbooks`.
//!
//! `workbooks` aligns the sheets as a `pair`, and then calls these in turn:
//!
//! | Modules | Job |
//! |---|---|
//! | `cells`, `edit`, `dates`, `rounding` | Find and classify the edited cells |
//! | `results`, `sums` | Say what the edits do to the results of formulas, and to the sums of columns |
//! | `sheet`, `patterns`, `blank_cells` | Group and list the changes of each sheet |
//! | `parts`, `part_changes`, `part_report` | Compare all that is not a cell |
//! | `edit_warnings`, `stale`, `outside_range`, `odd_cells`, `new_formulas`, `pivots` | Look for likely mistakes |
//!
//! `split` stands apart: it looks at one input and several outputs.

mod blank_cells;
mod cells;
mod dates;
mod edit;
mod edit_warnings;
mod files;
mod lines;
mod listing;
mod new_formulas;
mod odd_cells;
mod outside_range;
mod pair;
mod part_changes;
mod part_report;
mod parts;
mod patterns;
mod pivots;
mod results;
mod rounding;
mod sheet;
mod similarity;
mod split;
mod stale;
mod sums;
mod warnings;
mod workbooks;

pub use cells::CellFindings;
pub use edit::Edit;
pub use files::{BestMatch, ChosenPair, CompareRequest, choose_pair, compare, diff_files, warm_up};
pub use pair::{KnownEdits, WorkbookPair};
pub use sheet::GroupCells;
pub use split::{SplitRequest, find_split};
pub use warnings::is_invalid_package;
pub use workbooks::{compare as compare_workbooks, compare_pair};
