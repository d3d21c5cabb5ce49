//! `anvil mcp`.

use std::{path::PathBuf, process::ExitCode};

use super::{
    failure::Failure,
    options::{InputOptions, RunOptions},
};
use crate::mcp;

#[derive(clap::Args)]
pub struct Args {
    /// A directory whose files the model may name, besides the client's roots. Repeat it for more than one
    #[arg(long = "root", value_name = "DIR")]
    roots: Vec<PathBuf>,
    #[command(flatten)]
    inputs: InputOptions,
    #[command(flatten)]
    options: RunOptions,
}

pub async fn mcp(socket: Option<PathBuf>, args: Args) -> Result<ExitCode, Failure> {
    let roots = mcp::WorkspaceRoots::from_flags(&args.roots).map_err(Failure::usage)?;
    mcp::serve(socket, args.options.request(""), roots, args.inputs.hidden()).await.map_err(Failure::internal)?;
    Ok(ExitCode::SUCCESS)
}
