//! `anvil mcp`: the tools that an IDE's agent gets over the Model Context Protocol.
//!
//! - `server` declares the tools, and `arguments` their parameters.
//! - `roots` limits which of the user's files the model may name.
//! - `runner` runs the code, and `report` words the result for the model.
//! - `approval` asks the user before any of their files is changed.

mod approval;
mod arguments;
mod error;
mod report;
mod roots;
mod runner;
mod server;

pub use roots::WorkspaceRoots;
pub use server::serve;
