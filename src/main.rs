//! The `anvil` command, and the servers that it can run for a person or an IDE: the web console and MCP.

mod agent;
mod cli;
mod console;
mod mcp;
mod verify;

fn main() -> std::process::ExitCode {
    cli::main()
}
