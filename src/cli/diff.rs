//! `anvil diff`.

use std::{io, path::PathBuf, process::ExitCode};

use anvil_client::Proposal;

use super::{
    diff_output::{ViewOptions, write_proposal},
    failure::Failure,
    options::DialectOptions,
    terminal,
};

#[derive(clap::Args)]
pub struct Args {
    /// The file from before
    old: PathBuf,
    /// The file from after
    new: PathBuf,
    #[command(flatten)]
    pub view: ViewOptions,
    #[command(flatten)]
    dialects: DialectOptions,
}

pub async fn diff(args: Args) -> Result<ExitCode, Failure> {
    // As with diff(1), every error has exit code 2, which is that of a usage error.
    let diff =
        anvil_client::diff_files(&args.old, &args.new, &args.dialects.options()).await.map_err(Failure::usage)?;
    if !diff.error.is_empty() {
        return Err(Failure::usage(diff.error));
    }
    let exit_code = if diff.same { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    print_diff(&args.view, &Proposal { diffs: vec![diff], ..Proposal::default() })
        .map_err(|failure| Failure { is_silent: failure.is_silent, ..Failure::usage(failure.message) })?;
    Ok(exit_code)
}

pub fn print_diff(view: &ViewOptions, proposal: &Proposal) -> Result<(), Failure> {
    if view.write_page(proposal)? {
        Ok(())
    } else if view.json {
        proposal.diffs.iter().try_for_each(terminal::print_json)
    } else {
        write_proposal(io::stdout(), proposal, view.all)
    }
}
