//! `anvil mcp`.

use std::{
    env, io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anvil_client::UserDirs;

use super::{
    failure::Failure,
    options::{InputOptions, RunOptions},
};
use crate::mcp;

#[derive(clap::Args)]
pub struct Args {
    /// A directory whose files the model may name, besides the client's roots. Repeat it for more than one.
    /// The default, for a client that has no roots, is the working directory, unless that contains your home
    #[arg(long = "root", value_name = "DIR")]
    roots: Vec<PathBuf>,
    #[command(flatten)]
    inputs: InputOptions,
    #[command(flatten)]
    options: RunOptions,
}

pub async fn mcp(socket: Option<PathBuf>, args: Args) -> Result<ExitCode, Failure> {
    // Codex gives its servers no XDG variables. Without this one, the server would not find the shell's daemon.
    if socket.is_none()
        && let Some(directory) = UserDirs::find().ok().and_then(|dirs| dirs.login_runtime_dir())
    {
        restart_with_runtime_dir(&directory).map_err(Failure::internal)?;
    }
    let roots = mcp::WorkspaceRoots::from_flags(&args.roots).map_err(Failure::usage)?;
    mcp::serve(socket, args.options.request(""), roots, args.inputs.hidden()).await.map_err(Failure::internal)?;
    Ok(ExitCode::SUCCESS)
}

/// Replaces this process, since one that has threads cannot safely set its own variables. Returns only on failure.
fn restart_with_runtime_dir(directory: &Path) -> io::Result<()> {
    Err(Command::new(env::current_exe()?).args(env::args_os().skip(1)).env("XDG_RUNTIME_DIR", directory).exec())
}
