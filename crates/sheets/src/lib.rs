//! Compares two files: tables cell by cell, and text line by line. It also merges the edits of one table into another.
//! The crate is pure: bytes in, values out. It divides large jobs among the threads of rayon's global pool.
//!
//! | Module | Job |
//! |---|---|
//! | `pairing` | Decides from file names which input each output should be compared with |
//! | `model` | Workbooks, sheets, cells and values in memory |
//! | `read` | Parses xlsx, xlsb, xls, ods, CSV and plain text into the model |
//! | `align` | Works out which new sheet, column and row each old one has become |
//! | `formula` | Finds a formula's references, and checks that they still point at the same data |
//! | `calculate` | Works out what an edit does to the results of formulas |
//! | `compare` | Builds the `Diff`: edits, counts and warnings. Start reading at [`compare()`] |
//! | `merge` | Decides which differences are the script's edits, and checks the merged file. Start at [`merge()`] |
//! | `patch` | Writes those edits into the original |
//! | `render` | Shows a `Diff` as text, as an HTML page or as the console's summary |
//! | `grid` | Lays two files over each other, and gives the console the part that is in view |
//! | `error`, `hash`, `limits`, `parallel`, `wording` | Small helpers that the modules above share |

mod align;
mod calculate;
mod compare;
mod error;
mod formula;
pub mod grid;
mod hash;
mod limits;
mod merge;
mod model;
mod pairing;
mod parallel;
mod patch;
mod read;
pub mod render;
#[cfg(test)]
mod tests;
mod wording;

pub use compare::{BestMatch, CompareRequest, SplitRequest, compare, find_split, is_invalid_package, warm_up};
pub use limits::MAX_FILE_BYTES;
pub use merge::{MergeRequest, Merged, Selection, baseline_input, merge};
pub use model::{Preview, PreviewLimits, extension, is_table};
pub use pairing::{Candidates, PairedBy, candidates, stands_for};
pub use read::preview;
