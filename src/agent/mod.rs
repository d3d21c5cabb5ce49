//! Has a model write the code for a request in plain words, for `anvil ask` and the console.
//!
//! The caller alone sets the policy. Nothing in the model's reply can change it.
//!
//! - `conversation` holds what lasts from one request to the next.
//! - `turn` is the loop for one request: ask for code, have `steps` run it, and send back the result and its `review`.
//! - `reply` reads the model's reply, and `ending` decides from that and the diff how the turn ends.
//! - `prompt` words what the model is told, and `file_previews` shows it the files. `transcript` fits both into the
//!   model's context.
//! - `chat` calls the Chat Completions API, at the `endpoint` that the user configured.
//! - `chat_response` reads what the endpoint sends back, with the help of `context_overflow` and `reasoning`.

mod chat;
mod chat_response;
mod context_overflow;
mod conversation;
mod ending;
mod endpoint;
mod error;
mod event;
mod file_previews;
mod prompt;
mod reasoning;
mod reply;
mod review;
mod steps;
mod transcript;
mod turn;

pub use conversation::{AskSettings, Conversation, DEFAULT_REPLY_SECONDS, DEFAULT_STEPS, TurnResult};
pub use endpoint::{Endpoint, ModelChoice};
pub use error::AskError;
pub use event::AskEvent;
