//! Has a model write the code for a request in plain words, for `anvil ask` and the console.
//!
//! The caller alone sets the policy. Nothing is taken from the model's reply except its code.
//!
//! - `conversation` is the loop: ask for code, run it in a session, and send back the result.
//! - `prompt` words what the model is told, and extracts the code from its reply.
//! - `chat` calls the Chat Completions API, at the `endpoint` that the user configured.

mod chat;
mod conversation;
mod endpoint;
mod error;
mod event;
mod prompt;

pub use conversation::{AskResult, AskTask, DEFAULT_REPLY_SECONDS, DEFAULT_STEPS, ask};
pub use endpoint::{Endpoint, ModelChoice};
pub use error::AskError;
pub use event::AskEvent;
