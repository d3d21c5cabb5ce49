//! Set-up fails closed, and says at which step.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// Text only, because it crosses from a helper process to the daemon.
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
    /// Names the step that this result came from.
    fn step(self, step: impl Display) -> Result<T, StepError>;
}

impl<T, E: Display> Step<T> for Result<T, E> {
    fn step(self, step: impl Display) -> Result<T, StepError> {
        self.map_err(|cause| StepError::new(step, cause))
    }
}
