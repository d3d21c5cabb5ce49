//! `anvil mcp`: the tools that an IDE's agent gets over the Model Context Protocol.
//!
//! - `server` declares the tools, and `arguments` their parameters. `schema` makes those fit every client.
//! - `progress` reports on a long call.
//! - `roots` limits which of the user's files the model may name.
//! - `runner` runs the code, `report` words the result for the model, and `figures` attaches its images.
//! - `approval` asks the user before any of their files is changed, and `question` words what they are asked.

mod approval;
mod arguments;
mod error;
mod figures;
mod progress;
mod question;
mod report;
mod roots;
mod runner;
mod schema;
mod server;

pub use roots::WorkspaceRoots;
pub use server::serve;
