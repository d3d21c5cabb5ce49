//! A session: a jail that keeps its state between steps. The client tracks its files, to store it as one run.

use std::{collections::BTreeMap, pin::pin};

use anvil_protocol::{
    self as v1, Rollback, RunRequest, session_request::Message, session_response::Event,
    sessions_client::SessionsClient,
};
use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio_stream::{StreamExt, wrappers::UnboundedReceiverStream};

use super::{
    Client, SessionState,
    liveness::Liveness,
    responses::Responses,
    session_state::{STEP_MARKER, command_as_code},
};
use crate::{
    ClientError, Inputs, RunReport,
    store::{Draft, Store},
};

/// An open session. Dropping it ends the session.
pub struct Session {
    /// The modules that are both allowed and installed.
    pub imports: Vec<String>,
    request: RunRequest,
    sender: mpsc::UnboundedSender<Message>,
    responses: Responses<v1::SessionResponse>,
    client: Client,
    state: SessionState,
    /// `state` as it was at each mark.
    marks: BTreeMap<u32, SessionState>,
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
        let mut sessions = SessionsClient::new(self.channel.clone());
        let mut responses = Responses::new(self.call(sessions.session(messages)).await?);
        let Some(Event::Opened(opened)) = next_event(&self.liveness, &mut responses).await? else {
            return Err(ClientError::ConnectionLost);
        };
        Ok(Session {
            imports: opened.imports,
            request,
            sender,
            responses,
            client: self.clone(),
            state: SessionState::default(),
            marks: BTreeMap::new(),
        })
    }

    /// Opens a session that has the files of `state`, and no variables. Also returns the result of sending them.
    pub async fn reopen_session(
        &self,
        request: RunRequest,
        rollback: Rollback,
        state: &SessionState,
    ) -> Result<(Session, RunReport), ClientError> {
        let mut session = self.open_session(request, rollback).await?;
        session.state = state.clone();
        let sent = session.empty_step(&state.current_files()?).await?;
        Ok((session, sent))
    }

    /// Stores `state` as one run. See `Session::store`.
    pub(super) async fn store(
        &self,
        request: &RunRequest,
        state: &SessionState,
        report: &mut RunReport,
    ) -> Result<(), ClientError> {
        let recorder = state.record(report)?;
        let request = RunRequest { code: state.code(), ..request.clone() };
        let resave = async |workbook, directory: &str| self.resave(&request.profile, workbook, directory).await;
        recorder.finish(&request, state.inputs(), report)?.compare(report, resave).await
    }

    /// Writes `state` into the store under the id in `report`, and compares its outputs with its inputs.
    pub async fn draft(
        &self,
        request: &RunRequest,
        state: &SessionState,
        report: &RunReport,
    ) -> Result<Draft, ClientError> {
        let (run_id, output_directory) = (report.result.run_id.clone(), report.result.output_directory.clone());
        let mut files = RunReport::new(v1::RunResult { run_id, output_directory, ..Default::default() })?;
        let resave = async |workbook, directory: &str| self.resave(&request.profile, workbook, directory).await;
        state.record(&mut files)?.into_draft(request, state.inputs(), files, resave).await
    }
}

/// Returns `None` for an event that this client does not know.
async fn next_event(
    liveness: &Liveness,
    responses: &mut Responses<v1::SessionResponse>,
) -> Result<Option<Event>, ClientError> {
    Ok(liveness.watch(responses.next()).await?.event)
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
        self.run_step(
            v1::Step { code: code.to_owned(), timeout_seconds, ..Default::default() },
            code,
            inputs,
            cancelled,
        )
        .await
    }

    /// Like `step`, for a command.
    pub async fn exec(
        &mut self,
        command: v1::Command,
        inputs: &Inputs,
        timeout_seconds: Option<f64>,
        cancelled: impl Future<Output = ()>,
    ) -> Result<StepReport, ClientError> {
        let as_code = command_as_code(&command.argv);
        let step = v1::Step { command: Some(command), timeout_seconds, ..Default::default() };
        self.run_step(step, &as_code, inputs, cancelled).await
    }

    /// `code` stands for the step in the stored run.
    async fn run_step(
        &mut self,
        step: v1::Step,
        code: &str,
        inputs: &Inputs,
        cancelled: impl Future<Output = ()>,
    ) -> Result<StepReport, ClientError> {
        let snapshot = inputs.snapshot().map_err(|error| ClientError::StepRefused(error.to_string()))?;
        let new_inputs = snapshot.without_unchanged(&self.state.files.inputs);
        for piece in new_inputs.pieces() {
            self.send(Message::File(piece?));
        }
        self.send(Message::Step(v1::Step { directories: inputs.empty_directories.clone(), ..step }));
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
                    self.state.files.add_inputs(new_inputs, refused.files_taken as usize);
                    return Err(ClientError::StepRefused(refused.reason));
                }
                Some(Event::Result(v1::StepResult { result, state_lost, rolled_back, .. })) => {
                    let mut report = RunReport::new(result)?;
                    report.add_notices(inputs.notices());
                    self.state.files.add_inputs(new_inputs, usize::MAX);
                    self.state.files.add_changes(&report, contents.into_iter().collect());
                    if !rolled_back {
                        self.state.add_step(code, &report);
                    }
                    return Ok(StepReport { report, state_lost });
                }
                _ => {}
            }
        }
    }

    /// Sends `files` and runs nothing. It leaves `state` as it is.
    pub async fn empty_step(&mut self, files: &Inputs) -> Result<RunReport, ClientError> {
        let state = std::mem::take(&mut self.state);
        let step = self.step("pass", files, None, std::future::pending()).await;
        self.state = state;
        Ok(step?.report)
    }

    /// Marks the variables and files as they are now.
    pub async fn checkpoint(&mut self) -> Result<u32, ClientError> {
        let Event::Marked(mark) = self.ask(Message::Checkpoint(v1::Checkpoint {})).await? else {
            return Err(ClientError::ConnectionLost);
        };
        self.marks.insert(mark, self.state.clone());
        Ok(mark)
    }

    pub async fn restore(&mut self, mark: u32) -> Result<StepReport, ClientError> {
        let Event::Result(restored) = self.ask(Message::Restore(v1::Restore { mark })).await? else {
            return Err(ClientError::ConnectionLost);
        };
        self.state = self.marks.get(&mark).cloned().ok_or(ClientError::ConnectionLost)?;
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

    /// Whether the session can take another step. The daemon ends one that has been idle for too long.
    pub fn is_open(&mut self) -> bool {
        self.responses.next().now_or_never().is_none()
    }

    pub fn state(&self) -> &SessionState {
        &self.state
    }

    pub fn state_mut(&mut self) -> &mut SessionState {
        &mut self.state
    }

    /// How many files are unfinished. A successful step lowers this by rewriting one, even with the same bytes.
    pub fn unfinished_count(&self) -> usize {
        self.state.files.unfinished.len()
    }

    /// Whether a stored run's code is that of several steps.
    pub fn has_several_steps(stored_code: &str) -> bool {
        stored_code.starts_with(STEP_MARKER)
    }

    /// Stores the session so far as one run, under the id in `report`, which is that of its last step. Afterwards
    /// `report` has the files and diffs of all the steps together.
    pub async fn store(&self, report: &mut RunReport) -> Result<(), ClientError> {
        self.client.store(&self.request, &self.state, report).await
    }
}
