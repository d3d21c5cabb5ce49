//! The `anvil.v1.Sandbox` service.

use std::{future::pending, sync::Arc};

use anvil_policy::{BadInput, Caller, RelativePath};
use anvil_protocol as v1;
use anvil_protocol::{run_stream_request::Message, run_stream_response, sandbox_server::Sandbox};
use futures_util::{StreamExt, stream::BoxStream};
use tokio::{sync::mpsc, time::timeout};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

use super::{connection::caller_of, events, reply};
use crate::{
    reload::Reloader,
    run::Run,
    supervisor::{CALLER_PATIENCE, Event, RunError, Supervisor},
};

pub struct Service {
    pub supervisor: Arc<Supervisor>,
    pub reloader: Arc<Reloader>,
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

    async fn diff(&self, request: Request<v1::DiffRequest>) -> Result<Response<v1::Diff>, Status> {
        let (caller, v1::DiffRequest { old, new, options }) = (caller_of(&request)?, request.into_inner());
        let (old, new) = old.zip(new).ok_or_else(|| Status::invalid_argument("a diff needs both `old` and `new`"))?;
        let files = [&old, &new].map(|file| (file.path.as_str(), &file.content[..]));
        let mut diff = v1::Diff::from(self.supervisor.diff(&caller, files, &options.unwrap_or_default()).await?);
        reply::fit_diffs(std::slice::from_mut(&mut diff));
        if diff.error.is_empty() { Ok(Response::new(diff)) } else { Err(Status::invalid_argument(diff.error)) }
    }

    async fn ping(&self, _: Request<v1::PingRequest>) -> Result<Response<v1::PingResponse>, Status> {
        Ok(Response::new(v1::PingResponse {}))
    }

    async fn status(&self, request: Request<v1::StatusRequest>) -> Result<Response<v1::StatusResponse>, Status> {
        Ok(Response::new(self.supervisor.status(&caller_of(&request)?).into()))
    }

    async fn list(&self, request: Request<v1::ListRequest>) -> Result<Response<v1::ListResponse>, Status> {
        let runs = self.supervisor.list(&caller_of(&request)?).into_iter().map(Into::into).collect();
        Ok(Response::new(v1::ListResponse { runs }))
    }

    async fn cancel_run(
        &self,
        request: Request<v1::CancelRunRequest>,
    ) -> Result<Response<v1::CancelRunResponse>, Status> {
        let (caller, run_id) = (caller_of(&request)?, &request.get_ref().run_id);
        if !self.supervisor.cancel(&caller, run_id) {
            return Err(Status::not_found(format!(
                "you can see no live run '{run_id:.100}'; `anvil ps` lists those you can"
            )));
        }
        tracing::info!(uid = caller.uid, cancelled = %run_id, "cancelled a run");
        Ok(Response::new(v1::CancelRunResponse {}))
    }

    async fn reload(&self, request: Request<v1::ReloadRequest>) -> Result<Response<v1::ReloadResponse>, Status> {
        let reloaded = self.reloader.reload(Some(operator(&request, "reload")?));
        let fixed =
            reloaded.map_err(|error| Status::failed_precondition(format!("the old configuration stays: {error}")))?;
        Ok(Response::new(v1::ReloadResponse { needs_restart: fixed.into_iter().map(Into::into).collect() }))
    }

    async fn stop(&self, request: Request<v1::StopRequest>) -> Result<Response<v1::StopResponse>, Status> {
        let uid = operator(&request, "stop")?;
        tracing::info!(uid, "asked to stop");
        self.stop.cancel();
        Ok(Response::new(v1::StopResponse {}))
    }
}

/// The caller's uid, if it may do this to the daemon.
fn operator<T>(request: &Request<T>, verb: &str) -> Result<u32, Status> {
    let caller = caller_of(request)?;
    if !caller.is_operator() {
        tracing::warn!(uid = caller.uid, "refused to {verb}");
        return Err(Status::permission_denied(format!("only the daemon's own user and root may {verb} it")));
    }
    Ok(caller.uid)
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
    let mut result = v1::RunResult::from(run.execute(events, cancelled).await?);
    reply::fit_diffs(&mut result.diffs);
    Ok(Some(run_stream_response::Event::Result(result)))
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
            RunError::TooWeak { .. } => tonic::Code::FailedPrecondition,
            RunError::Ended(_) => tonic::Code::Aborted,
            RunError::Stopping => tonic::Code::Unavailable,
            RunError::CallerGone | RunError::Expired(_) => tonic::Code::DeadlineExceeded,
            RunError::Jail(_) => tonic::Code::Internal,
        };
        Self::new(code, error.to_string())
    }
}
