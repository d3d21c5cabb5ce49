//! The `anvil` command: parses the arguments, and dispatches to the module of that command.
//!
//! The first group of modules are the commands. The second group is what they share.

mod apply;
mod ask;
mod ask_output;
mod batch;
mod check;
mod completions;
mod console;
mod diff;
mod env;
mod exec;
mod man;
mod mcp;
mod merge;
mod ps;
mod purge;
mod reload;
mod run;
mod runs;
mod save;
mod serve;
mod show;
mod status;
mod stop;
mod verify;

mod approval;
mod connect;
mod daemon_log;
mod diff_output;
mod failure;
mod job;
mod options;
mod runtime;
mod script_output;
mod summary;
mod terminal;
mod text_files;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};

use self::runtime::block_on;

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

// Building the arguments of every command would slow each start.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a script on copies of some files
    Run(Box<run::Args>),
    /// Run any command on copies of some files
    Exec(Box<exec::Args>),
    /// Have a model write the script, from a request in plain words
    Ask(Box<ask::Args>),
    /// Serve a web page on this machine to run, ask and review in
    Console(Box<console::Args>),
    /// Serve an IDE's agent over MCP, on stdin and stdout
    Mcp(Box<mcp::Args>),
    /// Run many programs side by side, from JSON Lines to JSON Lines
    Batch(batch::Args),
    /// Say what would be refused in a script, without running it
    Check(check::Args),
    /// Compare two files, cell by cell if they are tables
    Diff(diff::Args),
    /// Make the edits of a workbook or CSV file in its original, and keep all else that the original has
    Merge(merge::Args),
    /// Do to your files what a run did to its copies, once you have seen the diff
    Apply(apply::Args),
    /// Take back what an apply replaced, created and deleted
    Undo {
        /// A run's id, the start of one, or "last" for the one that was applied last
        run_id: String,
    },
    /// List the runs that are kept
    Runs(runs::Args),
    /// Show a run's code, output and diff again
    Show(show::Args),
    /// Delete runs, with their copies of your files
    Purge(purge::Args),
    /// For client libraries: list as JSON the files that a session would be given
    Inputs(save::InputsArgs),
    /// For client libraries: store the session that is encoded on stdin as a run
    Save,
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
    /// Have the daemon read its configuration, its profiles and the installed packages again
    Reload,
    /// Let the daemon finish its runs and exit
    Stop,
    /// Manage the private Python environment
    #[command(subcommand)]
    Env(env::Command),
    /// Run the daemon in the foreground
    Serve(serve::Args),
    /// Print the script that lets a shell complete these commands
    Completions(completions::Args),
    /// Write a man page for each of these commands
    Man(man::Args),
}

impl Command {
    /// Whether `--json` was given. An error is then also printed as JSON.
    fn wants_json(&self) -> bool {
        match self {
            Command::Run(args) => args.job.json,
            Command::Exec(args) => args.job.json,
            Command::Ask(args) => args.json,
            Command::Diff(diff::Args { view, .. })
            | Command::Merge(merge::Args { view, .. })
            | Command::Show(show::Args { view, .. }) => view.json,
            Command::Check(check::Args { json, .. })
            | Command::Runs(runs::Args { json, .. })
            | Command::Verify(verify::Args { json, .. })
            | Command::Env(env::Command::List { json })
            | Command::Ps { json }
            | Command::Status { json } => *json,
            Command::Inputs(_) | Command::Save => true,
            _ => false,
        }
    }
}

pub fn main() -> ExitCode {
    // Anvil starts its own binary as the jail's helpers and as inspectors.
    if let Some(code) = anvil_jail::run_helper().or_else(anvil_inspector::run_if_inspector) {
        return code;
    }
    let Cli { socket, command } = Cli::parse();
    let wants_json = command.wants_json();
    let result = match command {
        Command::Run(args) => block_on(|| run::run(socket.as_deref(), *args)),
        Command::Exec(args) => block_on(|| exec::exec(socket.as_deref(), *args)),
        Command::Ask(args) => block_on(|| ask::ask(socket.as_deref(), *args)),
        Command::Console(args) => block_on(|| console::console(socket, *args)),
        Command::Mcp(args) => block_on(|| mcp::mcp(socket, *args)),
        Command::Batch(args) => block_on(|| batch::batch(socket.as_deref(), args)),
        Command::Check(args) => block_on(|| check::check(socket.as_deref(), args)),
        Command::Diff(args) => block_on(|| diff::diff(args)),
        Command::Merge(args) => block_on(|| merge::merge(args)),
        Command::Apply(args) => block_on(|| apply::apply(args)),
        Command::Undo { run_id } => apply::undo(&run_id),
        Command::Runs(args) => runs::runs(&args),
        Command::Show(args) => block_on(|| show::show(args)),
        Command::Purge(args) => purge::purge(&args),
        Command::Inputs(args) => save::inputs(&args),
        Command::Save => block_on(|| save::save(socket.as_deref())),
        Command::Status { json } => block_on(|| status::status(socket.as_deref(), json)),
        Command::Verify(args) => block_on(|| verify::verify(socket.as_deref(), args)),
        Command::Ps { json } => block_on(|| ps::ps(socket.as_deref(), json)),
        Command::Cancel { run_id } => block_on(|| ps::cancel(socket.as_deref(), run_id)),
        Command::Reload => block_on(|| reload::reload(socket.as_deref())),
        Command::Stop => block_on(|| stop::stop(socket.as_deref())),
        Command::Env(command) => block_on(|| env::env(socket.as_deref(), command)),
        Command::Serve(args) => serve::serve(socket, args),
        Command::Completions(args) => completions::completions(Cli::command(), &args),
        Command::Man(args) => man::man(Cli::command(), &args),
    };
    result.unwrap_or_else(|failure| terminal::report_failure(&failure, wants_json))
}
