//! Reaches a daemon, sends it files and saves what comes back, all with the user's own rights.

mod connect;
mod inputs;
mod outputs;
mod places;
mod run;
mod start;

use std::{io, path::PathBuf};

pub use connect::Client;
pub use inputs::Inputs;
pub use outputs::Destination;
pub use places::Places;
pub use run::Job;
pub use start::choose_python;

use crate::{api::SocketPathTooLong, daemon::ConfigError, policy::BadInput, runtime::EnvironmentError};

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    BadInput(#[from] BadInput),
    #[error("cannot use {}: {cause}", path.display())]
    Input { path: PathBuf, cause: io::Error },
    #[error("cannot write to {}: {cause}", path.display())]
    Output { path: PathBuf, cause: io::Error },
    #[error("no daemon is listening on {}; start one with `anvil serve`", .0.display())]
    NotListening(PathBuf),
    #[error("cannot reach the daemon on {}: {cause}", socket.display())]
    Unreachable { socket: PathBuf, cause: String },
    #[error("{} is served by uid {uid}, which is neither you nor root", socket.display())]
    Stranger { socket: PathBuf, uid: u32 },
    #[error("the daemon is version {0}, older than this client; stop it with `anvil stop`, or upgrade it")]
    Outdated(String),
    #[error("the daemon did not start: {0}")]
    DidNotStart(String),
    #[error("{}", .0.message())]
    Refused(Box<tonic::Status>),
    #[error("the connection to the daemon was lost")]
    Lost,
    #[error("cancelled")]
    Cancelled,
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
