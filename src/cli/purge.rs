//! `anvil purge`.

use std::process::ExitCode;

use anvil_client::Store;
use anvil_sheets::render::counted;
use indicatif::HumanBytes;

use super::{failure::Failure, terminal::notify};

#[derive(clap::Args)]
pub struct Args {
    /// The runs to delete [default: every one]
    #[arg(value_name = "RUN_ID")]
    run_ids: Vec<String>,
    /// Also those that were applied in the last 30 days, which can then not be undone
    #[arg(long)]
    all: bool,
}

pub fn purge(args: &Args) -> Result<ExitCode, Failure> {
    let purged = Store::open()?.purge(&args.run_ids, args.all)?;
    notify(&format!("deleted {} ({})", counted(purged.runs, "run"), HumanBytes(purged.bytes)));
    if purged.spared > 0 {
        let reason =
            if args.all { "in use" } else { "in use, or applied in the last 30 days (--all deletes those too)" };
        notify(&format!("kept {}: {reason}", counted(purged.spared, "run")));
    }
    Ok(ExitCode::SUCCESS)
}
