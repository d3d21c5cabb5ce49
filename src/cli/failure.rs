//! Exit codes, and the errors that end a command.

use std::{fmt::Display, process::ExitCode};

use super::terminal;
use crate::{
    client::ClientError,
    policy::{BadInput, Outcome},
};

const REFUSED: u8 = 1;
const USAGE: u8 = 2;
const INTERNAL: u8 = 5;
const CANCELLED: u8 = 130;

pub fn exit_code(outcome: Outcome) -> ExitCode {
    ExitCode::from(match outcome {
        Outcome::Ok => 0,
        Outcome::Error | Outcome::Crashed => 1,
        Outcome::Blocked => 3,
        Outcome::Timeout | Outcome::CpuLimit | Outcome::MemoryLimit | Outcome::DiskLimit => 4,
        Outcome::Cancelled => CANCELLED,
    })
}

pub struct Failure {
    exit_code: u8,
    pub message: String,
}

impl Failure {
    pub fn usage(message: impl Display) -> Self {
        Self { exit_code: USAGE, message: message.to_string() }
    }

    pub fn refused(message: impl Display) -> Self {
        Self { exit_code: REFUSED, message: message.to_string() }
    }

    pub fn internal(message: impl Display) -> Self {
        Self { exit_code: INTERNAL, message: message.to_string() }
    }

    pub fn is_usage(&self) -> bool {
        self.exit_code == USAGE
    }

    pub fn report(self, also_as_json: bool) -> ExitCode {
        if also_as_json {
            // The message below says all that could be said.
            let _ = terminal::print_json(&serde_json::json!({ "error": self.message }));
        }
        terminal::say(&format!("anvil: {}", terminal::inert(&self.message)));
        self.exit_code.into()
    }
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        let exit_code = match &error {
            ClientError::BadInput(_) | ClientError::Input { .. } => USAGE,
            ClientError::StepRefused(_) | ClientError::TooLargeToHold => USAGE,
            ClientError::UnknownRun(_) | ClientError::AmbiguousRun(_) => USAGE,
            ClientError::NotApplied(_) | ClientError::NotReplaced { .. } => REFUSED,
            ClientError::Cancelled => CANCELLED,
            error if error.is_refusal(tonic::Code::InvalidArgument) || error.is_refusal(tonic::Code::NotFound) => USAGE,
            _ => INTERNAL,
        };
        Self { exit_code, message: error.to_string() }
    }
}

impl From<BadInput> for Failure {
    fn from(error: BadInput) -> Self {
        Self::usage(error)
    }
}
