//! One run over the streaming call, or one check.

use std::cell::Cell;

use tokio::sync::mpsc;
use tokio_stream::{StreamExt, wrappers::ReceiverStream};

use super::{Client, ClientError, Destination, Inputs, outputs::Saver};
use crate::{
    api::v1::{self, run_stream_request::Message, run_stream_response::Event},
    policy::{CheckResult, RunResult, RunSpec, Stream},
};

pub struct Job {
    pub spec: RunSpec,
    pub inputs: Inputs,
    pub destination: Destination,
}

impl Client {
    pub async fn check(&self, spec: RunSpec, inputs: &Inputs) -> Result<CheckResult, ClientError> {
        let files = inputs.names().map(|name| v1::File { path: name.to_string(), ..v1::File::default() }).collect();
        Ok(self.sandbox.clone().check(v1::RunRequest { files, ..spec.into() }).await?.into_inner().into())
    }

    /// Passes output to `show` as it comes. Once `cancelled` completes, the run is ended and its result still returned.
    pub async fn run(
        &self,
        job: &Job,
        mut show: impl FnMut(Stream, &[u8]),
        cancelled: impl Future<Output = ()>,
    ) -> Result<RunResult, ClientError> {
        let (sender, messages) = mpsc::channel(4);
        let messages = ReceiverStream::new(messages).map(|message| v1::RunStreamRequest { message: Some(message) });
        let (is_admitted, is_uploaded) = (Cell::new(false), Cell::new(false));
        // When a send fails the daemon has ended the call, and `receive` learns why.
        let upload = async {
            let _ = sender.send(Message::Run(job.spec.clone().into())).await;
            for piece in job.inputs.pieces() {
                if sender.send(Message::File(piece?)).await.is_err() {
                    break;
                }
            }
            let _ = sender.send(Message::Start(v1::Start {})).await;
            is_uploaded.set(true);
            std::future::pending().await
        };
        let cancel = async {
            cancelled.await;
            if !(is_admitted.get() && is_uploaded.get()) {
                return Err(ClientError::Cancelled);
            }
            let _ = sender.send(Message::Cancel(v1::Cancel {})).await;
            std::future::pending().await
        };
        let receive = async {
            let mut events = self.sandbox.clone().run_stream(messages).await?.into_inner();
            let mut next = async || events.message().await?.map(|response| response.event).ok_or(ClientError::Lost);
            let Some(Event::RunId(run_id)) = next().await? else { return Err(ClientError::Lost) };
            is_admitted.set(true);
            let mut saver = Saver::new(&job.destination, &run_id)?;
            loop {
                match next().await? {
                    Some(Event::Stdout(bytes)) => show(Stream::Stdout, &bytes),
                    Some(Event::Stderr(bytes)) => show(Stream::Stderr, &bytes),
                    Some(Event::File(piece)) => saver.write(&piece.path, &piece.content)?,
                    Some(Event::Result(result)) => {
                        let mut result = RunResult::try_from(result)?;
                        saver.finish(&mut result);
                        let skipped = job.inputs.skipped.iter().map(|path| path.display());
                        result
                            .notices
                            .extend(skipped.map(|path| format!("{path} is no regular file, and was not sent")));
                        return Ok(result);
                    }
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
