//! The `Merge` call.

use std::sync::Arc;

use anvil_policy::{Caller, Megabytes};
use anvil_protocol::{File, MergeRequest, merge_response::Event, split_into_pieces};
use anvil_sheets::{MAX_FILE_BYTES, Selection};
use tokio::{sync::mpsc, time::timeout};
use tonic::{Status, Streaming};

use super::reply_size;
use crate::{
    error::{CALLER_TIMEOUT, RunError},
    execution::send,
    supervisor::Supervisor,
};

pub async fn handle(
    supervisor: Arc<Supervisor>,
    caller: Caller,
    mut messages: Streaming<MergeRequest>,
    events: mpsc::Sender<Event>,
) -> Result<Option<Event>, Status> {
    let mut next = async || timeout(CALLER_TIMEOUT, messages.message()).await.map_err(|_| RunError::CallerGone)?;
    let Some(MergeRequest { original: Some(original), edited: Some(edited), only, exclude, options }) = next().await?
    else {
        return Err(Status::invalid_argument("the first message of a merge needs both `original` and `edited`"));
    };
    // The files are held in memory, so they are taken only once it is this call's turn.
    let slot = supervisor.wait_for_turn(&caller).await?;
    let mut contents = [original.content.to_vec(), edited.content.to_vec()];
    while let Some(message) = next().await? {
        for (content, piece) in contents.iter_mut().zip([message.original, message.edited]) {
            content.extend_from_slice(&piece.unwrap_or_default().content);
            if content.len() as u64 > MAX_FILE_BYTES {
                return Err(Status::invalid_argument(format!(
                    "a file is larger than the limit of {}",
                    Megabytes(MAX_FILE_BYTES)
                )));
            }
        }
    }
    let [old, new] = contents;
    let files = [&File { content: old.into(), ..original }, &File { content: new.into(), ..edited }];
    let (mut diff, merged) =
        supervisor.merge(&caller, files, options.unwrap_or_default(), Selection { only, except: exclude }).await?;
    if !diff.error.is_empty() {
        return Err(Status::invalid_argument(diff.error));
    }
    for piece in split_into_pieces(merged.unwrap_or_default()) {
        send(&events, Event::Content(piece)).await?;
    }
    drop(slot);
    reply_size::fit_diffs(std::slice::from_mut(&mut diff));
    Ok(Some(Event::Diff(diff)))
}
