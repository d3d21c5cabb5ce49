//! The ways in which asking a model can fail.

use std::path::PathBuf;

use anvil_client::ClientError;
use anvil_sheets::render::counted;

#[derive(Debug, thiserror::Error)]
pub enum AskError {
    #[error(
        "no model is configured: set ANVIL_MODEL, with OPENAI_API_KEY or OPENAI_BASE_URL, or give name, url and \
         key under [model] in {}", .0.display()
    )]
    NoModel(PathBuf),
    #[error("the model's URL must start with http:// or https://, as in http://localhost:11434/v1")]
    BadUrl,
    #[error("the request is empty")]
    EmptyRequest,
    #[error("cannot ask {endpoint}: {cause}")]
    Model { endpoint: String, cause: String },
    #[error("the model gave no code that could run {0} times in a row")]
    NoCode(u32),
    #[error("the model had not finished after {}", counted((*.0).into(), "step"))]
    OutOfSteps(u32),
    #[error("the model stopped, but changed no file and did not say that none needs a change")]
    NothingChanged,
    #[error("the model sent the same failing code three times")]
    SameFailure,
    #[error("the model gave up")]
    GaveUp,
    #[error("the request does not fit in the model's context")]
    RequestTooLong,
    #[error("that run had the profile '{0}'; to go on from it, start Anvil with --profile {0}")]
    OtherProfile(String),
    #[error("there is no turn {0} to take back")]
    NoSuchTurn(usize),
    #[error(transparent)]
    Client(#[from] ClientError),
}
