//! The store: one private directory for each of the user's runs, under `~/.local/state/anvil/runs/`.
//!
//! - `recorder` writes a run as it happens, and `delivery` copies its outputs to `--out`.
//! - `draft` is a run that can be reviewed before it is kept, and `turns` is the conversation that led to it.
//! - `lookup` finds runs. `stored_run`, `diffs` and `viewing` read one.
//! - `downloads` records which of its files the user took from the console.
//! - `eviction` keeps the store within its size.
//! - `directory` names the files of a run. `record` and `journal` define their formats, and `json_file` reads and
//!   writes them.

mod delivery;
mod diffs;
mod directory;
mod downloads;
mod draft;
mod eviction;
mod journal;
mod json_file;
mod lookup;
mod record;
mod recorder;
mod stored_run;
mod turns;
mod viewing;

pub use delivery::Destination;
pub use diffs::ReviewOptions;
pub use directory::{CODE, RECORD, open_verified};
pub use downloads::Download;
pub use draft::Draft;
pub use journal::{ChangeState, FileChange, Journal, ModeAndOwner};
pub use lookup::Store;
pub use record::StoredFile;
pub use recorder::Recorder;
pub use stored_run::StoredRun;
pub use turns::{Ending, Turn, TurnStep};
pub use viewing::view_bytes;
