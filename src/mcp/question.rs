//! Words the question that the user answers in the client's dialog, which has little room and may not scroll.

use std::collections::BTreeSet;

use anvil_client::{Audience, Proposal};
use anvil_policy::escape_line;
use anvil_protocol::Diff;
use anvil_sheets::render::{Tone, counted};

use super::report::{USUAL_DETAIL, proposal_text};

const MAX_WHOLE_LINES: usize = 30;
const MAX_WHOLE_CHARACTERS: usize = 2400;
const MAX_LISTED_FILES: usize = 8;
const MAX_OVERVIEWS: usize = 2;
const MAX_NOTES: usize = 3;

/// The whole diff if it is short, and otherwise a summary. `show_command` is the command that prints all of it.
pub fn question(proposal: &Proposal, show_command: &str) -> String {
    let whole = proposal_text(proposal, USUAL_DETAIL, Audience::Person);
    if whole.lines().count() <= MAX_WHOLE_LINES && whole.chars().count() <= MAX_WHOLE_CHARACTERS {
        return format!("{whole}\n\nTo see the code and every change: {show_command}");
    }
    let summary = Vec::from_iter(summary(proposal).iter().map(|line| escape_line(line))).join("\n");
    format!("{summary}\n\nThis is a summary. To see the code and every change: {show_command}")
}

fn summary(proposal: &Proposal) -> Vec<String> {
    let mut lines = file_lines(proposal);
    let against_existing = proposal.offers.iter().flat_map(|offer| &offer.against_existing);
    let mut diffs = Vec::from_iter(proposal.diffs.iter().chain(against_existing));
    diffs.sort_by_key(|diff| (diff.error.is_empty(), diff.warnings.is_empty()));
    for diff in diffs.iter().take(MAX_OVERVIEWS) {
        lines.extend([String::new(), diff.new.name.clone()]);
        lines.extend(diff.overview.iter().cloned());
    }
    lines.extend(more(diffs.len(), MAX_OVERVIEWS, "more diff"));
    lines.extend(warning_kinds(&diffs));
    lines.extend(proposal.notes.iter().take(MAX_NOTES).cloned());
    lines.extend(more(proposal.notes.len(), MAX_NOTES, "more note"));
    lines
}

/// What would happen to each file. If there are too many to list, marked files and deletions come first.
fn file_lines(proposal: &Proposal) -> Vec<String> {
    let mut headlines = proposal.headlines();
    if headlines.len() <= MAX_LISTED_FILES {
        return headlines.into_iter().map(|(_, line)| line).collect();
    }
    headlines.retain(|(_, line)| !line.is_empty());
    headlines.sort_by_key(|(tone, _)| (*tone != Tone::Warning, *tone != Tone::Removed));
    let unlisted = headlines.split_off(MAX_LISTED_FILES.min(headlines.len()));
    let marked = unlisted.iter().filter(|(tone, _)| *tone == Tone::Warning).count();
    let mut lines = vec![format!("would {}", proposal.describe_counts())];
    lines.extend(headlines.into_iter().map(|(_, line)| line));
    lines.extend(
        (!unlisted.is_empty()).then(|| format!("… and {} more, {marked} of them marked with !", unlisted.len())),
    );
    lines
}

/// Covers every diff, also those whose overview is not shown.
fn warning_kinds(diffs: &[&Diff]) -> Option<String> {
    let kinds = BTreeSet::from_iter(diffs.iter().flat_map(|diff| &diff.warnings).map(|warning| warning.kind.as_str()));
    (!kinds.is_empty()).then(|| format!("! all kinds of warning: {}", Vec::from_iter(kinds).join(", ")))
}

fn more(count: usize, shown: usize, noun: &str) -> Option<String> {
    (count > shown).then(|| format!("… and {}", counted((count - shown) as u64, noun)))
}
