//! Shows a run's changes, asks the user about them and makes them. `run`, `ask` and `apply` share this.

use std::io::{self, IsTerminal, Write};

use anvil_client::{ClientError, Proposal, RunReport, Store, StoredRun};
use anvil_protocol::Outcome;
use tokio::signal::ctrl_c;

use super::{
    diff_output::write_proposal,
    failure::Failure,
    terminal::{eprint, notify},
};

/// Shows what a run would do to the user's files, and asks about it if the run succeeded.
pub async fn show_and_offer(mut report: RunReport, show_all: bool) -> Result<(), Failure> {
    if !report.has_changed_files() {
        return Ok(());
    }
    let is_ok = report.result.outcome() == Outcome::Ok;
    let comparison = report.take_comparison();
    let run_id = report.result.run_id;
    // If the run could not be stored, a notice has already said so. Its diffs can still be shown.
    let Ok(run) = Store::open().and_then(|store| store.find(&run_id)) else {
        return show(&Proposal::from_comparison(comparison), show_all);
    };
    let proposal = run.propose(comparison, &[]).await?;
    show(&proposal, show_all)?;
    if proposal.offers.is_empty() {
        return Ok(());
    }
    if let Some(note) = &proposal.delivered_note {
        notify(note);
    }
    // A run without inputs never asks, so that a script which only creates files does not wait for an answer.
    if is_ok && !run.record.inputs.is_empty() && can_ask() && ask_user(&proposal).await? {
        return apply_approved(&run, &proposal);
    }
    notify(&format!("nothing of yours was changed; to accept this: anvil apply {run_id}"));
    Ok(())
}

fn show(proposal: &Proposal, show_all: bool) -> Result<(), Failure> {
    if !proposal.is_empty() {
        eprint("");
        write_proposal(io::stderr(), proposal, show_all)?;
    }
    proposal.notes.iter().for_each(|note| notify(note));
    Ok(())
}

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Returns whether the user approved.
pub async fn ask_user(proposal: &Proposal) -> Result<bool, Failure> {
    let question = if proposal.only_replaces() { "Replace" } else { "Apply" };
    loop {
        // The list of files above the diffs may have scrolled out of sight, so repeat the counts.
        notify(&format!("this would {}", proposal.describe_counts()));
        // Discard anything that was typed before the diff appeared, so that it cannot count as an approval.
        rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush).map_err(Failure::internal)?;
        let _ = write!(io::stderr(), "{question}? [y]es, [N]o, or show [a]ll changes: ");
        let answer = tokio::select! {
            line = tokio::task::spawn_blocking(|| io::stdin().lines().next()) => line.ok().flatten().and_then(Result::ok),
            _ = ctrl_c() => return Err(ClientError::Cancelled.into()),
        };
        match answer.unwrap_or_default().trim().to_lowercase().as_str() {
            "a" | "all" => write_proposal(io::stderr(), proposal, true)?,
            answer => return Ok(matches!(answer, "y" | "yes")),
        }
    }
}

/// Makes the changes, and prints a line for each file.
pub fn apply_approved(run: &StoredRun, proposal: &Proposal) -> Result<(), Failure> {
    let mut count = 0;
    let applied = run.apply(&proposal.changes(), |line| {
        count += 1;
        notify(&line);
    });
    match count {
        0 if applied.is_ok() => notify("this has been applied already"),
        0 => {}
        _ => notify(&format!("to take this back: anvil undo {}", run.record.run_id)),
    }
    Ok(applied?)
}
