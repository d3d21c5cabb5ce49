//! Exit codes, and the errors that end a command.

use std::{fmt::Display, process::ExitCode};

use anvil_client::ClientError;
use anvil_policy::BadInput;
use anvil_protocol::Outcome;

use crate::agent::AskError;

pub const REFUSED: u8 = 1;
const USAGE: u8 = 2;
const INTERNAL: u8 = 5;
const CANCELLED: u8 = 130;

/// The exit code for a run that ended with `outcome`.
pub fn exit_code(outcome: Outcome) -> ExitCode {
    ExitCode::from(match outcome {
        Outcome::Ok => 0,
        Outcome::Error | Outcome::Unspecified | Outcome::Crashed => 1,
        Outcome::Blocked => 3,
        Outcome::Timeout | Outcome::CpuLimit | Outcome::MemoryLimit | Outcome::DiskLimit | Outcome::ProcessLimit => 4,
        Outcome::Cancelled => CANCELLED,
    })
}

/// An error that ends a command.
pub struct Failure {
    pub exit_code: u8,
    pub message: String,
    /// Whether the message is meant to have several lines. If not, a newline in it comes from a file name or the like,
    /// and is escaped.
    pub has_lines: bool,
    /// Only the exit code reports it.
    pub is_silent: bool,
}

impl Failure {
    fn new(exit_code: u8, message: impl Display) -> Self {
        Self { exit_code, message: message.to_string(), has_lines: false, is_silent: false }
    }

    /// The arguments or the input were wrong.
    pub fn usage(message: impl Display) -> Self {
        Self::new(USAGE, message)
    }

    /// The user declined, or Anvil would not do it.
    pub fn refused(message: impl Display) -> Self {
        Self::new(REFUSED, message)
    }

    /// Anvil or its surroundings failed.
    pub fn internal(message: impl Display) -> Self {
        Self::new(INTERNAL, message)
    }

    /// Lets the message have several lines, as when it quotes a parser or another program.
    pub fn with_lines(self) -> Self {
        Self { has_lines: true, ..self }
    }

    pub fn is_usage(&self) -> bool {
        self.exit_code == USAGE
    }
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        let exit_code = match &error {
            ClientError::BadInput(_) | ClientError::Input { .. } => USAGE,
            ClientError::StepRefused(_) | ClientError::TooLargeForMemory(_) => USAGE,
            ClientError::UnknownRun(_) | ClientError::AmbiguousRun(_) | ClientError::LastRunElsewhere { .. } => USAGE,
            ClientError::Environment(error) if error.is_bad_request() => USAGE,
            ClientError::NotApplied(_) | ClientError::NotChanged { .. } => REFUSED,
            ClientError::Cancelled | ClientError::CancelledWhileComparing(_) => CANCELLED,
            error if error.has_status(tonic::Code::InvalidArgument) || error.has_status(tonic::Code::NotFound) => USAGE,
            _ => INTERNAL,
        };
        let has_lines = error.has_status(tonic::Code::FailedPrecondition)
            || matches!(error, ClientError::DidNotStart(_) | ClientError::Config(_) | ClientError::Environment(_));
        Self { has_lines, ..Self::new(exit_code, error) }
    }
}

impl From<BadInput> for Failure {
    fn from(error: BadInput) -> Self {
        Self::usage(error)
    }
}

impl From<AskError> for Failure {
    fn from(error: AskError) -> Self {
        match error {
            AskError::Client(error) => error.into(),
            AskError::NoModel(_) | AskError::BadUrl | AskError::EmptyRequest | AskError::NoSuchTurn(_) => {
                Self::usage(error)
            }
            AskError::OtherProfile(_) => Self::usage(error),
            AskError::NoCode(_)
            | AskError::OutOfSteps(_)
            | AskError::NothingChanged
            | AskError::SameFailure
            | AskError::GaveUp => Self::refused(error),
            AskError::Model { .. } | AskError::RequestTooLong => Self::internal(error),
        }
    }
}
