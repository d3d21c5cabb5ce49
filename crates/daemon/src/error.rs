//! Why the daemon could not start, and why a request failed. A script that fails is a result, and no error here.

use std::{io, path::PathBuf, time::Duration};

use anvil_jail::StepError;
use anvil_policy::{BadInput, ConfigError, Isolation, ProfileError, SecretError};
use anvil_protocol::{RejectedRung, SocketPathTooLong};
use tonic::{Code, Status};

/// How long a caller may keep a run waiting, either for its next input or to read its next output.
pub const CALLER_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Profile(#[from] ProfileError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("a daemon is already listening on {}", .0.display())]
    SocketInUse(PathBuf),
    #[error("{} exists and is not a socket", .0.display())]
    NotASocket(PathBuf),
    #[error(transparent)]
    SocketPathTooLong(#[from] SocketPathTooLong),
    #[error("cannot listen on {}: {cause}", path.display())]
    Listen { path: PathBuf, cause: io::Error },
    #[error("{} can be changed by a user other than root, so a daemon that serves others will not use it", .0.display())]
    Untrusted(PathBuf),
    #[error("cannot jail code on this host:{}", reasons(.0))]
    Isolation(Vec<RejectedRung>),
    #[error(transparent)]
    NoInterpreter(Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Step(#[from] StepError),
}

fn reasons(rejected: &[RejectedRung]) -> String {
    rejected.iter().map(|level| format!("\n  no '{}' isolation: {}", level.isolation, level.reason)).collect()
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    BadInput(#[from] BadInput),
    #[error("the profile '{profile}' does not list uid {uid} among its callers")]
    CallerNotListed { profile: String, uid: u32 },
    #[error(
        "the profile '{profile}' needs at least the '{needed}' isolation, and this daemon has '{actual}'; see `anvil status`"
    )]
    IsolationTooWeak { profile: String, needed: Isolation, actual: Isolation },
    #[error("the profile '{profile}' allows processes, and this daemon cannot hold them: {why}")]
    CannotHoldProcesses { profile: String, why: &'static str },
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error("the queue is full, with {running} of your runs in progress and {queued} waiting; try again shortly")]
    QueueFull { running: u32, queued: u32 },
    #[error("no more sessions can be opened, and {0} are yours; close one, or raise max_sessions")]
    TooManySessions(u32),
    /// `anvil cancel` or the memory budget ended a run or session while no code was running.
    #[error("{0}")]
    Stopped(String),
    #[error("the session expired after {} idle seconds", .0.as_secs())]
    Expired(Duration),
    #[error("the daemon is stopping")]
    DaemonStopping,
    #[error("the caller went away, or kept the run waiting for {} s", CALLER_TIMEOUT.as_secs())]
    CallerGone,
    #[error(transparent)]
    Jail(#[from] StepError),
}

impl From<RunError> for Status {
    fn from(error: RunError) -> Self {
        let code = match error {
            RunError::BadInput(_) => Code::InvalidArgument,
            RunError::CallerNotListed { .. } => Code::PermissionDenied,
            RunError::QueueFull { .. } | RunError::TooManySessions(_) => Code::ResourceExhausted,
            RunError::IsolationTooWeak { .. } | RunError::CannotHoldProcesses { .. } | RunError::Secret(_) => {
                Code::FailedPrecondition
            }
            RunError::Stopped(_) => Code::Aborted,
            RunError::DaemonStopping => Code::Unavailable,
            RunError::CallerGone | RunError::Expired(_) => Code::DeadlineExceeded,
            RunError::Jail(_) => Code::Internal,
        };
        Self::new(code, error.to_string())
    }
}
