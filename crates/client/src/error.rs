//! Reaches a daemon, sends it files, keeps what comes back and applies it, all with the user's own rights.

mod apply;
mod connect;
mod digest;
mod draft;
mod eviction;
mod file_kinds;
mod inputs;
mod journal;
mod liveness;
mod origins;
mod outputs;
mod places;
mod preview;
mod proposal;
mod proposal_text;
mod record;
mod recorder;
mod review;
mod run;
mod session;
mod start;
mod store;
mod target;

use std::{fmt, io, path::PathBuf};

use anvil_guest::EnvironmentError;
use anvil_jail::StepError;
use anvil_policy::{BadInput, ConfigError, Megabytes};
use anvil_protocol::SocketPathTooLong;

pub use apply::is_still_to_apply;
pub use connect::Client;
pub use digest::{denial_lines, digest, shortened};
pub use inputs::{Hidden, Inputs, MAX_HELD_BYTES};
pub use outputs::Destination;
pub use places::Places;
pub use proposal::Proposal;
pub use proposal_text::Reader;
pub use review::diff_files;
pub use run::Job;
pub use session::Session;
pub use start::choose_python;
pub use store::{Store, StoredRun};

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    BadInput(#[from] BadInput),
    #[error("cannot use {}: {cause}", path.display())]
    Input { path: PathBuf, cause: io::Error },
    #[error("cannot write to {}: {cause}", path.display())]
    Output { path: PathBuf, cause: io::Error },
    #[error("cannot read {}: {cause}", path.display())]
    Stored { path: PathBuf, cause: io::Error },
    #[error("no run with the id '{0:.100}' is kept; `anvil runs` lists those that are")]
    UnknownRun(String),
    #[error("more than one run's id starts with '{0}'")]
    AmbiguousRun(String),
    #[error("run {0} has not been applied, so there is nothing to undo")]
    NotApplied(String),
    #[error("{} was left as it is: {cause}", path.display())]
    NotChanged { path: PathBuf, cause: target::Hindrance },
    #[error("no run began in this directory; the last one began in {}, and its id is {run_id}", start.display())]
    LastRunElsewhere { run_id: String, start: PathBuf },
    #[error(
        "the store is past its limit of {}, and holds only what would be lost: outputs with no other copy, and \
         originals for undo. Delete runs with `anvil purge`, or raise store_mb",
        Megabytes(*.0)
    )]
    StoreFull(u64),
    #[error(transparent)]
    Inspector(#[from] StepError),
    #[error("no daemon is listening on {}; start one with `anvil serve`", .0.display())]
    NotListening(PathBuf),
    #[error("cannot reach the daemon on {}: {cause}", socket.display())]
    Unreachable { socket: PathBuf, cause: String },
    #[error("{} is served by uid {uid}, which is neither you nor root", socket.display())]
    Stranger { socket: PathBuf, uid: u32 },
    #[error("the daemon is version {0}, older than this client; stop it with `anvil stop`, or upgrade it")]
    Outdated(String),
    #[error("the daemon on {} does not answer; {} may be stopped or stuck", socket.display(), Process(*pid))]
    Unresponsive { socket: PathBuf, pid: Option<u32> },
    #[error("cannot start the daemon: {} holds {}, and may be stopped or stuck", Process(*pid), lock.display())]
    StartLocked { lock: PathBuf, pid: Option<u32> },
    #[error("the daemon did not start: {0}")]
    DidNotStart(String),
    #[error("{}", .0.message())]
    Refused(Box<tonic::Status>),
    #[error("{0}")]
    StepRefused(String),
    #[error("the files are larger than the limit of {} together", Megabytes(inputs::MAX_HELD_BYTES))]
    TooLargeToHold,
    #[error("the connection to the daemon was lost")]
    Lost,
    #[error("cancelled")]
    Cancelled,
    #[error("cancelled while the files were compared; they are kept, and `anvil show {0}` says where")]
    CancelledOnceKept(String),
    #[error("cannot find the home directory; set HOME")]
    NoHome,
    #[error("a daemon that root runs for others builds no environment; name an interpreter with --python")]
    SystemNeedsPython,
    #[error(transparent)]
    SocketPath(#[from] SocketPathTooLong),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Environment(#[from] EnvironmentError),
}

struct Process(Option<u32>);

impl fmt::Display for Process {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(pid) => write!(formatter, "process {pid}"),
            None => formatter.write_str("a process that cannot be seen from here"),
        }
    }
}

impl From<tonic::Status> for ClientError {
    fn from(status: tonic::Status) -> Self {
        // Only a status made on this side, from a transport error, has a source.
        if std::error::Error::source(&status).is_some() { Self::Lost } else { Self::Refused(status.into()) }
    }
}

impl ClientError {
    pub fn is_refusal(&self, code: tonic::Code) -> bool {
        matches!(self, Self::Refused(status) if status.code() == code)
    }
}

/// Gives a server's call to the client a thread of its own, since the client blocks on files as it goes.
pub async fn on_own_thread<T: Send + 'static>(work: impl AsyncFnOnce() -> T + Send + 'static) -> T {
    let runtime = tokio::runtime::Handle::current();
    let done = tokio::task::spawn_blocking(move || runtime.block_on(work())).await;
    done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
