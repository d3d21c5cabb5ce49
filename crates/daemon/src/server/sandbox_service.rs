//! The `anvil.v1.Sandbox` service.

use std::{future::ready, sync::Arc};

use anvil_policy::{BadInput, Caller, RelativePath};
use anvil_protocol::{self as v1, run_stream_request::Message, run_stream_response::Event, sandbox_server::Sandbox};
use futures_util::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tokio::{sync::mpsc, time::timeout};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

use super::{
    connection::caller_of,
    merge_call, reply_size,
    response_stream::{MAX_EVENTS_IN_FLIGHT, spawn_handler, split_large},
};
use crate::{
    error::{CALLER_TIMEOUT, RunError},
    execution::RunMessage,
    reload::Reloader,
    run::Run,
    supervisor::Supervisor,
};

pub struct SandboxService {
    pub supervisor: Arc<Supervisor>,
    pub reloader: Arc<Reloader>,
    pub stop: CancellationToken,
}

#[tonic::async_trait]
impl Sandbox for SandboxService {
    async fn run(&self, request: Request<v1::RunRequest>) -> Result<Response<v1::RunResult>, Status> {
        let mut run = start_run(&self.supervisor, &caller_of(&request)?, request.into_inner()).await?;
        run.limit_output(reply_size::MAX_OUTPUT_BYTES);
        let (events, received) = mpsc::channel(MAX_EVENTS_IN_FLIGHT);
        let (result, files) = tokio::join!(run.execute(events, stream::empty()), reply_size::gather_files(received));
        Ok(Response::new(reply_size::fit_result(result?, files)))
    }

    type RunStreamStream = BoxStream<'static, Result<v1::RunStreamResponse, Status>>;

    async fn run_stream(
        &self,
        request: Request<Streaming<v1::RunStreamRequest>>,
    ) -> Result<Response<Self::RunStreamStream>, Status> {
        let (supervisor, caller) = (self.supervisor.clone(), caller_of(&request)?);
        let events = spawn_handler(|events| handle_run_stream(supervisor, caller, request.into_inner(), events));
        let responses = events.map_ok(|event| v1::RunStreamResponse { event: Some(event) });
        Ok(Response::new(split_large(responses, reply_size::shorten_run_response).boxed()))
    }

    async fn check(&self, request: Request<v1::RunRequest>) -> Result<Response<v1::CheckResult>, Status> {
        Ok(Response::new(self.supervisor.check(&caller_of(&request)?, request.get_ref()).await?))
    }

    async fn diff(&self, request: Request<v1::DiffRequest>) -> Result<Response<v1::Diff>, Status> {
        let caller = caller_of(&request)?;
        let v1::DiffRequest { old, new, options } = request.into_inner();
        let (old, new) = old.zip(new).ok_or_else(|| Status::invalid_argument("a diff needs both `old` and `new`"))?;
        let mut diff = self.supervisor.diff(&caller, [&old, &new], options.unwrap_or_default()).await?;
        reply_size::fit_diffs(std::slice::from_mut(&mut diff));
        if diff.error.is_empty() { Ok(Response::new(diff)) } else { Err(Status::invalid_argument(diff.error)) }
    }

    type MergeStream = BoxStream<'static, Result<v1::MergeResponse, Status>>;

    async fn merge(
        &self,
        request: Request<Streaming<v1::MergeRequest>>,
    ) -> Result<Response<Self::MergeStream>, Status> {
        let (supervisor, caller) = (self.supervisor.clone(), caller_of(&request)?);
        let events = spawn_handler(|events| merge_call::handle(supervisor, caller, request.into_inner(), events));
        Ok(Response::new(events.map_ok(|event| v1::MergeResponse { event: Some(event) }).boxed()))
    }

    async fn ping(&self, _: Request<v1::PingRequest>) -> Result<Response<v1::PingResponse>, Status> {
        Ok(Response::new(v1::PingResponse {}))
    }

    async fn status(&self, request: Request<v1::StatusRequest>) -> Result<Response<v1::StatusResponse>, Status> {
        Ok(Response::new(self.supervisor.status(&caller_of(&request)?, request.get_ref().brief)))
    }

    async fn list(&self, request: Request<v1::ListRequest>) -> Result<Response<v1::ListResponse>, Status> {
        Ok(Response::new(v1::ListResponse { runs: self.supervisor.list(&caller_of(&request)?) }))
    }

    async fn cancel_run(
        &self,
        request: Request<v1::CancelRunRequest>,
    ) -> Result<Response<v1::CancelRunResponse>, Status> {
        let (caller, run_id) = (caller_of(&request)?, &request.get_ref().run_id);
        if !self.supervisor.cancel(&caller, run_id) {
            let message = format!("you can see no live run '{run_id:.100}'; `anvil ps` lists those you can");
            return Err(Status::not_found(message));
        }
        tracing::info!(uid = caller.uid, cancelled = %run_id, "cancelled a run");
        Ok(Response::new(v1::CancelRunResponse {}))
    }

    async fn reload(&self, request: Request<v1::ReloadRequest>) -> Result<Response<v1::ReloadResponse>, Status> {
        let reloaded = self.reloader.reload(Some(require_operator(&request, "reload")?)).await;
        let keys =
            reloaded.map_err(|error| Status::failed_precondition(format!("the old configuration stays: {error}")))?;
        Ok(Response::new(v1::ReloadResponse { needs_restart: keys.into_iter().map(Into::into).collect() }))
    }

    async fn stop(&self, request: Request<v1::StopRequest>) -> Result<Response<v1::StopResponse>, Status> {
        let uid = require_operator(&request, "stop")?;
        tracing::info!(uid, "asked to stop");
        self.stop.cancel();
        Ok(Response::new(v1::StopResponse {}))
    }
}

/// Returns the caller's uid, if it is root or the daemon's own user.
fn require_operator<T>(request: &Request<T>, verb: &str) -> Result<u32, Status> {
    let caller = caller_of(request)?;
    if !caller.is_operator() {
        tracing::warn!(uid = caller.uid, "refused to {verb}");
        return Err(Status::permission_denied(format!("only the daemon's own user and root may {verb} it")));
    }
    Ok(caller.uid)
}

/// Also adds the files that came within the request.
async fn start_run(supervisor: &Supervisor, caller: &Caller, mut request: v1::RunRequest) -> Result<Run, RunError> {
    let files = std::mem::take(&mut request.files);
    let mut run = supervisor.start_run(caller, request).await?;
    for file in files {
        // Outside a stream, an empty path continues nothing.
        RelativePath::new(&file.path)?;
        run.add_input(&file).await?;
    }
    Ok(run)
}

/// The caller sends `run`, any number of `file` pieces, and `start`. After that it may send `cancel` and `stdin`.
async fn handle_run_stream(
    supervisor: Arc<Supervisor>,
    caller: Caller,
    mut messages: Streaming<v1::RunStreamRequest>,
    events: mpsc::Sender<Event>,
) -> Result<Option<Event>, Status> {
    let out_of_order = |problem| Status::from(RunError::from(BadInput::OutOfOrder(problem)));
    let Some(Message::Run(request)) = next_message(&mut messages).await? else {
        return Err(out_of_order("the first message must be `run`"));
    };
    let mut run = start_run(&supervisor, &caller, request).await?;
    events.send(Event::RunId(run.id().to_owned())).await.map_err(|_| RunError::CallerGone)?;
    loop {
        match next_message(&mut messages).await? {
            Some(Message::File(piece)) => run.add_input(&piece).await?,
            Some(Message::Start(_)) | None => break,
            Some(Message::Cancel(_)) => return Err(Status::cancelled("cancelled before the code was started")),
            Some(Message::Stdin(_)) => return Err(out_of_order("`stdin` came before `stdin_wanted`")),
            Some(Message::Run(_)) => return Err(out_of_order("`run` came twice")),
        }
    }
    let mut result = run.execute(events, while_running(messages)).await?;
    reply_size::fit_diffs(&mut result.diffs);
    Ok(Some(Event::Result(result)))
}

async fn next_message(messages: &mut Streaming<v1::RunStreamRequest>) -> Result<Option<Message>, Status> {
    let request = timeout(CALLER_TIMEOUT, messages.message()).await.map_err(|_| RunError::CallerGone)??;
    request.map(|request| request.message.ok_or_else(|| Status::invalid_argument("a message is empty"))).transpose()
}

/// A broken stream cancels the run too. A caller that only closes its side still wants the result.
fn while_running(messages: Streaming<v1::RunStreamRequest>) -> impl Stream<Item = RunMessage> {
    messages.filter_map(|request| {
        ready(match request.map(|request| request.message) {
            Ok(Some(Message::Cancel(_))) | Err(_) => Some(RunMessage::Cancel),
            Ok(Some(Message::Stdin(piece))) => Some(RunMessage::Stdin(piece)),
            Ok(_) => None,
        })
    })
}
