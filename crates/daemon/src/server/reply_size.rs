//! Cuts a result down to the 4 MB that gRPC clients accept by default.

use std::collections::BTreeMap;

use anvil_policy::MB;
use anvil_protocol::{Diff, File, RunResult, run_stream_response::Event};
use prost::Message;
use tokio::sync::mpsc::Receiver;

/// For each of stdout and stderr in the reply to the unary call.
pub const MAX_OUTPUT_BYTES: u64 = MB;
/// This leaves room for the notices that say what was left out.
const MAX_REPLY_BYTES: usize = (4 << 20) - 4096;
const MAX_DIFFS_BYTES: usize = 3 << 19;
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
        bytes_left = bytes_left.saturating_sub(diff.encoded_len());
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

/// Cuts a quarter off each list of files until the reply fits. Returns how many entries it dropped.
fn shorten_lists(reply: &mut RunResult) -> usize {
    let entries = |reply: &RunResult| {
        reply.artifacts.len() + reply.left_out.len() + reply.deleted.len() + reply.diffs.len() + reply.splits.len()
    };
    let all_entries = entries(reply);
    while reply.encoded_len() > MAX_REPLY_BYTES && entries(reply) > 0 {
        reply.artifacts.truncate(reply.artifacts.len() * 3 / 4);
        reply.merged.truncate(reply.merged.len() * 3 / 4);
        reply.left_out.truncate(reply.left_out.len() * 3 / 4);
        reply.diffs.truncate(reply.diffs.len() * 3 / 4);
        reply.splits.truncate(reply.splits.len() * 3 / 4);
        reply.deleted.truncate(reply.deleted.len() * 3 / 4);
    }
    all_entries - entries(reply)
}
