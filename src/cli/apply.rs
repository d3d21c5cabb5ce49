//! `anvil apply` and `anvil undo`.

use std::{io, process::ExitCode};

use anvil_client::{ClientError, Proposal, Store, has_pending_changes};

use super::{
    approval::{Answer, apply_approved, ask_user, can_ask},
    diff_output::write_proposal,
    failure::Failure,
    options::ReviewArgs,
    terminal::notify,
};

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, the start of one, or "last" for this directory's last run
    run_id: String,
    /// Only these of the files that it wrote or deleted, even if they are unfinished
    #[arg(value_name = "OUTPUT")]
    outputs: Vec<String>,
    /// The diff has been approved: do not ask
    #[arg(long, short)]
    yes: bool,
    /// Show every change, and long texts whole
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    review: ReviewArgs,
}

pub async fn apply(args: Args) -> Result<ExitCode, Failure> {
    let run = Store::open()?.find_to_apply(&args.run_id)?;
    let options = args.review.options(&run);
    let proposal = run.review(&options, &args.outputs).await?;
    write_proposal(io::stdout(), &proposal, args.all)?;
    proposal.notes.iter().chain(&proposal.delivered_note).for_each(|note| notify(note));
    if proposal.offers.is_empty() {
        return Err(Failure::refused(Proposal::NOTHING_TO_APPLY));
    }
    if !has_pending_changes(&proposal.changes())? {
        notify("this has been applied already");
        return Ok(ExitCode::SUCCESS);
    }
    let declined = proposal.declined_message();
    if !args.yes && !can_ask() {
        return Err(Failure::usage(format_args!("{declined}: there is no terminal to ask on; to approve, add --yes")));
    }
    let answer =
        if args.yes { Answer::Approved(proposal) } else { ask_user(&run, proposal, options, &args.outputs).await? };
    let Answer::Approved(approved) = answer else { return Err(Failure::refused(declined)) };
    apply_approved(&run, &approved).map(|()| ExitCode::SUCCESS)
}

pub fn undo(run_id: &str) -> Result<ExitCode, Failure> {
    let run = Store::open()?.find_to_undo(run_id)?;
    let mut count = 0;
    let undone = run.undo(|line| {
        count += 1;
        notify(&line);
    });
    if matches!(undone, Err(ClientError::NotChanged { .. })) {
        notify(&format!("the originals are below {}", run.directory.path.display()));
    }
    undone?;
    if count == 0 {
        notify("every file is already as it was");
    }
    Ok(ExitCode::SUCCESS)
}
