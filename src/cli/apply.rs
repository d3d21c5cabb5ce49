//! `anvil apply` and `anvil undo`, and the question that `anvil run` asks.

use std::{
    io::{self, IsTerminal, Write},
    path::Path,
    process::ExitCode,
};

use tokio::signal::ctrl_c;

use super::{
    Failure,
    diff::{self, Against},
    terminal::{say, tell},
};
use crate::{
    client::{ClientError, Proposal, Replacement, Store, StoredRun, still_to_apply},
    policy::{Diff, Outcome, RunResult},
};

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, the start of one, or "last"
    run_id: String,
    /// Only these of its outputs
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
    let run = Store::open()?.find(&args.run_id)?;
    args.outputs.iter().try_for_each(|name| run.output(name).map(drop))?;
    let mut diffs = run.review(&args.against.pairs(|path| run.input_named(path))).await?;
    diffs.retain(|diff| args.outputs.is_empty() || args.outputs.contains(&diff.new.name));
    diff::write(io::stdout(), &diffs, args.all);
    let Proposal { replacements, obstacles } = run.propose(&diffs);
    obstacles.iter().for_each(|obstacle| tell(obstacle));
    if replacements.is_empty() {
        let hint = if diffs.is_empty() { "; --against says which input an output is a new version of" } else { "" };
        return Err(Failure::refused(format_args!("this run has nothing that could replace a file{hint}")));
    }
    if still_to_apply(&replacements)?.is_empty() {
        tell("this has been applied already");
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(outcome) = run.record.result["outcome"].as_str().filter(|outcome| *outcome != "ok") {
        tell(&format!("the run ended as {outcome}, so its files may be unfinished"));
    }
    if !args.yes && !can_ask() {
        return Err(Failure::usage("nothing was replaced: there is no terminal to ask on; to approve, add --yes"));
    }
    if !args.yes && !ask(&replacements, &diffs).await? {
        return Err(Failure::refused("nothing was replaced"));
    }
    carry_out(&run, &replacements).map(|()| ExitCode::SUCCESS)
}

pub fn undo(run_id: &str) -> Result<ExitCode, Failure> {
    let (run, mut restored) = (Store::open()?.find(run_id)?, 0);
    let undone = run.undo(|path| {
        restored += 1;
        tell(&format!("restored {}", path.display()));
    });
    if matches!(undone, Err(ClientError::NotReplaced { .. })) {
        tell(&format!("the originals are in {}", run.originals().display()));
    }
    undone?;
    if restored == 0 {
        tell("every file is already as it was");
    }
    Ok(ExitCode::SUCCESS)
}

/// Shows a run's diffs, and asks about them if it ended well.
pub async fn show_and_offer(result: &RunResult, is_in_full: bool) -> Result<(), Failure> {
    let RunResult { run_id, outcome, diffs, .. } = result;
    if diffs.is_empty() {
        return Ok(());
    }
    say("");
    diff::write(io::stderr(), diffs, is_in_full);
    // A run that could not be kept has said so.
    let Ok(run) = Store::open().and_then(|store| store.find(run_id)) else { return Ok(()) };
    let Proposal { replacements, obstacles } = run.propose(diffs);
    obstacles.iter().for_each(|obstacle| tell(obstacle));
    if replacements.is_empty() {
        return Ok(());
    }
    if *outcome == Outcome::Ok && can_ask() && ask(&replacements, diffs).await? {
        return carry_out(&run, &replacements);
    }
    tell(&format!("nothing of yours was changed; to accept this: anvil apply {run_id}"));
    Ok(())
}

fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

async fn ask(replacements: &[Replacement], diffs: &[Diff]) -> Result<bool, Failure> {
    for Replacement { target, output, .. } in replacements {
        tell(&format!("{} would replace {}", output.name, target.display()));
    }
    loop {
        // What was typed before the diff appeared is no answer to it.
        rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush).map_err(Failure::internal)?;
        let _ = write!(io::stderr(), "Replace? [y]es, [N]o, or show [a]ll changes: ");
        let answer = tokio::select! {
            line = tokio::task::spawn_blocking(|| io::stdin().lines().next()) => line.ok().flatten().and_then(Result::ok),
            _ = ctrl_c() => return Err(ClientError::Cancelled.into()),
        };
        match answer.unwrap_or_default().trim().to_lowercase().as_str() {
            "a" | "all" => diff::write(io::stderr(), diffs, true),
            answer => return Ok(matches!(answer, "y" | "yes")),
        }
    }
}

fn carry_out(run: &StoredRun, replacements: &[Replacement]) -> Result<(), Failure> {
    let mut replaced = 0;
    let applied = run.apply(replacements, |path: &Path| {
        replaced += 1;
        tell(&format!("replaced {}", path.display()));
    });
    if replaced > 0 {
        tell(&format!("to take this back: anvil undo {}", run.record.run_id));
    }
    Ok(applied?)
}
