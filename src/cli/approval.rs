//! Shows a run's changes, asks the user about them and makes them. `run`, `ask` and `apply` share this.

use std::io::{self, IsTerminal, Write};

use anvil_client::{ClientError, Proposal, ReviewOptions, RunReport, Store, StoredRun};
use anvil_protocol::Outcome;
use anvil_sheets::Selection;
use tokio::signal::ctrl_c;

use super::{
    diff_output::write_proposal,
    failure::Failure,
    terminal::{eprint, notify},
};

/// What the user answered.
pub enum Answer {
    Approved(Proposal),
    /// Anything else, as it was typed. Empty for a no.
    Other(String),
}

/// Shows what a run would do to the user's files, and asks about it if the run succeeded.
pub async fn show_and_offer(mut report: RunReport, show_all: bool) -> Result<(), Failure> {
    let Some((run, proposal)) = show_changes(&mut report, show_all).await? else { return Ok(()) };
    // A run without inputs never asks, so that a script which only creates files does not wait for an answer.
    if report.result.outcome() == Outcome::Ok
        && !run.record.inputs.is_empty()
        && can_ask()
        && let Answer::Approved(approved) = ask_user(&run, proposal, ReviewOptions::default(), &[]).await?
    {
        return apply_approved(&run, &approved);
    }
    say_how_to_accept(&run.record.run_id);
    Ok(())
}

pub fn say_how_to_accept(run_id: &str) {
    notify(&format!("nothing of yours was changed; to accept this: anvil apply {run_id}"));
}

/// Shows what a run would do to the user's files. Returns `None` if there is nothing to approve.
pub async fn show_changes(report: &mut RunReport, show_all: bool) -> Result<Option<(StoredRun, Proposal)>, Failure> {
    if !report.has_changed_files() {
        return Ok(None);
    }
    let comparison = report.take_comparison();
    // If the run could not be stored, a notice has already said so. Its diffs can still be shown.
    let Ok(run) = Store::open().and_then(|store| store.find(&report.result.run_id)) else {
        return show(&Proposal::from_comparison(comparison), show_all).map(|()| None);
    };
    let proposal = run.propose(comparison, &[]).await?;
    show(&proposal, show_all)?;
    if proposal.offers.is_empty() {
        return Ok(None);
    }
    proposal.delivered_note.iter().for_each(|note| notify(note));
    Ok(Some((run, proposal)))
}

pub fn show(proposal: &Proposal, show_all: bool) -> Result<(), Failure> {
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

/// The user may first choose among the groups of changes. `options` and `named` are what the proposal was made with.
pub async fn ask_user(
    run: &StoredRun,
    mut proposal: Proposal,
    mut options: ReviewOptions,
    named: &[String],
) -> Result<Answer, Failure> {
    let has_choice = proposal.group_count() > 1;
    loop {
        // The list of files above the diffs may have scrolled out of sight, so repeat the counts.
        notify(&format!("this would {}", proposal.describe_counts()));
        if has_choice {
            notify("to take a part, answer with the groups' ids, as in `only 1 2` or `except 2`");
        }
        let question = if proposal.only_replaces() { "Replace" } else { "Apply" };
        let typed = read_answer(&format!("{question}? [y]es, [N]o, or show [a]ll changes: ")).await?;
        let answer = typed.to_lowercase();
        let mut words = answer.split([' ', ',', '[', ']']).filter(|word| !word.is_empty()).map(str::to_owned);
        let (first, ids) = (words.next().unwrap_or_default(), Vec::from_iter(words));
        // "only the rows for Oslo" is no choice of groups.
        let is_choice = has_choice && ids.iter().all(|id| id.contains(|character: char| character.is_ascii_digit()));
        options.selection = match first.trim_start_matches('-') {
            "a" | "all" if ids.is_empty() => {
                write_proposal(io::stderr(), &proposal, true)?;
                continue;
            }
            "only" if is_choice => Selection { only: ids, except: Vec::new() },
            "except" if is_choice => Selection { only: Vec::new(), except: ids },
            _ if matches!(answer.as_str(), "y" | "yes") => return Ok(Answer::Approved(proposal)),
            _ if matches!(answer.as_str(), "n" | "no") => return Ok(Answer::Other(String::new())),
            _ => return Ok(Answer::Other(typed)),
        };
        match run.review(&options, named).await {
            Ok(chosen) => {
                show(&chosen, false)?;
                match chosen.offers.is_empty() {
                    true => notify("that choice leaves nothing to apply, so the earlier one stands"),
                    false => proposal = chosen,
                }
            }
            Err(ClientError::BadInput(error)) => notify(&error.to_string()),
            Err(error) => return Err(error.into()),
        }
    }
}

/// Returns a line without the space around it, which is empty at the end of the input.
pub async fn read_answer(prompt: &str) -> Result<String, Failure> {
    // Discard anything that was typed before the diff appeared, so that it cannot count as an approval.
    rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush).map_err(Failure::internal)?;
    let _ = write!(io::stderr(), "{prompt}");
    let answer = tokio::select! {
        line = tokio::task::spawn_blocking(|| io::stdin().lines().next()) => line.ok().flatten().and_then(Result::ok),
        _ = ctrl_c() => return Err(ClientError::Cancelled.into()),
    };
    Ok(answer.unwrap_or_default().trim().to_owned())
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
