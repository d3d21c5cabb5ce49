//! Turns the supervisor's events into the responses of a stream.

use anvil_policy::RelativePath;
use anvil_protocol as v1;
use anvil_protocol::{Stream, run_stream_response, session_response};
use futures_util::{Stream as FutureStream, StreamExt, future::ready, stream};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

use crate::supervisor::Event;

pub const IN_FLIGHT: usize = 8;

/// The events of `converse`, and then what it returns.
///
/// It is a task of its own, because a response is polled only while the client reads, and limits must hold regardless.
pub fn respond<T: Send + 'static, F: Future<Output = Result<Option<T>, Status>> + Send + 'static>(
    converse: impl FnOnce(mpsc::Sender<Event>) -> F,
    convert: fn(Event) -> Option<T>,
) -> impl FutureStream<Item = Result<T, Status>> + Send {
    let (events, received) = mpsc::channel(IN_FLIGHT);
    let task = AbortOnDropHandle::new(tokio::spawn(converse(events)));
    let last = async { task.await.unwrap_or_else(|error| Err(Status::internal(error.to_string()))).transpose() };
    ReceiverStream::new(received).map(move |event| convert(event).map(Ok)).chain(stream::once(last)).filter_map(ready)
}

pub fn of_run(event: Event) -> Option<run_stream_response::Event> {
    use run_stream_response::Event as Response;
    Some(match event {
        Event::Admitted { run_id } => Response::RunId(run_id),
        Event::Output(Stream::Stdout, bytes) => Response::Stdout(bytes),
        Event::Output(Stream::Stderr, bytes) => Response::Stderr(bytes),
        Event::Piece(path, content) => Response::File(piece(path, content)),
        Event::Opened { .. } | Event::ToolCall(_) | Event::Step(_) | Event::Refused { .. } => return None,
    })
}

pub fn of_session(event: Event) -> Option<session_response::Event> {
    use session_response::Event as Response;
    Some(match event {
        Event::Admitted { .. } => return None,
        Event::Opened { capabilities, imports } => Response::Opened(v1::SessionOpened {
            capabilities: capabilities.into_iter().map(Into::into).collect(),
            imports,
        }),
        Event::Output(Stream::Stdout, bytes) => Response::Stdout(bytes),
        Event::Output(Stream::Stderr, bytes) => Response::Stderr(bytes),
        Event::Piece(path, content) => Response::File(piece(path, content)),
        Event::ToolCall(call) => Response::ToolCall(call.into()),
        Event::Step(step) => Response::Result((*step).into()),
        Event::Refused { problem, files_taken } => {
            Response::Refused(v1::StepRefused { reason: problem.to_string(), files_taken })
        }
    })
}

fn piece(path: Option<RelativePath>, content: bytes::Bytes) -> v1::File {
    v1::File { path: path.map(|path| path.to_string()).unwrap_or_default(), content }
}
