//! The `anvil.v1.Sessions` service.

use std::{sync::Arc, task::Poll};

use anvil_policy::{BadInput, Caller};
use anvil_protocol::{
    ExistsRequest, ExistsResponse, SessionRequest, SessionResponse, session_request::Message, session_response::Event,
    sessions_server::Sessions,
};
use futures_util::{Stream, StreamExt, TryStreamExt, stream, stream::BoxStream};
use tokio::{sync::mpsc, time::timeout};
use tonic::{Request, Response, Status, Streaming};

use super::{
    connection::caller_of,
    reply_size,
    response_stream::{spawn_handler, split_large},
};
use crate::{
    error::{CALLER_TIMEOUT, RunError},
    session::{CallerMessage, FileCall},
    supervisor::Supervisor,
};

pub struct SessionsService {
    pub supervisor: Arc<Supervisor>,
}

#[tonic::async_trait]
impl Sessions for SessionsService {
    type SessionStream = BoxStream<'static, Result<SessionResponse, Status>>;

    async fn session(
        &self,
        request: Request<Streaming<SessionRequest>>,
    ) -> Result<Response<Self::SessionStream>, Status> {
        let (supervisor, caller) = (self.supervisor.clone(), caller_of(&request)?);
        let requests = RequestStream { stream: request.into_inner(), read_ahead: None };
        let events = spawn_handler(|events| handle_session(supervisor, caller, requests, events));
        let responses = events.map_ok(|event| SessionResponse { event: Some(event) });
        Ok(Response::new(split_large(responses, reply_size::shorten_session_response).boxed()))
    }

    async fn exists(&self, request: Request<ExistsRequest>) -> Result<Response<ExistsResponse>, Status> {
        let ExistsRequest { session_id, path } = request.get_ref();
        let exists = self.supervisor.exists_in_session(&caller_of(&request)?, session_id, path)?;
        let exists =
            exists.ok_or_else(|| Status::not_found(format!("you have no open session '{session_id:.100}'")))?;
        Ok(Response::new(ExistsResponse { exists }))
    }
}

/// A message, the end of the stream, or an error.
type Received = Result<Option<Message>, Status>;

struct RequestStream {
    stream: Streaming<SessionRequest>,
    /// What was read during a step but is not meant for it, such as the next step.
    read_ahead: Option<Received>,
}

impl RequestStream {
    async fn next(&mut self) -> Received {
        match self.read_ahead.take() {
            Some(received) => received,
            None => message_of(self.stream.next().await),
        }
    }

    /// The messages for the step in progress. They end at the first message of any other kind.
    fn for_current_step(&mut self) -> impl Stream<Item = CallerMessage> + Send + Unpin {
        stream::poll_fn(|context| {
            if self.read_ahead.is_some() {
                return Poll::Ready(None);
            }
            self.stream.poll_next_unpin(context).map(|request| match message_of(request) {
                Ok(Some(Message::ToolResult(result))) => Some(CallerMessage::ToolResult(result)),
                Ok(Some(Message::Cancel(_))) => Some(CallerMessage::Cancel),
                // A broken stream also cancels the step.
                other => self.read_ahead.insert(other).is_err().then_some(CallerMessage::Cancel),
            })
        })
    }
}

fn message_of(request: Option<Result<SessionRequest, Status>>) -> Received {
    let Some(request) = request.transpose()? else { return Ok(None) };
    request.message.map(Some).ok_or_else(|| Status::invalid_argument("a message is empty"))
}

/// The caller sends `open`, and then for each step any number of `file` pieces and a `step`. Between
/// steps it may send `checkpoint`, `restore` and the calls on files.
async fn handle_session(
    supervisor: Arc<Supervisor>,
    caller: Caller,
    mut requests: RequestStream,
    events: mpsc::Sender<Event>,
) -> Result<Option<Event>, Status> {
    let out_of_order = |problem| Status::from(RunError::from(BadInput::OutOfOrder(problem)));
    let first = timeout(CALLER_TIMEOUT, requests.next()).await.map_err(|_| RunError::CallerGone)??;
    let Some(Message::Open(open)) = first else { return Err(out_of_order("the first message must be `open`")) };
    let mut session = supervisor.open_session(&caller, open).await?;
    events.send(Event::Opened(session.opened())).await.map_err(|_| RunError::CallerGone)?;
    session.prepare().await;
    while session.has_state() {
        match session.idle(requests.next()).await?? {
            Some(Message::File(piece)) => session.add_input(&piece).await?,
            Some(Message::Step(step)) => session.step(step, &events, &mut requests.for_current_step()).await?,
            Some(Message::Checkpoint(_)) => session.checkpoint(&events).await?,
            Some(Message::Restore(restore)) => session.restore(restore.mark, &events).await?,
            Some(Message::ReadFile(path)) => session.answer_file_call(FileCall::Read(path), &events).await?,
            Some(Message::ListFiles(path)) => session.answer_file_call(FileCall::List(path), &events).await?,
            Some(Message::DeleteFile(path)) => session.answer_file_call(FileCall::Delete(path), &events).await?,
            Some(Message::WriteFiles(_)) => session.answer_file_call(FileCall::Write, &events).await?,
            // These were sent for a step that has ended in the meantime.
            Some(Message::ToolResult(_) | Message::Cancel(_)) => {}
            Some(Message::Open(_)) => return Err(out_of_order("`open` came twice")),
            None => break,
        }
    }
    Ok(None)
}
