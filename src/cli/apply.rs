//! `anvil apply` and `anvil undo`, and the question that `anvil run` asks.

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use anvil_client::{ClientError, Proposal, Store, StoredRun, is_still_to_apply};
use anvil_protocol::{Outcome, mirrors::RunResult};
use tokio::signal::ctrl_c;

use super::{
    Failure,
    diff::{self, Against},
    terminal::{say, tell},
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
    against: Against,
}

pub async fn apply(args: Args) -> Result<ExitCode, Failure> {
    let run = Store::open()?.find_to_apply(&args.run_id)?;
    let diffs = run.review(&args.against.pairs(|path| run.input_named(path))).await?;
    let proposal = run.propose(diffs, &args.outputs).await?;
    diff::write(io::stdout(), &proposal, args.all)?;
    proposal.notes.iter().chain(&proposal.delivered).for_each(|note| tell(note));
    if proposal.offers.is_empty() {
        return Err(Failure::refused(Proposal::NOTHING_TO_APPLY));
    }
    if !is_still_to_apply(&proposal.changes())? {
        tell("this has been applied already");
        return Ok(ExitCode::SUCCESS);
    }
    let declined = proposal.when_declined();
    if !args.yes && !can_ask() {
        return Err(Failure::usage(format_args!("{declined}: there is no terminal to ask on; to approve, add --yes")));
    }
    if !args.yes && !ask(&proposal).await? {
        return Err(Failure::refused(declined));
    }
    carry_out(&run, &proposal).map(|()| ExitCode::SUCCESS)
}

pub fn undo(run_id: &str) -> Result<ExitCode, Failure> {
    let (run, mut count) = (Store::open()?.find_to_undo(run_id)?, 0);
    let undone = run.undo(|line| {
        count += 1;
        tell(&line);
    });
    if matches!(undone, Err(ClientError::NotChanged { .. })) {
        tell(&format!("the originals are below {}", run.entry.path.display()));
    }
    undone?;
    if count == 0 {
        tell("every file is already as it was");
    }
    Ok(ExitCode::SUCCESS)
}

/// Shows what a run would do to the user's files, and asks about it if the run ended well.
pub async fn show_and_offer(result: RunResult, is_in_full: bool) -> Result<(), Failure> {
    let RunResult { run_id, outcome, diffs, artifacts, deleted, .. } = result;
    if artifacts.is_empty() && deleted.is_empty() {
        return Ok(());
    }
    // A run that could not be kept has said so.
    let Ok(run) = Store::open().and_then(|store| store.find(&run_id)) else {
        return show(&Proposal::of_diffs(diffs), is_in_full);
    };
    let proposal = run.propose(diffs, &[]).await?;
    show(&proposal, is_in_full)?;
    if proposal.offers.is_empty() {
        return Ok(());
    }
    proposal.delivered.iter().for_each(|note| tell(note));
    // A run that was given none of the user's files never waits for an answer.
    if outcome == Outcome::Ok && !run.record.inputs.is_empty() && can_ask() && ask(&proposal).await? {
        return carry_out(&run, &proposal);
    }
    tell(&format!("nothing of yours was changed; to accept this: anvil apply {run_id}"));
    Ok(())
}

fn show(proposal: &Proposal, is_in_full: bool) -> Result<(), Failure> {
    if !(proposal.offers.is_empty() && proposal.diffs.is_empty()) {
        say("");
        diff::write(io::stderr(), proposal, is_in_full)?;
    }
    proposal.notes.iter().for_each(|note| tell(note));
    Ok(())
}

fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

async fn ask(proposal: &Proposal) -> Result<bool, Failure> {
    let question = if proposal.only_replaces() { "Replace" } else { "Apply" };
    loop {
        // The list above the diffs may have scrolled out of sight.
        tell(&format!("this would {}", proposal.in_numbers()));
        // What was typed before the diff appeared is no answer to it.
        rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush).map_err(Failure::internal)?;
        let _ = write!(io::stderr(), "{question}? [y]es, [N]o, or show [a]ll changes: ");
        let answer = tokio::select! {
            line = tokio::task::spawn_blocking(|| io::stdin().lines().next()) => line.ok().flatten().and_then(Result::ok),
            _ = ctrl_c() => return Err(ClientError::Cancelled.into()),
        };
        match answer.unwrap_or_default().trim().to_lowercase().as_str() {
            "a" | "all" => diff::write(io::stderr(), proposal, true)?,
            answer => return Ok(matches!(answer, "y" | "yes")),
        }
    }
}

fn carry_out(run: &StoredRun, proposal: &Proposal) -> Result<(), Failure> {
    let mut count = 0;
    let applied = run.apply(&proposal.changes(), |line| {
        count += 1;
        tell(&line);
    });
    match count {
        0 if applied.is_ok() => tell("this has been applied already"),
        0 => {}
        _ => tell(&format!("to take this back: anvil undo {}", run.record.run_id)),
    }
    Ok(applied?)
}
