//! A jail that keeps its state, and all that its steps have made of the files so far.

use std::collections::{BTreeMap, BTreeSet};

use anvil_policy::{Layer, RelativePath};
use anvil_protocol as v1;
use anvil_protocol::{
    DiffOptions, Outcome,
    mirrors::{Artifact, Change, RunResult, RunSpec, StepResult},
    session_request::Message,
    session_response::Event,
    sessions_client::SessionsClient,
};
use bytes::Bytes;
use tokio::sync::mpsc;
use tokio_stream::{StreamExt, wrappers::UnboundedReceiverStream};
use tonic::Streaming;

use crate::{Client, ClientError, Destination, Inputs, Job, Store, liveness::Liveness, recorder::Recorder};

pub struct Session {
    /// The modules that are both allowed and installed.
    pub imports: Vec<String>,
    spec: RunSpec,
    sender: mpsc::UnboundedSender<Message>,
    events: Streaming<v1::SessionResponse>,
    liveness: Liveness,
    /// As they were when they were sent.
    inputs: Inputs,
    outputs: BTreeMap<RelativePath, (Artifact, Bytes)>,
    /// The inputs that are gone.
    deleted: BTreeSet<String>,
    /// The outputs and deletions whose last step did not end well.
    unfinished: BTreeSet<String>,
    /// The steps that ran.
    steps: Vec<(Outcome, String)>,
}

impl Client {
    /// Of `spec`, the code is not used.
    pub async fn open_session(&self, spec: RunSpec) -> Result<Session, ClientError> {
        Store::check_room()?;
        let v1::RunRequest { profile, limits, capabilities, skip, .. } = spec.clone().into();
        let (sender, messages) = mpsc::unbounded_channel();
        let _ =
            sender.send(Message::Open(v1::OpenSession { profile, limits, capabilities, skip, ..Default::default() }));
        let messages =
            UnboundedReceiverStream::new(messages).map(|message| v1::SessionRequest { message: Some(message) });
        let mut sessions = SessionsClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        let mut events = self.call(sessions.session(messages)).await?;
        let first = self.liveness.watch(async { Ok(events.message().await?) }).await?;
        let Some(Event::Opened(v1::SessionOpened { imports, .. })) = first.and_then(|it| it.event) else {
            return Err(ClientError::Lost);
        };
        let (liveness, (inputs, outputs, deleted, unfinished, steps)) = (self.liveness.clone(), Default::default());
        Ok(Session { imports, spec, sender, events, liveness, inputs, outputs, deleted, unfinished, steps })
    }
}

impl Session {
    /// Runs code, after sending those `inputs` that are new to the session or have changed since they were sent.
    ///
    /// After any error but `StepRefused` the session is of no more use.
    pub async fn step(
        &mut self,
        code: &str,
        inputs: &Inputs,
        timeout_seconds: Option<f64>,
        cancelled: impl Future<Output = ()>,
    ) -> Result<StepResult, ClientError> {
        let fresh =
            inputs.snapshot().map_err(|error| ClientError::StepRefused(error.to_string()))?.unlike(&self.inputs);
        // When a send fails the daemon has ended the call, and the next event says why.
        for piece in fresh.pieces() {
            let _ = self.sender.send(Message::File(piece?));
        }
        let _ =
            self.sender.send(Message::Step(v1::Step { code: code.to_owned(), timeout_seconds, ..Default::default() }));
        let (mut cancelled, mut is_cancelled) = (std::pin::pin!(cancelled), false);
        let mut files = Vec::<(String, Vec<u8>)>::new();
        loop {
            let response = tokio::select! {
                response = self.liveness.watch(async { Ok(self.events.message().await?) }) => response?.ok_or(ClientError::Lost)?,
                () = &mut cancelled, if !is_cancelled => {
                    is_cancelled = true;
                    let _ = self.sender.send(Message::Cancel(v1::Cancel {}));
                    continue;
                }
            };
            match response.event {
                Some(Event::File(piece)) if piece.path.is_empty() => {
                    files.last_mut().ok_or(ClientError::Lost)?.1.extend_from_slice(&piece.content);
                }
                Some(Event::File(piece)) => files.push((piece.path, piece.content.into())),
                Some(Event::Refused(refused)) => {
                    self.take_in(fresh, refused.files_taken as usize);
                    return Err(ClientError::StepRefused(refused.reason));
                }
                Some(Event::Result(v1::StepResult { result, value_json, state_lost })) => {
                    let mut result = RunResult::try_from(result)?;
                    result.notices.extend(inputs.notices());
                    self.take_in(fresh, usize::MAX);
                    result.artifacts.iter_mut().for_each(|it| it.unfinished = result.outcome != Outcome::Ok);
                    self.note(code, &result, files.into_iter().collect());
                    return Ok(StepResult { result, value_json, state_lost });
                }
                _ => {}
            }
        }
    }

    /// The first `count` have replaced whatever the steps had made of them.
    fn take_in(&mut self, fresh: Inputs, count: usize) {
        for name in fresh.names().take(count) {
            self.outputs.remove(name);
            self.deleted.remove(name.as_str());
            self.unfinished.remove(name.as_str());
        }
        self.inputs.extend(fresh, count);
    }

    fn note(&mut self, code: &str, result: &RunResult, mut files: BTreeMap<String, Vec<u8>>) {
        for name in result.deleted.iter().flat_map(|name| RelativePath::new(name)) {
            self.outputs.remove(&name);
            self.deleted.extend(self.inputs.has(&name).then(|| name.to_string()));
        }
        let changed = result.artifacts.iter().map(|artifact| artifact.path.to_string()).chain(result.deleted.clone());
        if result.outcome == Outcome::Ok {
            // A file that is written again with the same bytes is no artifact.
            for name in changed.chain(result.blast_radius.files_written.clone()) {
                self.unfinished.remove(&name);
            }
        } else {
            self.unfinished.extend(changed);
        }
        for artifact in &result.artifacts {
            self.deleted.remove(artifact.path.as_str());
            let change = if self.inputs.has(&artifact.path) { Change::Modified } else { Change::Created };
            let content = files.remove(artifact.path.as_str()).unwrap_or_default().into();
            self.outputs.insert(artifact.path.clone(), (Artifact { change, ..artifact.clone() }, content));
        }
        if !result.denials.iter().any(|denial| denial.layer == Layer::Precheck.to_string()) {
            self.steps.push((result.outcome, code.to_owned()));
        }
    }

    /// It falls when a step finishes a file, even one whose bytes stay the same.
    pub fn unfinished_count(&self) -> usize {
        self.unfinished.len()
    }

    pub fn has_outputs(&self) -> bool {
        !self.outputs.is_empty()
    }

    /// All the code that ran, a failed step's too, since it may have changed something first.
    pub fn code(&self) -> String {
        match self.steps.as_slice() {
            [(_, code)] => code.clone(),
            steps => Vec::from_iter(steps.iter().map(|(outcome, code)| format!("# Ended as {outcome}:\n{code}\n")))
                .join("\n"),
        }
    }

    /// Keeps the session so far as one run, under its last step's id. `result` then lists and compares all its outputs.
    pub async fn keep(&self, result: &mut RunResult) -> Result<(), ClientError> {
        let mut recorder = Recorder::begin(&result.run_id, &Destination::Store)?;
        self.inputs.pieces().try_for_each(|piece| recorder.add_original(&piece?))?;
        for (name, (_, content)) in &self.outputs {
            recorder.add_output(&v1::File { path: name.to_string(), content: content.clone() })?;
        }
        result.artifacts = self.outputs.values().map(|(artifact, _)| artifact.clone()).collect();
        let spec = RunSpec { code: self.code(), diff: Some(DiffOptions::default()), ..self.spec.clone() };
        result.deleted = self.deleted.iter().cloned().collect();
        let job = Job { spec, inputs: self.inputs.clone(), destination: Destination::Store };
        recorder.finish(&job, result, self.unfinished.clone())?.compare(result).await
    }
}
