//! Runs the handler of a streaming call as a task, and streams the events that it sends.

use anvil_protocol::StreamResponse;
use futures_util::{Stream, StreamExt, TryStreamExt, future::ready, stream};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

/// How many events may wait for a slow caller.
pub const MAX_EVENTS_IN_FLIGHT: usize = 8;

/// The stream has the handler's events, and then the last event or the error that it returns.
///
/// tonic polls a response only while the client reads, but limits must hold even if it does not. Hence the task.
/// Dropping the stream aborts the task.
pub fn spawn_handler<E: Send + 'static, F: Future<Output = Result<Option<E>, Status>> + Send + 'static>(
    handler: impl FnOnce(mpsc::Sender<E>) -> F,
) -> impl Stream<Item = Result<E, Status>> + Send {
    let (events, received) = mpsc::channel(MAX_EVENTS_IN_FLIGHT);
    let task = AbortOnDropHandle::new(tokio::spawn(handler(events)));
    let last = async { task.await.unwrap_or_else(|error| Err(Status::internal(error.to_string()))).transpose() };
    ReceiverStream::new(received).map(Ok).chain(stream::once(last).filter_map(ready))
}

/// Sends each response that is too large for one message in pieces, and then in the form that `shorten` gives it.
pub fn split_large<R: StreamResponse>(
    responses: impl Stream<Item = Result<R, Status>> + Send,
    shorten: fn(&mut R),
) -> impl Stream<Item = Result<R, Status>> + Send {
    responses.map_ok(move |response| stream::iter(response.into_messages(shorten).map(Ok))).try_flatten()
}
