//! Cuts a result down to the 4 MB that gRPC clients accept by default.

use std::collections::BTreeMap;

use anvil_policy::MB;
use anvil_protocol::{
    Diff, File, MAX_RESPONSE_BYTES, RunResult, RunStreamResponse, SessionResponse, run_stream_response::Event,
    session_response,
};
use bytes::Bytes;
use prost::Message;
use tokio::sync::mpsc::Receiver;

use crate::execution::OutputCapture;

/// For each of stdout and stderr in the reply to the unary call.
pub const MAX_OUTPUT_BYTES: u64 = MB;
/// This leaves room for the notices that say what was left out.
const MAX_REPLY_BYTES: usize = MAX_RESPONSE_BYTES - 4096;
const MAX_DIFFS_BYTES: usize = 3 << 19;
/// A shortened result keeps a step's value only if it fits in that room too.
const MAX_SHORTENED_VALUE_BYTES: usize = 2048;
/// This is not JSON, so that a client which parses it fails.
const SENT_IN_PIECES: &str = "too large for one message: join the `piece` events";
/// The tags and lengths that an artifact's content adds.
const CONTENT_OVERHEAD_BYTES: usize = 12;

/// The content of files, by whether each is a merged one and by its path.
type Contents = BTreeMap<(bool, String), Vec<u8>>;

/// Gathers the content of artifacts and merged files. A file that would not fit in a reply is dropped.
pub async fn gather_files(mut events: Receiver<Event>) -> Contents {
    let mut files = Contents::new();
    let (mut current, mut total_bytes) = ((false, String::new()), 0);
    while let Some(event) = events.recv().await {
        let is_merged = matches!(event, Event::Merged(_));
        let (Event::File(File { path, content: piece, .. }) | Event::Merged(File { path, content: piece, .. })) = event
        else {
            continue;
        };
        if !path.is_empty() {
            current = (is_merged, path);
            files.insert(current.clone(), Vec::new());
        }
        let Some(content) = files.get_mut(&current) else { continue };
        content.extend_from_slice(&piece);
        total_bytes += piece.len();
        if total_bytes > MAX_REPLY_BYTES {
            total_bytes -= content.len();
            files.remove(&current);
        }
    }
    files
}

/// Drops the lists of each diff that does not fit after those before it. The overview, counts and warnings stay.
pub fn fit_diffs(diffs: &mut [Diff]) {
    let mut bytes_left = MAX_DIFFS_BYTES;
    for diff in diffs {
        if diff.encoded_len() > bytes_left {
            diff.truncated = true;
            diff.sheets.clear();
            diff.lines.clear();
            diff.results.clear();
            diff.column_sums.clear();
        }
        shorten_diff(diff);
        bytes_left = bytes_left.saturating_sub(diff.encoded_len());
    }
}

/// A workbook with thousands of sheets can have a warning, a note and a group for each. The most serious come first.
fn shorten_diff(diff: &mut Diff) {
    while diff.encoded_len() > MAX_REPLY_BYTES {
        let groups = diff.merge.iter_mut().flat_map(|merge| [cut(&mut merge.groups), cut(&mut merge.notes)]);
        let lists = [cut(&mut diff.warnings), cut(&mut diff.notes), cut(&mut diff.not_compared)];
        if groups.chain(lists).sum::<usize>() == 0 {
            return;
        }
    }
}

/// Builds the reply to the unary call, with the content of as many artifacts as fit.
pub fn fit_result(mut reply: RunResult, mut files: Contents) -> RunResult {
    reply.artifacts.iter_mut().chain(&mut reply.merged).for_each(|artifact| artifact.content_omitted = true);
    fit_diffs(&mut reply.diffs);
    let dropped_entries = shorten_lists(&mut reply);
    let mut bytes_left = MAX_REPLY_BYTES.saturating_sub(reply.encoded_len());
    let merged = reply.merged.iter_mut().map(|artifact| (true, artifact));
    for (is_merged, artifact) in merged.chain(reply.artifacts.iter_mut().map(|artifact| (false, artifact))) {
        if let Some(content) = files.remove(&(is_merged, artifact.path.clone()))
            && let Some(left) = bytes_left.checked_sub(content.len() + CONTENT_OVERHEAD_BYTES)
        {
            artifact.content = content.into();
            artifact.content_omitted = false;
            bytes_left = left;
        }
    }
    let omitted = reply.artifacts.iter().chain(&reply.merged).filter(|artifact| artifact.content_omitted).count();
    for (what, count) in [("files' content", omitted), ("entries of the file lists", dropped_entries)] {
        if count > 0 {
            reply.notices.push(format!("left out to keep this reply within 4 MB: {count} {what}; use RunStream"));
        }
    }
    reply
}

/// For a client that has ignored the pieces of the whole response.
pub fn shorten_run_response(response: &mut RunStreamResponse) {
    if let Some(Event::Result(result)) = &mut response.event {
        shorten_result(result);
    }
}

/// Like `shorten_run_response`. No client can mistake what is left of a value or of arguments for the whole.
pub fn shorten_session_response(response: &mut SessionResponse) {
    match &mut response.event {
        Some(session_response::Event::ToolCall(call)) => call.arguments_json = SENT_IN_PIECES.to_owned(),
        Some(session_response::Event::Result(step)) => {
            if step.value_json.len() > MAX_SHORTENED_VALUE_BYTES {
                step.value_json = SENT_IN_PIECES.to_owned();
            }
            shorten_result(&mut step.result);
        }
        _ => {}
    }
}

fn shorten_result(result: &mut RunResult) {
    shorten_output(&mut result.stdout, &mut result.stdout_dropped_bytes);
    shorten_output(&mut result.stderr, &mut result.stderr_dropped_bytes);
    fit_diffs(&mut result.diffs);
    shorten_lists(result);
    result.notices.push("this result was shortened to 4 MB; the `piece` events before it hold the whole".to_owned());
}

fn shorten_output(output: &mut Bytes, dropped_bytes: &mut u64) {
    let mut capture = OutputCapture::new(MAX_OUTPUT_BYTES);
    capture.push(output);
    let shortened = capture.finish();
    (*output, *dropped_bytes) = (shortened.kept, *dropped_bytes + shortened.dropped_bytes);
}

/// Cuts each list of files until the reply fits. Returns how many entries it dropped.
fn shorten_lists(reply: &mut RunResult) -> usize {
    let mut dropped = 0;
    while reply.encoded_len() > MAX_REPLY_BYTES {
        let files = cut(&mut reply.artifacts) + cut(&mut reply.merged) + cut(&mut reply.left_out);
        match files + cut(&mut reply.deleted) + cut(&mut reply.diffs) + cut(&mut reply.splits) {
            0 => break,
            count => dropped += count,
        }
    }
    dropped
}

/// Drops the last quarter of a list, and returns how many entries that is.
fn cut<T>(list: &mut Vec<T>) -> usize {
    list.drain(list.len() * 3 / 4..).count()
}
