//! `anvil inputs` and `anvil save`, with which a client library stores a session as a run.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anvil_client::{HiddenFiles, Inputs};
use anvil_protocol::SavedSession;
use prost::{Message, bytes::Bytes};

use super::{connect::connect, failure::Failure, terminal};

#[derive(clap::Args)]
pub struct InputsArgs {
    /// Files and directories
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Include the hidden entries and virtual environments of a directory
    #[arg(long)]
    hidden: bool,
}

pub fn inputs(args: &InputsArgs) -> Result<ExitCode, Failure> {
    let hidden = if args.hidden { HiddenFiles::Included } else { HiddenFiles::ToolSettings };
    terminal::print_json(&Inputs::from_paths(&args.files, hidden)?.listing()?)?;
    Ok(ExitCode::SUCCESS)
}

pub async fn save(socket: Option<&Path>) -> Result<ExitCode, Failure> {
    let mut encoded = Vec::new();
    io::stdin()
        .read_to_end(&mut encoded)
        .map_err(|error| Failure::usage(format_args!("cannot read standard input: {error}")))?;
    let session = SavedSession::decode(Bytes::from(encoded)).ok().filter(|session| !session.start.is_empty());
    let session =
        session.ok_or_else(|| Failure::usage("standard input is not an encoded SavedSession with a `start`"))?;
    terminal::print_json(&connect(socket).await?.store_saved_session(session).await?)?;
    Ok(ExitCode::SUCCESS)
}
