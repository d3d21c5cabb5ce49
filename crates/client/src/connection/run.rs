//! Single runs: checks, small runs that are not stored, and streamed runs that are.

use std::{
    cell::{Cell, RefCell},
    io::{self, Read},
    pin::pin,
    thread,
};

use anvil_guest::{BASELINE_INPUT, baseline_script};
use anvil_inspector::check_diff_options;
use anvil_policy::{MAX_STDIN_BYTES, RelativePath, check_stdin};
use anvil_protocol::{
    self as v1, CheckResult, Outcome, RunRequest, RunResult, Stream, run_stream_request::Message,
    run_stream_response::Event, split_into_pieces,
};
use bytes::Bytes;
use futures_util::FutureExt;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_stream::{StreamExt, wrappers::ReceiverStream};

use super::{Client, responses::Responses};
use crate::{
    ClientError, Inputs, RunReport,
    store::{Destination, Recorder, Store},
};

/// A run to make and to store.
pub struct Job {
    /// Its `diff` and `no_diff` apply to the client's own comparison. The daemon is always told not to compare.
    /// With `stdin_on_request`, the code gets this process's standard input.
    pub request: RunRequest,
    pub inputs: Inputs,
    pub destination: Destination,
}

impl Client {
    /// Runs only the precheck. Only the names of the inputs are sent.
    pub async fn check(&self, request: RunRequest, inputs: &Inputs) -> Result<CheckResult, ClientError> {
        let files = inputs.names().map(|name| v1::File { path: name.to_string(), ..v1::File::default() }).collect();
        let mut result = self.call(self.sandbox.clone().check(RunRequest { files, no_diff: true, ..request })).await?;
        result.notices.extend(inputs.notices());
        Ok(result)
    }

    /// Runs code with small text files, and neither compares nor stores the result. Each artifact holds its content.
    pub async fn run_unstored(&self, request: RunRequest, files: &[(&str, &str)]) -> Result<RunResult, ClientError> {
        let file = |(path, text): &(&str, &str)| v1::File::piece(*path, text.to_string());
        let request = RunRequest { files: files.iter().map(file).collect(), no_diff: true, ..request };
        self.call(self.sandbox.clone().run(request)).await
    }

    /// Loads and saves a workbook with openpyxl, in a jail. That gives the baseline of a merge.
    pub(super) async fn resave(&self, profile: &str, workbook: Vec<u8>, output_directory: &str) -> Option<Bytes> {
        let files = vec![v1::File::piece(BASELINE_INPUT, workbook)];
        let request = RunRequest {
            code: baseline_script(output_directory),
            profile: profile.to_owned(),
            files,
            no_diff: true,
            ..RunRequest::default()
        };
        let mut result =
            self.call(self.sandbox.clone().run(request)).await.ok().filter(|result| result.outcome() == Outcome::Ok)?;
        result.artifacts.pop().filter(|artifact| !artifact.content_omitted).map(|artifact| artifact.content)
    }

    /// Runs a job, stores it, and compares its outputs with its inputs.
    ///
    /// `on_output` gets the script's output as it is printed. If `cancelled` completes while the code is running, the
    /// run is ended and its result is still returned.
    pub async fn run(
        &self,
        job: &Job,
        on_output: impl AsyncFnMut(Stream, Bytes),
        cancelled: impl Future<Output = ()>,
    ) -> Result<RunReport, ClientError> {
        if let Some(options) = &job.request.diff {
            check_diff_options(options, job.inputs.names().map(RelativePath::as_str))?;
        }
        Store::check_space()?;
        let mut cancelled = pin!(cancelled.fuse());
        let (result, recorder) = self.liveness.watch(self.stream_run(job, on_output, &mut cancelled)).await?;
        let mut report = RunReport::new(result)?;
        report.add_notices(job.inputs.notices());
        let recorded = recorder.finish(&job.request, &job.inputs, &mut report)?;
        if !job.request.no_diff {
            let run_id = report.result.run_id.clone();
            // If `cancelled` has already ended the run, it now stays pending, so a cancelled run is still compared.
            tokio::select! {
                biased;
                compared = recorded.compare(&mut report, async |workbook, directory| self.resave(&job.request.profile, workbook, directory).await) => compared?,
                () = cancelled => return Err(ClientError::CancelledWhileComparing(run_id)),
            }
        }
        Ok(report)
    }

    /// Makes the `RunStream` call: uploads, receives and watches for cancellation, all at once.
    async fn stream_run(
        &self,
        job: &Job,
        on_output: impl AsyncFnMut(Stream, Bytes),
        cancelled: impl Future<Output = ()>,
    ) -> Result<(RunResult, Recorder), ClientError> {
        let (sender, messages) = mpsc::channel(4);
        let call = RunCall {
            job,
            sender,
            recorder: RefCell::new(None),
            recorder_created: Notify::new(),
            is_uploaded: Cell::new(false),
            stdin_wanted: Notify::new(),
        };
        // The last three branches end the call only if they fail.
        let result = tokio::select! {
            result = call.receive(self, messages, on_output) => result,
            Err(error) = call.upload() => Err(error),
            Err(error) = call.upload_stdin() => Err(error),
            Err(error) = call.cancel_when(cancelled) => Err(error),
        };
        // The daemon takes the end of the stream for `Start`. Cancel first, so that it never runs on partial inputs.
        let _ = call.sender.try_send(Message::Cancel(v1::Cancel {}));
        Ok((result?, call.recorder.into_inner().ok_or(ClientError::ConnectionLost)?))
    }
}

/// The state that the concurrent parts of one `RunStream` call share.
///
/// They ignore a failure to send. It means that the daemon has ended the call, and `receive` gets the reason.
struct RunCall<'a> {
    job: &'a Job,
    sender: mpsc::Sender<Message>,
    /// Set once the daemon has admitted the run and sent its id.
    recorder: RefCell<Option<Recorder>>,
    recorder_created: Notify,
    is_uploaded: Cell<bool>,
    stdin_wanted: Notify,
}

impl RunCall<'_> {
    /// Sends the request and the inputs. The recorder gets the very same bytes, as the run's originals.
    async fn upload(&self) -> Result<(), ClientError> {
        let Job { request, inputs, .. } = self.job;
        let time_zone = v1::own_time_zone();
        let (input_bytes, directories) = (inputs.size(), inputs.empty_directories.clone());
        let request = RunRequest { diff: None, no_diff: true, input_bytes, directories, time_zone, ..request.clone() };
        let _ = self.sender.send(Message::Run(request)).await;
        for piece in inputs.pieces() {
            let piece = piece?;
            if self.recorder.borrow().is_none() {
                self.recorder_created.notified().await;
            }
            if let Some(recorder) = self.recorder.borrow_mut().as_mut() {
                recorder.add_original(&piece)?;
            }
            if self.sender.send(Message::File(piece)).await.is_err() {
                break;
            }
        }
        let _ = self.sender.send(Message::Start(v1::Start {})).await;
        self.is_uploaded.set(true);
        Ok(())
    }

    /// Reads standard input only once the code wants it, so that other scripts leave it to the next command.
    async fn upload_stdin(&self) -> Result<(), ClientError> {
        self.stdin_wanted.notified().await;
        let (sender, read) = oneshot::channel();
        // The runtime would wait for a thread of its own, and a pipe may never be closed.
        thread::spawn(move || {
            let mut bytes = Vec::new();
            let _ = sender.send(io::stdin().take(MAX_STDIN_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes));
        });
        let read = read.await.map_err(io::Error::other).flatten();
        let bytes = Bytes::from(read.map_err(|cause| ClientError::Input { path: "standard input".into(), cause })?);
        check_stdin(&bytes)?;
        for piece in split_into_pieces(bytes).chain([Bytes::new()]) {
            let _ = self.sender.send(Message::Stdin(piece)).await;
        }
        Ok(())
    }

    /// Asks the daemon to end the run once `cancelled` completes. Fails if the run has not started by then.
    async fn cancel_when(&self, cancelled: impl Future<Output = ()>) -> Result<(), ClientError> {
        cancelled.await;
        if self.recorder.borrow().is_none() || !self.is_uploaded.get() {
            return Err(ClientError::Cancelled);
        }
        let _ = self.sender.send(Message::Cancel(v1::Cancel {})).await;
        Ok(())
    }

    async fn receive(
        &self,
        client: &Client,
        messages: mpsc::Receiver<Message>,
        mut on_output: impl AsyncFnMut(Stream, Bytes),
    ) -> Result<RunResult, ClientError> {
        let messages = ReceiverStream::new(messages).map(|message| v1::RunStreamRequest { message: Some(message) });
        let mut responses = Responses::new(client.sandbox.clone().run_stream(messages).await?.into_inner());
        let mut next_event = async || responses.next().await.map(|response| response.event);
        let Some(Event::RunId(run_id)) = next_event().await? else { return Err(ClientError::ConnectionLost) };
        self.recorder.replace(Some(Recorder::begin(&run_id, &self.job.destination)?));
        self.recorder_created.notify_one();
        loop {
            match next_event().await? {
                Some(Event::Stdout(bytes)) => on_output(Stream::Stdout, bytes).await,
                Some(Event::Stderr(bytes)) => on_output(Stream::Stderr, bytes).await,
                Some(Event::File(piece)) => {
                    if let Some(recorder) = self.recorder.borrow_mut().as_mut() {
                        recorder.add_output(&piece)?;
                    }
                }
                Some(Event::StdinWanted(_)) => self.stdin_wanted.notify_one(),
                Some(Event::Result(result)) => return Ok(result),
                // A newer daemon may send events that this client does not know.
                Some(Event::RunId(_) | Event::Merged(_) | Event::Piece(_)) | None => {}
            }
        }
    }
}
