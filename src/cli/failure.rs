//! Exit codes, and the errors that end a command.

use std::{fmt::Display, process::ExitCode};

use anvil_client::ClientError;
use anvil_policy::{BadInput, inert_line};
use anvil_protocol::Outcome;

use super::terminal;

const REFUSED: u8 = 1;
const USAGE: u8 = 2;
const INTERNAL: u8 = 5;
const CANCELLED: u8 = 130;

pub fn exit_code(outcome: Outcome) -> ExitCode {
    ExitCode::from(match outcome {
        Outcome::Ok => 0,
        Outcome::Error | Outcome::Unspecified | Outcome::Crashed => 1,
        Outcome::Blocked => 3,
        Outcome::Timeout | Outcome::CpuLimit | Outcome::MemoryLimit | Outcome::DiskLimit => 4,
        Outcome::Cancelled => CANCELLED,
    })
}

pub struct Failure {
    exit_code: u8,
    pub message: String,
    /// Otherwise a line end in the message comes from a name, and is spelt out.
    has_lines: bool,
}

impl Failure {
    pub fn usage(message: impl Display) -> Self {
        Self { exit_code: USAGE, message: message.to_string(), has_lines: false }
    }

    pub fn refused(message: impl Display) -> Self {
        Self { exit_code: REFUSED, message: message.to_string(), has_lines: false }
    }

    pub fn internal(message: impl Display) -> Self {
        Self { exit_code: INTERNAL, message: message.to_string(), has_lines: false }
    }

    /// For a message that quotes a parser or another program.
    pub fn with_lines(self) -> Self {
        Self { has_lines: true, ..self }
    }

    pub fn is_usage(&self) -> bool {
        self.exit_code == USAGE
    }

    pub fn report(self, also_as_json: bool) -> ExitCode {
        if also_as_json {
            // The message below says all that could be said.
            let _ = terminal::print_json(&serde_json::json!({ "error": self.message }));
        }
        let lines = self.message.split(|character| self.has_lines && character == '\n').map(inert_line);
        terminal::say(&format!("anvil: {}", Vec::from_iter(lines).join("\n")));
        self.exit_code.into()
    }
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        let exit_code = match &error {
            ClientError::BadInput(_) | ClientError::Input { .. } => USAGE,
            ClientError::StepRefused(_) | ClientError::TooLargeToHold => USAGE,
            ClientError::UnknownRun(_) | ClientError::AmbiguousRun(_) | ClientError::LastRunElsewhere { .. } => USAGE,
            ClientError::NotApplied(_) | ClientError::NotChanged { .. } => REFUSED,
            ClientError::Cancelled | ClientError::CancelledOnceKept(_) => CANCELLED,
            error if error.is_refusal(tonic::Code::InvalidArgument) || error.is_refusal(tonic::Code::NotFound) => USAGE,
            _ => INTERNAL,
        };
        let has_lines = error.is_refusal(tonic::Code::FailedPrecondition)
            || matches!(error, ClientError::DidNotStart(_) | ClientError::Config(_) | ClientError::Environment(_));
        Self { exit_code, message: error.to_string(), has_lines }
    }
}

impl From<BadInput> for Failure {
    fn from(error: BadInput) -> Self {
        Self::usage(error)
    }
}
