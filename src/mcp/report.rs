//! Words the result of `run_python` for the model.

use anvil_client::{Audience, Inputs, Proposal, RunReport, StoredRun};
use anvil_policy::{RelativePath, escape_line, escape_line_keeping_tabs};
use anvil_protocol::{Outcome, elide_middle};
use anvil_sheets::render::Detail;
use rmcp::model::{CallToolResult, ContentBlock};

use super::figures::Figures;

const MAX_SUMMARY_CHARACTERS: usize = 4000;
pub const USUAL_DETAIL: Detail = Detail { hint: "", ..Detail::USUAL };
const SUMMARY_DETAIL: Detail =
    Detail { edits: 4, removed_rows: 3, added_rows: 3, characters: 60, lines: 10, hint: " (show_diff lists more)" };
const MAX_LISTED_INPUTS: usize = 20;

/// The result of one `run_python` call.
pub struct FinishedCall {
    pub report: RunReport,
    /// The files that this call wrote. In a session, `report` also lists those of earlier calls.
    pub written: Vec<String>,
    pub is_session_lost: bool,
}

impl FinishedCall {
    pub fn new(report: RunReport) -> Self {
        let written = report.result.artifacts.iter().map(|artifact| artifact.path.clone()).collect();
        Self { report, written, is_session_lost: false }
    }
}

/// A proposal and its notes, as escaped plain text.
pub fn proposal_text(proposal: &Proposal, detail: Detail, audience: Audience) -> String {
    let lines = proposal.lines(detail, audience).into_iter().map(|(_, line)| escape_line_keeping_tabs(&line));
    Vec::from_iter(lines.chain(proposal.notes.iter().map(|note| escape_line(note)))).join("\n")
}

/// `run` is the stored run, if the call was stored.
pub fn tool_result(
    finished: &FinishedCall,
    inputs: &Inputs,
    run: Option<&StoredRun>,
    proposal: &Proposal,
    figures: Figures,
) -> CallToolResult {
    let FinishedCall { report, is_session_lost, .. } = finished;
    let is_ok = report.result.outcome() == Outcome::Ok;
    let mut lines = Vec::from_iter(is_ok.then(|| "outcome: ok".to_owned()));
    lines.extend(report.for_model().strip_suffix('\n').map(str::to_owned));
    if !is_ok && inputs.names().next().is_some() {
        let names = Vec::from_iter(inputs.names().take(MAX_LISTED_INPUTS).map(RelativePath::as_str)).join(", ");
        lines.push(format!("the files went in as: {}", escape_line(&names)));
    }
    if *is_session_lost {
        lines.push("the session has ended, and its variables and files are gone".to_owned());
    }
    if let Some(run) = run.filter(|run| run.record.has_changed_files()) {
        lines.push(format!("run_id: {}\nits files are in {}", report.result.run_id, run.outputs_directory().display()));
    }
    lines.extend(figures.notes);
    let proposed = proposal_text(proposal, SUMMARY_DETAIL, Audience::Model);
    if !proposed.is_empty() {
        lines.push(elide_middle(&proposed, MAX_SUMMARY_CHARACTERS));
    }
    if !proposal.offers.is_empty() {
        lines.push("The user's files are unchanged. apply_changes asks the user to accept this.".to_owned());
    }
    let content = [ContentBlock::text(lines.join("\n"))].into_iter().chain(figures.images).collect();
    if is_ok { CallToolResult::success(content) } else { CallToolResult::error(content) }
}
