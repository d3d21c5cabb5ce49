//! Sends output and files to the caller, on the stream of a run or of a session.

use anvil_protocol::{File, Stream, run_stream_response, session_response, split_into_pieces};
use bytes::Bytes;
use tokio::sync::mpsc::Sender;

use super::code_end::CodeEnd;
use crate::error::{CALLER_TIMEOUT, RunError};

/// The events that both kinds of stream have.
pub trait ResponseEvent: Send + 'static {
    fn output(stream: Stream, bytes: Bytes) -> Self;
    /// Only the first piece of a file has its path.
    fn file(piece: File) -> Self;
}

impl ResponseEvent for run_stream_response::Event {
    fn output(stream: Stream, bytes: Bytes) -> Self {
        if stream == Stream::Stdout { Self::Stdout(bytes) } else { Self::Stderr(bytes) }
    }

    fn file(piece: File) -> Self {
        Self::File(piece)
    }
}

impl ResponseEvent for session_response::Event {
    fn output(stream: Stream, bytes: Bytes) -> Self {
        if stream == Stream::Stdout { Self::Stdout(bytes) } else { Self::Stderr(bytes) }
    }

    fn file(piece: File) -> Self {
        Self::File(piece)
    }
}

pub async fn send<E>(events: &Sender<E>, event: E) -> Result<(), RunError> {
    events.send_timeout(event, CALLER_TIMEOUT).await.map_err(|_| RunError::CallerGone)
}

/// Sends the output that the caller did not get while the code ran.
pub async fn send_unsent_output<E: ResponseEvent>(end: &CodeEnd, events: &Sender<E>) -> Result<(), RunError> {
    for (stream, unsent) in [(Stream::Stdout, &end.stdout.unsent), (Stream::Stderr, &end.stderr.unsent)] {
        for piece in split_into_pieces(unsent.clone()) {
            send(events, E::output(stream, piece)).await?;
        }
    }
    Ok(())
}
