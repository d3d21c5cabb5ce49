//! Does to the user's files what a stored run did to its copies, and undoes that.
//!
//! - `planner` works out the changes, as a `proposal` for a person to approve.
//! - `execute` makes or undoes the approved changes, and records them in the run's journal.
//! - `target` changes one file atomically, by way of a `temp_file`.

mod execute;
mod planner;
mod proposal;
mod target;
mod temp_file;

pub use execute::has_pending_changes;
pub use proposal::{Audience, Proposal};
