//! The connection to the daemon.
//!
//! - `client` finds and authenticates the daemon, and `autostart` starts one if none is running.
//! - `run` and `session` run code on it, and record the results in the store.
//! - `saved_session` stores a session that another client has run.
//! - `responses` reads a stream's responses, and `liveness` makes a call fail if the daemon stops answering.

mod autostart;
mod client;
mod liveness;
mod responses;
mod run;
mod saved_session;
mod session;
mod session_files;
mod session_state;

pub use autostart::choose_python;
pub use client::Client;
pub use run::Job;
pub use session::{Session, StepReport};
pub use session_state::SessionState;
