//! Anvil's client. It sends files to a daemon, stores what comes back and applies it, all with the user's own rights.
//!
//! | Module | Job |
//! |---|---|
//! | `connection` | Finds or starts the daemon, and runs code and sessions on it |
//! | `apply` | Works out what a stored run would change in the user's files, makes the changes and undoes them |
//! | `store` | Records each run with its files and diffs, and keeps the store within its size |
//! | `inputs`, `origins` | The files that a run is given, and the user's directories that they came from |
//! | `hidden_files` | Which of a directory's hidden entries are sent |
//! | `run_report` | A run's result as the client reports it, and its JSON |
//! | `compare` | Compares or merges two of the user's files, for `anvil diff` and `anvil merge` |
//! | `file_kinds` | Recognises caches, Git's records, and files that other tools run automatically |
//! | `user_dirs` | Where the user's configuration, socket and store are |
//!
//! `connection` and `apply` both use `store`, and not each other.

mod apply;
mod compare;
mod connection;
mod error;
mod file_kinds;
mod hidden_files;
mod inputs;
mod origins;
mod run_report;
mod store;
mod user_dirs;

pub use anvil_guest::{Environment, ProgressLine};
pub use apply::{Audience, Proposal, has_pending_changes};
pub use compare::{diff_files, merge_files};
pub use connection::{Client, Job, Session, SessionState, StepReport, choose_python};
pub use error::ClientError;
pub use file_kinds::{is_cache, is_git_record};
pub use hidden_files::HiddenFiles;
pub use inputs::{Inputs, MAX_IN_MEMORY_BYTES};
pub use run_report::RunReport;
pub use store::{Destination, Download, Draft, Ending, ReviewOptions, Store, StoredRun, Turn, TurnStep, view_bytes};
pub use user_dirs::UserDirs;

/// Runs `work` on a thread of its own. The client's async functions block on file I/O, so a server uses this to keep
/// one call from holding up the others.
pub async fn run_on_blocking_thread<T: Send + 'static>(work: impl AsyncFnOnce() -> T + Send + 'static) -> T {
    let runtime = tokio::runtime::Handle::current();
    let joined = tokio::task::spawn_blocking(move || runtime.block_on(work())).await;
    joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
