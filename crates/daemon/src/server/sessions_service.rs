//! The `anvil.v1.Sessions` service.

use std::{sync::Arc, task::Poll};

use anvil_policy::{BadInput, Caller};
use anvil_protocol as v1;
use anvil_protocol::{session_request::Message, session_response, sessions_server};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::{sync::mpsc, time::timeout};
use tonic::{Request, Response, Status, Streaming};

use super::{connection::caller_of, events};
use crate::{
    execution::event_loop::Word,
    supervisor::{CALLER_PATIENCE, Event, RunError, Supervisor},
};

pub struct Sessions {
    pub supervisor: Arc<Supervisor>,
}

#[tonic::async_trait]
impl sessions_server::Sessions for Sessions {
    type SessionStream = BoxStream<'static, Result<v1::SessionResponse, Status>>;

    async fn session(
        &self,
        request: Request<Streaming<v1::SessionRequest>>,
    ) -> Result<Response<Self::SessionStream>, Status> {
        let (supervisor, caller) = (self.supervisor.clone(), caller_of(&request)?);
        let inbox = Inbox { messages: request.into_inner(), early: None };
        let responses = events::respond(|events| converse(supervisor, caller, inbox, events), events::of_session);
        Ok(Response::new(responses.map(|event| event.map(|event| v1::SessionResponse { event: Some(event) })).boxed()))
    }
}

struct Inbox {
    messages: Streaming<v1::SessionRequest>,
    /// What came for the next step, or the end of the stream, while a step was running.
    early: Option<Result<Option<Message>, Status>>,
}

impl Inbox {
    async fn next(&mut self) -> Result<Option<Message>, Status> {
        match self.early.take() {
            Some(early) => early,
            None => unwrap(self.messages.next().await),
        }
    }

    /// What the caller says to the step in progress. Once it has moved on, it has no more to say to this one.
    fn words(&mut self) -> impl futures_util::Stream<Item = Word> + Send + Unpin {
        stream::poll_fn(|context| {
            if self.early.is_some() {
                return Poll::Ready(None);
            }
            self.messages.poll_next_unpin(context).map(|request| match unwrap(request) {
                Ok(Some(Message::ToolResult(result))) => Some(Word::ToolResult(result.into())),
                Ok(Some(Message::Cancel(_))) => Some(Word::Cancel),
                other => self.early.insert(other).is_err().then_some(Word::Cancel),
            })
        })
    }
}

fn unwrap(request: Option<Result<v1::SessionRequest, Status>>) -> Result<Option<Message>, Status> {
    let message =
        |request: v1::SessionRequest| request.message.ok_or_else(|| Status::invalid_argument("a message is empty"));
    request.transpose()?.map(message).transpose()
}

async fn converse(
    supervisor: Arc<Supervisor>,
    caller: Caller,
    mut inbox: Inbox,
    events: mpsc::Sender<Event>,
) -> Result<Option<session_response::Event>, Status> {
    let out_of_order = |problem| Status::from(RunError::from(BadInput::OutOfOrder(problem)));
    let Some(Message::Open(open)) =
        timeout(CALLER_PATIENCE, inbox.next()).await.map_err(|_| RunError::CallerGone)??
    else {
        return Err(out_of_order("the first message must be `open`"));
    };
    let mut session = supervisor.open_session(&caller, open.live_output, open.into()).await?;
    let opened = Event::Opened { capabilities: session.capabilities(), imports: session.imports() };
    events.send(opened).await.map_err(|_| RunError::CallerGone)?;
    loop {
        match session.idle(inbox.next()).await?? {
            Some(Message::File(piece)) => {
                session.add_input(Some(piece.path.as_str()).filter(|path| !path.is_empty()), &piece.content).await?;
            }
            Some(Message::Step(step)) => {
                if !session.step(step.into(), &events, &mut inbox.words()).await? {
                    return Ok(None);
                }
            }
            // They crossed with the end of their step.
            Some(Message::ToolResult(_) | Message::Cancel(_)) => {}
            Some(Message::Open(_)) => return Err(out_of_order("`open` came twice")),
            None => return Ok(None),
        }
    }
}
