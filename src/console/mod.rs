//! `anvil console`: a web page on the loopback interface, and the API that it calls.
//!
//! - `server` has the routes, and `guard` checks every request.
//! - `jobs` runs what the page submits and sends it `events`. `conversations` asks the model.
//! - `history` serves the stored runs.
//! - `reviews` has a run's summaries and downloads, and `grids` the cells that are in view. Both use `cache`.
//! - `page/` is the page itself, which is compiled into the binary.

mod cache;
mod conversations;
mod events;
mod grids;
mod guard;
mod history;
mod jobs;
mod response;
mod reviews;
mod server;
mod settings;

pub use server::listen;
pub use settings::ConsoleSettings;
