//! Results as a model gets them.

use std::io::Read;

use anvil_client::{Inputs, Proposal, Reader, StoredRun, digest, shortened};
use anvil_policy::{MB, RelativePath, inert_keeping_tabs, inert_line};
use anvil_protocol::{Outcome, mirrors::RunResult};
use anvil_sheets::render::Detail;
use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::model::{CallToolResult, ContentBlock};

const MAX_FIGURES: usize = 4;
/// Models' APIs take 5 MB of base64.
const MAX_FIGURE_BYTES: u64 = 3 * MB;
const VALUE_CHARACTERS: usize = 4000;
const SUMMARY_CHARACTERS: usize = 4000;
pub const USUAL: Detail = Detail { hint: "", ..Detail::USUAL };
const SUMMARY: Detail =
    Detail { edits: 4, removed_rows: 3, added_rows: 3, characters: 60, lines: 10, hint: " (show_diff lists more)" };
const IMAGE_TYPES: [(&[u8], &str); 2] = [(b"\x89PNG\r\n\x1a\n", "image/png"), (b"\xff\xd8\xff", "image/jpeg")];

pub struct Finished {
    pub result: RunResult,
    /// What this call wrote, of all that its session has.
    pub written: Vec<RelativePath>,
    pub value_json: String,
    pub is_session_lost: bool,
}

pub fn proposal_text(proposal: &Proposal, detail: Detail, reader: Reader) -> String {
    let lines = proposal.lines(detail, reader).into_iter().map(|(_, line)| inert_keeping_tabs(&line));
    Vec::from_iter(lines.chain(proposal.notes.iter().map(|note| inert_line(note)))).join("\n")
}

pub fn report(finished: &Finished, inputs: &Inputs, run: Option<&StoredRun>, proposal: &Proposal) -> CallToolResult {
    let Finished { result, written, value_json, is_session_lost } = finished;
    let mut lines = vec![digest(result)];
    lines.extend(
        (!value_json.is_empty()).then(|| format!("value: {}", shortened(&inert_line(value_json), VALUE_CHARACTERS))),
    );
    if result.outcome != Outcome::Ok && inputs.names().next().is_some() {
        let names = Vec::from_iter(inputs.names().take(20).map(RelativePath::as_str)).join(", ");
        lines.push(format!("the files went in as: {}", inert_line(&names)));
    }
    lines.extend(is_session_lost.then(|| "the session has ended, and its variables and files are gone".to_owned()));
    if let Some(run) = run.filter(|run| !(run.record.outputs.is_empty() && run.record.result.deleted.is_empty())) {
        lines.push(format!("run_id: {}\nits files are in {}", result.run_id, run.outputs().display()));
    }
    let proposed = proposal_text(proposal, SUMMARY, Reader::Model);
    lines.extend((!proposed.is_empty()).then(|| shortened(&proposed, SUMMARY_CHARACTERS)));
    if !proposal.offers.is_empty() {
        lines.push("The user's files are unchanged. apply_changes asks the user to accept this.".to_owned());
    }
    let figures = written.iter().filter_map(|name| figure(run?, name.as_str())).take(MAX_FIGURES);
    let content = [ContentBlock::text(lines.join("\n"))].into_iter().chain(figures).collect();
    if result.outcome == Outcome::Ok { CallToolResult::success(content) } else { CallToolResult::error(content) }
}

/// Told by its content, since an image of another type than it claims makes a model's API refuse the whole turn.
fn figure(run: &StoredRun, name: &str) -> Option<ContentBlock> {
    run.output(name).ok().filter(|file| file.size <= MAX_FIGURE_BYTES)?;
    let mut bytes = Vec::new();
    run.open_output(name).ok()?.read_to_end(&mut bytes).ok()?;
    let (_, media_type) = IMAGE_TYPES.iter().find(|(start, _)| bytes.starts_with(start))?;
    Some(ContentBlock::image(BASE64_STANDARD.encode(bytes), *media_type))
}
