//! Builds the unary call's reply, which has to fit the 4 MB that gRPC clients accept by default.

use std::collections::BTreeMap;

use anvil_policy::MB;
use anvil_protocol as v1;
use anvil_protocol::mirrors::RunResult;
use prost::Message;
use tokio::sync::mpsc::Receiver;

use crate::supervisor::Event;

pub const MAX_OUTPUT_BYTES: u64 = MB;
/// Leaves room for the notice, and for the tags and lengths that content adds.
const MAX_REPLY_BYTES: usize = (4 << 20) - 4096;
const MAX_DIFFS_BYTES: usize = 3 << 19;
const CONTENT_OVERHEAD_BYTES: usize = 12;

/// The content of the artifacts that could fit a reply, by path.
pub async fn gather(mut events: Receiver<Event>) -> BTreeMap<String, Vec<u8>> {
    let (mut files, mut current, mut total_bytes) = (BTreeMap::<_, Vec<u8>>::new(), String::new(), 0);
    while let Some(event) = events.recv().await {
        let Event::Piece(path, piece) = event else { continue };
        if let Some(path) = path {
            current = path.to_string();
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

/// Leaves out the cells and lines of the last diffs, if all would be too much. Counts and warnings stay.
pub fn fit_diffs(diffs: &mut [v1::Diff]) {
    let mut room = MAX_DIFFS_BYTES;
    for diff in diffs {
        if diff.encoded_len() > room {
            (diff.truncated, diff.sheets, diff.lines) = (true, Vec::new(), Vec::new());
        }
        room = room.saturating_sub(diff.encoded_len());
    }
}

pub fn fit(result: RunResult, mut files: BTreeMap<String, Vec<u8>>) -> v1::RunResult {
    let mut reply = v1::RunResult::from(result);
    reply.artifacts.iter_mut().for_each(|artifact| artifact.content_omitted = true);
    fit_diffs(&mut reply.diffs);
    let entries =
        |reply: &v1::RunResult| reply.artifacts.len() + reply.left_out.len() + reply.deleted.len() + reply.diffs.len();
    let all_entries = entries(&reply);
    while reply.encoded_len() > MAX_REPLY_BYTES && entries(&reply) > 0 {
        reply.artifacts.truncate(reply.artifacts.len() * 3 / 4);
        reply.left_out.truncate(reply.left_out.len() * 3 / 4);
        reply.diffs.truncate(reply.diffs.len() * 3 / 4);
        reply.deleted.truncate(reply.deleted.len() * 3 / 4);
    }
    let mut room = MAX_REPLY_BYTES.saturating_sub(reply.encoded_len());
    for artifact in &mut reply.artifacts {
        if let Some(content) = files.remove(&artifact.path)
            && let Some(left) = room.checked_sub(content.len() + CONTENT_OVERHEAD_BYTES)
        {
            (artifact.content, artifact.content_omitted, room) = (content.into(), false, left);
        }
    }
    let omitted = reply.artifacts.iter().filter(|artifact| artifact.content_omitted).count();
    for (what, count) in [("files' content", omitted), ("entries of the file lists", all_entries - entries(&reply))] {
        if count > 0 {
            reply.notices.push(format!("left out to keep this reply within 4 MB: {count} {what}; use RunStream"));
        }
    }
    reply
}
