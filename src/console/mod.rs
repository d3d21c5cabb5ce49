//! `anvil console`: a web page on the loopback interface, and the API that it calls.
//!
//! - `server` has the routes, and `guard` checks every request.
//! - `jobs` runs what the page submits, and `history` serves the stored runs.
//! - `page/` is the page itself, which is compiled into the binary.

mod guard;
mod history;
mod jobs;
mod response;
mod server;
mod settings;

pub use server::listen;
pub use settings::ConsoleSettings;
