//! The `anvil.v1.Sandbox` service.

use std::{future::pending, sync::Arc};

use futures_util::{StreamExt, stream::BoxStream};
use nix::unistd::Uid;
use tokio::{sync::mpsc, time::timeout};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

use super::{connection::caller_of, events, reply};
use crate::{
    api::v1::{self, run_stream_request::Message, run_stream_response, sandbox_server::Sandbox},
    policy::{BadInput, Caller, RelativePath},
    supervisor::{CALLER_PATIENCE, Event, Run, RunError, Supervisor},
};

pub struct Service {
    pub supervisor: Arc<Supervisor>,
    pub stop: CancellationToken,
}

#[tonic::async_trait]
impl Sandbox for Service {
    async fn run(&self, request: Request<v1::RunRequest>) -> Result<Response<v1::RunResult>, Status> {
        let mut run = admit(&self.supervisor, &caller_of(&request)?, request.into_inner()).await?;
        run.keep_output_within(reply::MAX_OUTPUT_BYTES);
        let (events, received) = mpsc::channel(events::IN_FLIGHT);
        let (result, files) = tokio::join!(run.execute(events, pending()), reply::gather(received));
        Ok(Response::new(reply::fit(result?, files)))
    }

    type RunStreamStream = BoxStream<'static, Result<v1::RunStreamResponse, Status>>;

    async fn run_stream(
        &self,
        request: Request<Streaming<v1::RunStreamRequest>>,
    ) -> Result<Response<Self::RunStreamStream>, Status> {
        let (supervisor, caller) = (self.supervisor.clone(), caller_of(&request)?);
        let events =
            events::respond(|events| converse(supervisor, caller, request.into_inner(), events), events::of_run);
        Ok(Response::new(events.map(|event| event.map(|event| v1::RunStreamResponse { event: Some(event) })).boxed()))
    }

    async fn check(&self, request: Request<v1::RunRequest>) -> Result<Response<v1::CheckResult>, Status> {
        let (caller, request) = (caller_of(&request)?, request.into_inner());
        let inputs = request.files.iter().map(|file| RelativePath::new(&file.path)).collect::<Result<Vec<_>, _>>();
        let result = self.supervisor.check(&caller, request.into(), &inputs.map_err(RunError::from)?).await?;
        Ok(Response::new(result.into()))
    }

    async fn status(&self, request: Request<v1::StatusRequest>) -> Result<Response<v1::StatusResponse>, Status> {
        Ok(Response::new(self.supervisor.status(&caller_of(&request)?).into()))
    }

    async fn stop(&self, request: Request<v1::StopRequest>) -> Result<Response<v1::StopResponse>, Status> {
        if ![0, Uid::effective().as_raw()].contains(&caller_of(&request)?.uid) {
            return Err(Status::permission_denied("only the daemon's own user and root may stop it"));
        }
        self.stop.cancel();
        Ok(Response::new(v1::StopResponse {}))
    }
}

async fn admit(supervisor: &Supervisor, caller: &Caller, mut request: v1::RunRequest) -> Result<Run, RunError> {
    let files = std::mem::take(&mut request.files);
    let mut run = supervisor.admit(caller, request.into()).await?;
    for file in files {
        run.add_input(Some(&file.path), &file.content).await?;
    }
    Ok(run)
}

async fn converse(
    supervisor: Arc<Supervisor>,
    caller: Caller,
    mut messages: Streaming<v1::RunStreamRequest>,
    events: mpsc::Sender<Event>,
) -> Result<Option<run_stream_response::Event>, Status> {
    let out_of_order = |problem| Status::from(RunError::from(BadInput::OutOfOrder(problem)));
    let Some(Message::Run(request)) = next(&mut messages).await? else {
        return Err(out_of_order("the first message must be `run`"));
    };
    let mut run = admit(&supervisor, &caller, request).await?;
    events.send(Event::Admitted { run_id: run.id().to_owned() }).await.map_err(|_| RunError::CallerGone)?;
    loop {
        match next(&mut messages).await? {
            Some(Message::File(piece)) => {
                run.add_input(Some(piece.path.as_str()).filter(|path| !path.is_empty()), &piece.content).await?;
            }
            Some(Message::Start(_)) | None => break,
            Some(Message::Cancel(_)) => return Err(Status::cancelled("cancelled before the code was started")),
            Some(Message::Run(_)) => return Err(out_of_order("`run` came twice")),
        }
    }
    let cancelled = async {
        loop {
            match messages.message().await {
                Ok(Some(v1::RunStreamRequest { message: Some(Message::Cancel(_)) })) | Err(_) => return,
                Ok(Some(_)) => {}
                Ok(None) => pending().await,
            }
        }
    };
    Ok(Some(run_stream_response::Event::Result(run.execute(events, cancelled).await?.into())))
}

async fn next(messages: &mut Streaming<v1::RunStreamRequest>) -> Result<Option<Message>, Status> {
    let request = timeout(CALLER_PATIENCE, messages.message()).await.map_err(|_| RunError::CallerGone)??;
    request.map(|request| request.message.ok_or_else(|| Status::invalid_argument("a message is empty"))).transpose()
}

impl From<RunError> for Status {
    fn from(error: RunError) -> Self {
        let code = match error {
            RunError::BadInput(_) => tonic::Code::InvalidArgument,
            RunError::NotListed { .. } => tonic::Code::PermissionDenied,
            RunError::QueueFull { .. } | RunError::TooManySessions(_) => tonic::Code::ResourceExhausted,
            RunError::Stopping => tonic::Code::Unavailable,
            RunError::CallerGone | RunError::Expired(_) => tonic::Code::DeadlineExceeded,
            RunError::Jail(_) => tonic::Code::Internal,
        };
        Self::new(code, error.to_string())
    }
}
