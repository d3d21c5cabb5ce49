//! Set-up fails closed, and its error names the step that failed.

use std::{fmt::Display, io};

use serde::{Deserialize, Serialize};

/// Holds only text, because helper processes send it to the daemon as JSON.
#[derive(Clone, Debug, thiserror::Error, Deserialize, Serialize)]
#[error("step '{step}' failed: {cause}")]
pub struct StepError {
    pub step: String,
    pub cause: String,
}

impl StepError {
    pub fn new(step: impl Display, cause: impl Display) -> Self {
        Self { step: step.to_string(), cause: cause.to_string() }
    }
}

pub trait Step<T> {
    /// Turns an error into a `StepError` for the step with this name.
    fn step(self, step: impl Display) -> Result<T, StepError>;
}

impl<T, E: Display> Step<T> for Result<T, E> {
    fn step(self, step: impl Display) -> Result<T, StepError> {
        self.map_err(|cause| StepError::new(step, cause))
    }
}

pub(crate) fn peer_ended() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the process ended without an answer")
}

/// When the process at the other end of a socket dies, the errno depends on timing. This gives them all one message.
pub(crate) fn name_disconnect(error: io::Error) -> io::Error {
    if matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) {
        peer_ended()
    } else {
        error
    }
}
