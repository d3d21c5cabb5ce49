//! One run over the streaming call, or one check.

use std::{
    cell::{Cell, RefCell},
    pin::pin,
};

use anvil_policy::RelativePath;
use anvil_protocol as v1;
use anvil_protocol::{
    Outcome, Stream,
    mirrors::{CheckResult, RunResult, RunSpec},
    run_stream_request::Message,
    run_stream_response::Event,
};
use bytes::Bytes;
use futures_util::FutureExt;
use tokio::sync::{Notify, mpsc};
use tokio_stream::{StreamExt, wrappers::ReceiverStream};

use crate::{Client, ClientError, Destination, Inputs, Store, recorder::Recorder};

pub struct Job {
    pub spec: RunSpec,
    pub inputs: Inputs,
    pub destination: Destination,
}

impl Client {
    pub async fn check(&self, spec: RunSpec, inputs: &Inputs) -> Result<CheckResult, ClientError> {
        let files = inputs.names().map(|name| v1::File { path: name.to_string(), ..v1::File::default() }).collect();
        let mut result: CheckResult =
            self.call(self.sandbox.clone().check(v1::RunRequest { files, ..spec.into() })).await?.into();
        result.notices.extend(inputs.notices());
        Ok(result)
    }

    /// Runs code with small text files, and neither compares nor stores the result. Each artifact holds its content.
    pub async fn run_unstored(
        &self,
        request: v1::RunRequest,
        files: &[(&str, &str)],
    ) -> Result<v1::RunResult, ClientError> {
        let file =
            |(path, text): &(&str, &str)| v1::File { path: (*path).to_owned(), content: text.to_string().into() };
        let request = v1::RunRequest { files: files.iter().map(file).collect(), no_diff: true, ..request };
        self.call(self.sandbox.clone().run(request)).await
    }

    /// Runs a job and keeps it in the store.
    ///
    /// Passes output to `show` as it comes. Once `cancelled` completes, the run is ended and its result still returned.
    pub async fn run(
        &self,
        job: &Job,
        show: impl AsyncFnMut(Stream, Bytes),
        cancelled: impl Future<Output = ()>,
    ) -> Result<RunResult, ClientError> {
        job.spec.diff.iter().try_for_each(|options| {
            anvil_inspector::check_diff_options(options, job.inputs.names().map(RelativePath::as_str))
        })?;
        Store::check_room()?;
        let (recorder, mut cancelled) = (RefCell::new(None), pin!(cancelled.fuse()));
        let mut result = self.liveness.watch(self.converse(job, &recorder, show, &mut cancelled)).await?;
        result.notices.extend(job.inputs.notices());
        let changed = result.artifacts.iter().map(|artifact| artifact.path.to_string()).chain(result.deleted.clone());
        let unfinished = changed.filter(|_| result.outcome != Outcome::Ok).collect();
        let recorded = recorder.into_inner().ok_or(ClientError::Lost)?.finish(job, &mut result, unfinished)?;
        if job.spec.diff.is_some() {
            let run_id = result.run_id.clone();
            // If it has completed before, it has ended the run, and stays pending now.
            tokio::select! {
                biased;
                compared = recorded.compare(&mut result) => compared?,
                () = cancelled => return Err(ClientError::CancelledOnceKept(run_id)),
            }
        }
        Ok(result)
    }

    /// `recorder` is set once the run has its id.
    async fn converse(
        &self,
        job: &Job,
        recorder: &RefCell<Option<Recorder>>,
        mut show: impl AsyncFnMut(Stream, Bytes),
        cancelled: impl Future<Output = ()>,
    ) -> Result<RunResult, ClientError> {
        let (sender, messages) = mpsc::channel(4);
        let messages = ReceiverStream::new(messages).map(|message| v1::RunStreamRequest { message: Some(message) });
        let (admitted, is_uploaded) = (Notify::new(), Cell::new(false));
        // When a send fails the daemon has ended the call, and `receive` learns why.
        let upload = async {
            let spec = RunSpec { diff: None, input_bytes: job.inputs.size(), ..job.spec.clone() };
            let _ = sender.send(Message::Run(spec.into())).await;
            for piece in job.inputs.pieces() {
                let piece = piece?;
                if recorder.borrow().is_none() {
                    admitted.notified().await;
                }
                recorder.borrow_mut().iter_mut().try_for_each(|recorder| recorder.add_original(&piece))?;
                if sender.send(Message::File(piece)).await.is_err() {
                    break;
                }
            }
            let _ = sender.send(Message::Start(v1::Start {})).await;
            is_uploaded.set(true);
            std::future::pending().await
        };
        let cancel = async {
            cancelled.await;
            if !(recorder.borrow().is_some() && is_uploaded.get()) {
                return Err(ClientError::Cancelled);
            }
            let _ = sender.send(Message::Cancel(v1::Cancel {})).await;
            std::future::pending().await
        };
        let receive = async {
            let mut events = self.sandbox.clone().run_stream(messages).await?.into_inner();
            let mut next = async || events.message().await?.map(|response| response.event).ok_or(ClientError::Lost);
            let Some(Event::RunId(run_id)) = next().await? else { return Err(ClientError::Lost) };
            recorder.replace(Some(Recorder::begin(&run_id, &job.destination)?));
            admitted.notify_one();
            loop {
                match next().await? {
                    Some(Event::Stdout(bytes)) => show(Stream::Stdout, bytes).await,
                    Some(Event::Stderr(bytes)) => show(Stream::Stderr, bytes).await,
                    Some(Event::File(piece)) => {
                        recorder.borrow_mut().iter_mut().try_for_each(|recorder| recorder.add_output(&piece))?;
                    }
                    Some(Event::Result(result)) => return Ok(RunResult::try_from(result)?),
                    // A newer daemon may send events that this client does not know.
                    Some(Event::RunId(_)) | None => {}
                }
            }
        };
        let ended = tokio::select! {
            ended = receive => ended,
            failed = upload => failed,
            failed = cancel => failed,
        };
        // The end of the stream would start a run whose inputs are incomplete.
        let _ = sender.try_send(Message::Cancel(v1::Cancel {}));
        ended
    }
}
