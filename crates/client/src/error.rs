//! The errors of this crate.

use std::{fmt, io, path::PathBuf};

use anvil_guest::EnvironmentError;
use anvil_jail::StepError;
use anvil_policy::{BadInput, ConfigError, Megabytes};
use anvil_protocol::SocketPathTooLong;

/// Why a client operation failed. Each message is written for the user.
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
    NotChanged { path: PathBuf, cause: ChangeError },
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
    UntrustedServer { socket: PathBuf, uid: u32 },
    #[error("the daemon is version {0}, older than this client; stop it with `anvil stop`, or upgrade it")]
    Outdated(String),
    #[error("the daemon on {} does not answer; {} may be stopped or stuck", socket.display(), ProcessName(*pid))]
    Unresponsive { socket: PathBuf, pid: Option<u32> },
    #[error("cannot start the daemon: {} holds {}, and may be stopped or stuck", ProcessName(*pid), lock.display())]
    StartLocked { lock: PathBuf, pid: Option<u32> },
    #[error("the daemon did not start: {0}")]
    DidNotStart(String),
    #[error("{}", .0.message())]
    Refused(Box<tonic::Status>),
    #[error("{0}")]
    StepRefused(String),
    #[error("the files are larger than the limit of {} together", Megabytes(*.0))]
    TooLargeForMemory(u64),
    #[error("the connection to the daemon was lost")]
    ConnectionLost,
    #[error("cancelled")]
    Cancelled,
    #[error("cancelled while the files were compared; they are kept, and `anvil show {0}` says where")]
    CancelledWhileComparing(String),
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

/// Why `apply` or `undo` left one of the user's files as it was.
#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    /// The text completes the message, as in "it was created".
    #[error("it has changed since {0}")]
    Changed(&'static str),
    #[error("it is open in {program}; close it there, or if it is not, delete {}", lock.display())]
    OpenInProgram { program: &'static str, lock: PathBuf },
    #[error("it is no longer the regular file that it was")]
    NoLongerRegularFile,
    #[error("{} is a symbolic link, and nothing is written through one", .0.display())]
    Symlink(PathBuf),
    #[error("{} is in the way", .0.display())]
    InTheWay(PathBuf),
    #[error("it is read-only (mode {0:04o})")]
    ReadOnly(u32),
    #[error("it belongs to another user (uid {0})")]
    NotOwned(u32),
    #[error("cannot write in {}: {cause}", directory.display())]
    Directory { directory: PathBuf, cause: io::Error },
    #[error("the stored copy has been changed since the run")]
    Tampered,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Names a process in a message. Its pid is unknown if it is in another pid namespace.
struct ProcessName(Option<u32>);

impl fmt::Display for ProcessName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(pid) => write!(formatter, "process {pid}"),
            None => formatter.write_str("a process that cannot be seen from here"),
        }
    }
}

impl From<tonic::Status> for ClientError {
    fn from(status: tonic::Status) -> Self {
        // A status has a source only if tonic made it on this side, from a transport error.
        if std::error::Error::source(&status).is_some() { Self::ConnectionLost } else { Self::Refused(status.into()) }
    }
}

impl ClientError {
    /// Whether the daemon refused the call with this gRPC status code.
    pub fn has_status(&self, code: tonic::Code) -> bool {
        matches!(self, Self::Refused(status) if status.code() == code)
    }
}
