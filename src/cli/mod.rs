//! The `anvil` command: arguments in, terminal output and an exit code out.

mod apply;
mod ask;
mod batch;
mod check;
mod diff;
mod env;
mod explain;
mod faces;
mod failure;
mod log;
mod operate;
mod options;
mod relay;
mod run;
mod runs;
mod serve;
mod source;
mod status;
mod terminal;
mod verify;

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
    Run(Box<run::Args>),
    /// Have a model write the script, from a request in plain words
    Ask(Box<ask::Args>),
    /// Serve a web page on this machine to run, ask and review in
    Console(Box<faces::ConsoleArgs>),
    /// Serve an IDE's agent over MCP, on stdin and stdout
    Mcp(Box<faces::McpArgs>),
    /// Run many programs side by side, from JSON Lines to JSON Lines
    Batch(batch::Args),
    /// Say what would be refused in a script, without running it
    Check(check::Args),
    /// Compare two files, cell by cell if they are tables
    Diff(diff::Args),
    /// Do to your files what a run did to its copies, once you have seen the diff
    Apply(apply::Args),
    /// Take back what an apply replaced, created and deleted
    Undo {
        /// A run's id, the start of one, or "last" for the one that was applied last
        run_id: String,
    },
    /// List the runs that are kept
    Runs(runs::ListArgs),
    /// Show a run's code, output and diff again
    Show(runs::ShowArgs),
    /// Delete runs, with their copies of your files
    Purge(runs::PurgeArgs),
    /// Describe the daemon
    Status {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Provoke the daemon, and report which protections were seen to hold
    Verify(verify::Args),
    /// List live runs and sessions: your own, or for an operator everyone's
    Ps {
        /// Print one JSON array
        #[arg(long)]
        json: bool,
    },
    /// End a live run or session
    Cancel {
        /// As `anvil ps` gives it
        run_id: String,
    },
    /// Have the daemon read its configuration and profiles again
    Reload,
    /// Let the daemon finish its runs and exit
    Stop,
    /// Manage the private Python environment
    #[command(subcommand)]
    Env(env::Command),
    /// Run the daemon in the foreground
    Serve(serve::Args),
}

pub fn main() -> ExitCode {
    if let Some(code) = anvil_jail::run_helper().or_else(anvil_inspector::run_if_inspector) {
        return code;
    }
    let Cli { socket, command } = Cli::parse();
    let wants_json = match &command {
        Command::Run(args) => args.json,
        Command::Ask(args) => args.json,
        Command::Diff(diff::Args { view, .. }) | Command::Show(runs::ShowArgs { view, .. }) => view.json,
        Command::Check(check::Args { json, .. })
        | Command::Runs(runs::ListArgs { json, .. })
        | Command::Verify(verify::Args { json, .. })
        | Command::Ps { json }
        | Command::Status { json } => *json,
        _ => false,
    };
    let done = match command {
        Command::Run(args) => block_on(run::run(socket.as_deref(), *args)),
        Command::Ask(args) => block_on(ask::ask(socket.as_deref(), *args)),
        Command::Console(args) => block_on(faces::console(socket, *args)),
        Command::Mcp(args) => block_on(faces::mcp(socket, *args)),
        Command::Batch(args) => block_on(batch::batch(socket.as_deref(), args)),
        Command::Check(args) => block_on(check::check(socket.as_deref(), args)),
        Command::Diff(args) => block_on(diff::diff(args)),
        Command::Apply(args) => block_on(apply::apply(args)),
        Command::Undo { run_id } => apply::undo(&run_id),
        Command::Runs(args) => runs::list(&args),
        Command::Show(args) => block_on(runs::show(args)),
        Command::Purge(args) => runs::purge(&args),
        Command::Status { json } => block_on(status::status(socket.as_deref(), json)),
        Command::Verify(args) => block_on(verify::verify(socket.as_deref(), args)),
        Command::Ps { json } => block_on(operate::list(socket.as_deref(), json)),
        Command::Cancel { run_id } => block_on(operate::cancel(socket.as_deref(), run_id)),
        Command::Reload => block_on(operate::reload(socket.as_deref())),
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
