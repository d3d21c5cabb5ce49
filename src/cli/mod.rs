//! The `anvil` command: arguments in, terminal output and an exit code out.

mod batch;
mod check;
mod env;
mod explain;
mod failure;
mod options;
mod run;
mod serve;
mod source;
mod status;
mod terminal;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};

use self::failure::Failure;

/// Runs model-written Python in a fresh kernel jail.
#[derive(Parser)]
#[command(name = "anvil", version)]
struct Cli {
    /// The daemon's socket [default: the system's, then your own]
    #[arg(long, global = true, env = "ANVIL_SOCKET", value_name = "PATH")]
    socket: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a script on copies of some files
    Run(run::Args),
    /// Run many programs side by side, from JSON Lines to JSON Lines
    Batch(batch::Args),
    /// Say what would be refused in a script, without running it
    Check(check::Args),
    /// Describe the daemon
    Status {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Let the daemon finish its runs and exit
    Stop,
    /// Manage the private Python environment
    #[command(subcommand)]
    Env(env::Command),
    /// Run the daemon in the foreground
    Serve(serve::Args),
}

pub fn main() -> ExitCode {
    if let Some(code) = crate::jail::run_helper().or_else(crate::inspector::run_helper) {
        return code;
    }
    let Cli { socket, command } = Cli::parse();
    let wants_json = matches!(
        command,
        Command::Run(run::Args { json: true, .. })
            | Command::Check(check::Args { json: true, .. })
            | Command::Status { json: true }
    );
    let done = match command {
        Command::Run(args) => block_on(run::run(socket.as_deref(), args)),
        Command::Batch(args) => block_on(batch::batch(socket.as_deref(), args)),
        Command::Check(args) => block_on(check::check(socket.as_deref(), args)),
        Command::Status { json } => block_on(status::status(socket.as_deref(), json)),
        Command::Stop => block_on(status::stop(socket.as_deref())),
        Command::Env(command) => block_on(env::env(command)),
        Command::Serve(args) => serve::serve(socket, args),
    };
    done.unwrap_or_else(|failure| failure.report(wants_json))
}

fn block_on(command: impl Future<Output = Result<ExitCode, Failure>>) -> Result<ExitCode, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::internal)?;
    let done = runtime.block_on(command);
    // A read of stdin may still be waiting.
    runtime.shutdown_background();
    done
}
