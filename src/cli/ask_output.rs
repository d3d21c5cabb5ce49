//! What `anvil ask` prints about a turn. The model's words are indented, so that they cannot pass for Anvil's own.

use anvil_client::{Ending, Store, StoredRun, Turn};
use anvil_policy::{escape_line, escape_text};
use anvil_protocol::{Outcome, RunRequest, elide_middle};
use serde_json::json;

use super::{
    failure::Failure,
    summary,
    terminal::{self, eprint, indented, notify},
};
use crate::agent::{AskEvent, Endpoint, TurnResult};

const MAX_OUTPUT_CHARACTERS: usize = 4000;
const MAX_OUTPUT_LINES: usize = 20;

pub fn show_event(endpoint: &Endpoint, event: AskEvent) {
    match event {
        AskEvent::Sending(parts) => {
            notify(&format!("sending to {endpoint}:"));
            parts.iter().for_each(|part| eprint(&format!("  {}", escape_line(part))));
        }
        AskEvent::Note(note) => notify(&note),
        AskEvent::Step { number, words, code } => {
            if !words.is_empty() {
                eprint(&format!("\nThe model says:{}", indented(words)));
            }
            eprint(&format!("\nStep {number}:{}", indented(code)));
        }
        AskEvent::Ran(report) => {
            let result = &report.result;
            let printed = String::from_utf8_lossy(&result.stdout);
            if !printed.is_empty() {
                eprint(&format!("It printed:{}", indented(&folded(&printed))));
            }
            summary::denial_lines("line", &result.denials).for_each(|line| notify(&line));
            summary::failure_reason(result).into_iter().for_each(notify);
            if result.outcome() != Outcome::Ok {
                notify("nothing of this step is kept");
            }
        }
        AskEvent::Reviewed(_) => notify("the model reads the summary of the change"),
    }
}

/// The first and last lines of a step's output, so that it does not push the other steps out of sight.
fn folded(printed: &str) -> String {
    let mut lines = Vec::from_iter(printed.lines());
    let left_out = format!("[… {} lines left out …]", lines.len().saturating_sub(MAX_OUTPUT_LINES));
    if lines.len() > MAX_OUTPUT_LINES + 1 {
        lines.splice(MAX_OUTPUT_LINES / 2..lines.len() - MAX_OUTPUT_LINES / 2, [left_out.as_str()]);
    }
    elide_middle(&lines.join("\n"), MAX_OUTPUT_CHARACTERS)
}

/// Prints the model's last words and how the turn ended. Stdout gets the answer, or the words if they are the result.
pub fn show_turn(TurnResult { report, turn, .. }: &mut TurnResult) -> Result<(), Failure> {
    let is_reply_the_result = turn.answer.is_empty() && matches!(turn.ending, Ending::Unchanged | Ending::Question);
    eprint("");
    if is_reply_the_result {
        eprint(if turn.ending == Ending::Question { "The model asks:" } else { "The model says:" });
        terminal::print(&escape_text(&turn.reply))?;
    } else if !turn.reply.is_empty() {
        eprint(&format!("The model says:{}", indented(&turn.reply)));
    }
    if !turn.answer.is_empty() {
        terminal::print(&escape_text(&turn.answer))?;
    }
    // Each step has already shown its denials.
    report.result.denials.clear();
    summary::run_summary(report, "", false).iter().for_each(|line| notify(line));
    if turn.ending == Ending::Unchanged {
        notify("this request changed no file");
    }
    Ok(())
}

pub fn print_json(TurnResult { report, turn, .. }: &TurnResult, turns: &[Turn]) -> Result<(), Failure> {
    let mut object = json!(report);
    object["code"] = Store::open()?.find(&turn.run_id)?.code()?.into();
    (object["ending"], object["reply"], object["turns"]) = (json!(turn.ending), json!(turn.reply), json!(turns));
    if turn.ending == Ending::Failed {
        object["error"] = turn.problem.as_str().into();
        notify(&turn.problem);
    }
    terminal::print_json(&object)
}

pub fn say_how_to_continue(run_id: &str, profile: &str) {
    notify(&format!("to go on from here: anvil ask{} --continue {run_id} REQUEST", profile_flag(profile)));
}

pub fn say_how_to_repeat(run: &StoredRun) {
    let (flag, script) = (profile_flag(&run.record.profile), run.code_path());
    let script = shlex::try_quote(&script.to_string_lossy()).unwrap_or_default().into_owned();
    notify(&format!("to do this again with no model: anvil run{flag} {script} FILE..."));
}

fn profile_flag(profile: &str) -> String {
    if profile == RunRequest::DEFAULT_PROFILE { String::new() } else { format!(" --profile {profile}") }
}
