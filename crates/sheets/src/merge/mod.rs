//! Makes a script's edits in the user's original file, and leaves out what its library did to the rest.
//!
//! | Step | Modules |
//! |---|---|
//! | Tell how the edited file was made | `writer`, `pandas` |
//! | Pair the sheets, and find what moved on each | `plan`, `layout`, `shifts`, `lines` |
//! | Decide on each cell and table | `cells`, `contents`, `formats`, `tables` |
//! | Write the file, through `patch` | `xlsx`, `csv`, `results` |
//! | Read it back | `check` |
//! | Review it, and let the user take a part | `review`, `report`, `choice` |

mod cells;
mod check;
mod choice;
mod contents;
mod csv;
mod formats;
mod layout;
mod lines;
mod pandas;
mod plan;
mod report;
mod results;
mod review;
mod shifts;
mod tables;
mod writer;
mod xlsx;

use std::collections::{BTreeMap, HashSet};

pub use choice::Selection;
pub use review::{MergeRequest, Merged, baseline_input, merge};

use crate::{model::PartKind, patch::cells::SheetCells};

/// A merged file that has not been read back yet.
struct Attempt {
    bytes: Vec<u8>,
    plan: plan::Plan,
    /// By merged sheet.
    cells: Vec<SheetCells>,
    /// How often each kind of difference was left out, and the first example.
    losses: BTreeMap<contents::Loss, (u64, String)>,
    moved_references: u64,
    notes: Vec<String>,
    /// The kinds of part that an edit was made to.
    changed_parts: HashSet<PartKind>,
}
