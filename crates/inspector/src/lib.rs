//! Parses untrusted source and workbooks in a confined child process, the inspector.
//!
//! An inspector has no file system and no network, and its time and memory are capped. The daemon and the client send
//! it bytes and get data back, so neither of them ever runs a parser on untrusted input.
//!
//! | Module | Job |
//! |---|---|
//! | `child` | The code that runs inside an inspector |
//! | `process` | Starts an inspector, and sends it a request with files |
//! | `differ` | [`Differ`], the only way in which Anvil compares or merges files |
//! | `merging` | [`Merging`], which makes a differ merge |
//! | `preview` | Reads the first rows or lines of a file |
//! | `viewer` | [`Viewer`], an inspector that keeps a grid for the console |
//! | `file_source` | [`FileSource`], a file to compare or preview |
//! | `diff_options` | Validates a caller's options for a comparison |
//! | `pool` | [`Inspectors`], the daemon's reusable inspectors for the precheck |
//! | `differ_server` | Forks the inspectors for small comparisons |

mod child;
mod diff_options;
mod differ;
mod differ_server;
mod file_source;
mod merging;
mod pool;

mod preview;
mod process;
mod viewer;

pub use child::run_if_inspector;
pub use diff_options::check_diff_options;
pub use differ::{Comparison, Differ};
pub use file_source::FileSource;
pub use merging::{Merging, change_groups, check_selection, is_merged};
pub use pool::Inspectors;
pub use preview::preview;
pub use viewer::Viewer;
