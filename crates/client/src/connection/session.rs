//! A session: a jail that keeps its state between steps. The client tracks its files, to store it as one run.

use std::{collections::BTreeMap, pin::pin};

use anvil_policy::Layer;
use anvil_protocol::{
    self as v1, Outcome, Rollback, RunRequest, session_request::Message, session_response::Event,
    sessions_client::SessionsClient,
};
use tokio::sync::mpsc;
use tokio_stream::{StreamExt, wrappers::UnboundedReceiverStream};
use tonic::Streaming;

use super::{Client, liveness::Liveness, session_files::SessionFiles};
use crate::{
    ClientError, Inputs, RunReport,
    store::{Destination, Recorder, Store},
};

/// Begins each step in the stored code of a session that had several.
const STEP_HEADER: &str = "# Ended as ";

/// An open session. Dropping it ends the session.
pub struct Session {
    /// The modules that are both allowed and installed.
    pub imports: Vec<String>,
    request: RunRequest,
    sender: mpsc::UnboundedSender<Message>,
    responses: Streaming<v1::SessionResponse>,
    client: Client,
    files: SessionFiles,
    /// The steps that ran. One that the precheck blocked, or that was rolled back, is not among them.
    steps: Vec<ExecutedStep>,
    /// `files` and `steps` as they were at each mark.
    marks: BTreeMap<u32, (SessionFiles, Vec<ExecutedStep>)>,
}

#[derive(Clone)]
struct ExecutedStep {
    code: String,
    outcome: Outcome,
}

/// How one step ended.
pub struct StepReport {
    pub report: RunReport,
    /// The jail has ended, and the session cannot be used again.
    pub state_lost: bool,
}

impl Client {
    /// Opens a session with the profile, limits and other options of `request` that a session has too.
    pub async fn open_session(&self, request: RunRequest, rollback: Rollback) -> Result<Session, ClientError> {
        Store::check_space()?;
        let RunRequest { profile, limits, capabilities, skip, stdin, env, seed, .. } = request.clone();
        let (time_zone, rollback, for_model) = (v1::own_time_zone(), rollback.into(), Some(Default::default()));
        let open = v1::OpenSession {
            profile,
            limits,
            capabilities,
            skip,
            stdin,
            env,
            time_zone,
            seed,
            rollback,
            for_model,
            ..Default::default()
        };
        let (sender, messages) = mpsc::unbounded_channel();
        let _ = sender.send(Message::Open(open));
        let messages =
            UnboundedReceiverStream::new(messages).map(|message| v1::SessionRequest { message: Some(message) });
        let mut sessions = SessionsClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        let mut responses = self.call(sessions.session(messages)).await?;
        let Some(Event::Opened(opened)) = next_event(&self.liveness, &mut responses).await? else {
            return Err(ClientError::ConnectionLost);
        };
        Ok(Session {
            imports: opened.imports,
            request,
            sender,
            responses,
            client: self.clone(),
            files: SessionFiles::default(),
            steps: Vec::new(),
            marks: BTreeMap::new(),
        })
    }
}

/// Returns `None` for an event that this client does not know.
async fn next_event(
    liveness: &Liveness,
    responses: &mut Streaming<v1::SessionResponse>,
) -> Result<Option<Event>, ClientError> {
    let response = liveness.watch(async { Ok(responses.message().await?) }).await?;
    Ok(response.ok_or(ClientError::ConnectionLost)?.event)
}

impl Session {
    /// Sends those `inputs` that are new or have changed since they were last sent, and then runs `code`.
    ///
    /// After any error other than `StepRefused`, the session cannot be used again.
    pub async fn step(
        &mut self,
        code: &str,
        inputs: &Inputs,
        timeout_seconds: Option<f64>,
        cancelled: impl Future<Output = ()>,
    ) -> Result<StepReport, ClientError> {
        let snapshot = inputs.snapshot().map_err(|error| ClientError::StepRefused(error.to_string()))?;
        let new_inputs = snapshot.without_unchanged(&self.files.inputs);
        for piece in new_inputs.pieces() {
            self.send(Message::File(piece?));
        }
        self.send(Message::Step(v1::Step { code: code.to_owned(), timeout_seconds, ..Default::default() }));
        let mut cancelled = pin!(cancelled);
        let mut is_cancelled = false;
        let mut contents = Vec::<(String, Vec<u8>)>::new();
        loop {
            let event = tokio::select! {
                event = next_event(&self.client.liveness, &mut self.responses) => event?,
                () = &mut cancelled, if !is_cancelled => {
                    is_cancelled = true;
                    self.send(Message::Cancel(v1::Cancel {}));
                    continue;
                }
            };
            match event {
                Some(Event::File(piece)) if piece.path.is_empty() => {
                    let (_, content) = contents.last_mut().ok_or(ClientError::ConnectionLost)?;
                    content.extend_from_slice(&piece.content);
                }
                Some(Event::File(piece)) => contents.push((piece.path, piece.content.into())),
                Some(Event::Refused(refused)) => {
                    self.files.add_inputs(new_inputs, refused.files_taken as usize);
                    return Err(ClientError::StepRefused(refused.reason));
                }
                Some(Event::Result(v1::StepResult { result, state_lost, rolled_back, .. })) => {
                    let mut report = RunReport::new(result)?;
                    report.add_notices(inputs.notices());
                    self.files.add_inputs(new_inputs, usize::MAX);
                    self.files.add_changes(&report, contents.into_iter().collect());
                    if !rolled_back {
                        self.add_step(code, &report);
                    }
                    return Ok(StepReport { report, state_lost });
                }
                _ => {}
            }
        }
    }

    /// Marks the variables and files as they are now.
    pub async fn checkpoint(&mut self) -> Result<u32, ClientError> {
        let Event::Marked(mark) = self.ask(Message::Checkpoint(v1::Checkpoint {})).await? else {
            return Err(ClientError::ConnectionLost);
        };
        self.marks.insert(mark, (self.files.clone(), self.steps.clone()));
        Ok(mark)
    }

    pub async fn restore(&mut self, mark: u32) -> Result<StepReport, ClientError> {
        let Event::Result(restored) = self.ask(Message::Restore(v1::Restore { mark })).await? else {
            return Err(ClientError::ConnectionLost);
        };
        (self.files, self.steps) = self.marks.get(&mark).cloned().ok_or(ClientError::ConnectionLost)?;
        Ok(StepReport { report: RunReport::new(restored.result)?, state_lost: restored.state_lost })
    }

    /// Returns the answer to `message`. Files that come first are skipped, because `marks` has them.
    async fn ask(&mut self, message: Message) -> Result<Event, ClientError> {
        self.send(message);
        loop {
            match next_event(&self.client.liveness, &mut self.responses).await? {
                Some(Event::Refused(refused)) => return Err(ClientError::StepRefused(refused.reason)),
                Some(answer @ (Event::Marked(_) | Event::Result(_))) => return Ok(answer),
                _ => {}
            }
        }
    }

    /// A failure to send means that the daemon has ended the call. The next event gives the reason.
    fn send(&self, message: Message) {
        let _ = self.sender.send(message);
    }

    fn add_step(&mut self, code: &str, report: &RunReport) {
        let was_blocked = report.result.denials.iter().any(|denial| denial.layer == Layer::Precheck.to_string());
        if !was_blocked {
            self.steps.push(ExecutedStep { code: code.to_owned(), outcome: report.result.outcome() });
        }
    }

    /// How many files are unfinished. A successful step lowers this by rewriting one, even with the same bytes.
    pub fn unfinished_count(&self) -> usize {
        self.files.unfinished.len()
    }

    pub fn has_outputs(&self) -> bool {
        !self.files.outputs.is_empty()
    }

    /// All the code that ran. A step that failed is included, since it may have changed something first.
    pub fn code(&self) -> String {
        if let [only] = self.steps.as_slice() {
            return only.code.clone();
        }
        let steps =
            self.steps.iter().map(|ExecutedStep { code, outcome }| format!("{STEP_HEADER}{outcome}:\n{code}\n"));
        Vec::from_iter(steps).join("\n")
    }

    /// Whether a stored run's code is in the form that `code` gives to several steps.
    pub fn has_several_steps(stored_code: &str) -> bool {
        stored_code.starts_with(STEP_HEADER)
    }

    /// Stores the session so far as one run, under the id in `report`, which is that of its last step. Afterwards
    /// `report` has the files and diffs of all the steps together.
    pub async fn store(&self, report: &mut RunReport) -> Result<(), ClientError> {
        let SessionFiles { inputs, outputs, deleted, unfinished } = &self.files;
        let mut recorder = Recorder::begin(&report.result.run_id, &Destination::Store)?;
        for piece in inputs.pieces() {
            recorder.add_original(&piece?)?;
        }
        for artifact in outputs.values() {
            recorder.add_output(&v1::File { path: artifact.path.clone(), content: artifact.content.clone() })?;
        }
        report.result.artifacts = outputs.values().cloned().collect();
        report.result.deleted = deleted.iter().cloned().collect();
        report.unfinished.clone_from(unfinished);
        let request = RunRequest { code: self.code(), ..self.request.clone() };
        let resave = async |workbook, directory: &str| self.client.resave(&request.profile, workbook, directory).await;
        recorder.finish(&request, inputs, report)?.compare(report, resave).await
    }
}
