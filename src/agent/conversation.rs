//! A series of requests about the same files. Each builds on the last result, and ends in a stored run of its own.

use std::{collections::BTreeSet, time::Duration};

use anvil_client::{Client, ClientError, Ending, Inputs, RunReport, Session, SessionState, Store, StoredRun, Turn};
use anvil_protocol::{Outcome, RunRequest};

use super::{
    AskError, AskEvent, Endpoint,
    chat::Chat,
    file_previews::FilePreviews,
    prompt::SessionFacts,
    review::{self, Changes},
    steps::{Steps, TurnStart},
    transcript::Transcript,
    turn::TurnLoop,
};

pub const DEFAULT_STEPS: u32 = 6;
pub const DEFAULT_REPLY_SECONDS: u32 = 300;

#[derive(Clone)]
pub struct AskSettings {
    /// The session's profile, limits and capabilities.
    pub policy: RunRequest,
    /// How many times the model's code may run for one request.
    pub steps: u32,
    pub reply_timeout: Duration,
    /// The size of the model's context, if the user gave it.
    pub context_tokens: Option<u32>,
}

/// A turn, as it was stored.
pub struct TurnResult {
    /// The last step's result, with the turn's own outcome and totals, and the files and diffs of all turns together.
    pub report: RunReport,
    pub turn: Turn,
    /// Set if the turn ended as `Ending::Failed`.
    pub failure: Option<AskError>,
}

pub struct Conversation {
    /// The files and the good steps, as the last turn left them.
    state: SessionState,
    turns: Vec<Turn>,
    run_id: Option<String>,
    /// That run's profile, which decided where its code wrote.
    profile: Option<String>,
    /// The last turn's session and its policy. It is kept for its variables alone.
    session: Option<(Session, RunRequest)>,
}

impl Conversation {
    pub fn new(inputs: &Inputs) -> Result<Self, AskError> {
        Ok(Self { state: SessionState::new(inputs)?, turns: Vec::new(), run_id: None, profile: None, session: None })
    }

    /// Goes on from a stored run. If that is a script which failed, only its inputs are used.
    pub fn resume(run: &StoredRun) -> Result<Self, AskError> {
        let turns = run.turns()?;
        if turns.is_empty() && run.record.result.outcome != Outcome::Ok {
            return Self::new(&Inputs::of_run(run)?);
        }
        let mut state = SessionState::after(run)?;
        review::answer_file(run).inspect(|name| state.forget_output(name));
        let (run_id, profile) = (Some(run.record.run_id.clone()), Some(run.record.profile.clone()));
        Ok(Self { state, turns, run_id, profile, session: None })
    }

    /// Takes back the turn with this index among the run's turns, and those after it. Their runs stay in the store.
    pub fn before(run: &StoredRun, turn_index: usize) -> Result<Self, AskError> {
        match &run.turns()?.get(turn_index).ok_or(AskError::NoSuchTurn(turn_index.saturating_add(1)))?.follows {
            Some(earlier) => Self::resume(&Store::open()?.find(earlier)?),
            None => Self::new(&Inputs::of_run(run)?),
        }
    }

    pub fn add_inputs(&mut self, inputs: &Inputs) -> Result<(), AskError> {
        if inputs.names().next().is_some() {
            self.state.add_inputs(inputs)?;
            self.session = None;
        }
        Ok(())
    }

    /// The run that the next turn builds on.
    pub fn run_id(&self) -> Option<&str> {
        self.run_id.as_deref()
    }

    pub fn turns(&self) -> &[Turn] {
        &self.turns
    }

    /// Carries out one request. After an error, or if the future is dropped, the conversation is as it was.
    pub async fn ask(
        &mut self,
        client: &Client,
        endpoint: &Endpoint,
        settings: &AskSettings,
        request: &str,
        on_event: impl Fn(AskEvent),
    ) -> Result<TurnResult, AskError> {
        if request.trim().is_empty() {
            return Err(AskError::EmptyRequest);
        } else if let Some(profile) = self.profile.as_ref().filter(|profile| **profile != settings.policy.profile) {
            return Err(AskError::OtherProfile(profile.clone()));
        }
        let chat = Chat::new(endpoint, settings.reply_timeout)?;
        Store::check_space()?;
        let session = self.session.take().filter(|(_, policy)| *policy == settings.policy);
        let (changes, unfinished) = self.changes().await?;
        let start = TurnStart { client, settings, state: &self.state, changes, unfinished };
        let steps = Steps::begin(start, session.map(|(session, _)| session)).await?;
        let (imports, output_directory) = (&steps.session.imports, &steps.opening.result.output_directory);
        let facts = SessionFacts { imports, output_directory, steps: settings.steps };
        let files = FilePreviews::read(&self.state.current_files()?).await?;
        let context_tokens = settings.context_tokens.unwrap_or(endpoint.assumed_context_tokens());
        let transcript = Transcript::new(&facts, &self.turns, files, request, context_tokens);
        on_event(AskEvent::Sending(transcript.disclosure()));
        let mut turn_loop =
            TurnLoop { request, transcript, steps, on_event, was_challenged: false, last_words: String::new() };
        let (ending, failure) = match turn_loop.run(&chat).await {
            Ok(ending) => (ending, None),
            Err(error @ AskError::Client(ClientError::Cancelled)) => return Err(error),
            // The model never began, so there is nothing to keep.
            Err(error @ (AskError::Model { .. } | AskError::RequestTooLong)) if turn_loop.steps.count() == 0 => {
                return Err(error);
            }
            Err(error) => (Ending::Failed, Some(error)),
        };
        let mut turn = Turn {
            request: request.to_owned(),
            run_id: String::new(),
            follows: self.run_id.clone(),
            ending,
            reply: turn_loop.last_words,
            answer: String::new(),
            problem: failure.as_ref().map(ToString::to_string).unwrap_or_default(),
            steps: Vec::new(),
        };
        let (report, session) = turn_loop.steps.store(&self.turns, &mut turn).await?;
        self.state = session.state().clone();
        self.turns.push(turn.clone());
        self.run_id = Some(turn.run_id.clone());
        self.profile = Some(settings.policy.profile.clone());
        self.session = Some((session, settings.policy.clone()));
        Ok(TurnResult { report, turn, failure })
    }

    /// What the turns so far have changed, and which of those files are unfinished.
    async fn changes(&self) -> Result<(Changes, BTreeSet<String>), ClientError> {
        let Some(run_id) = &self.run_id else { return Ok(Default::default()) };
        // A run that changed nothing may have been evicted since.
        let Ok(run) = Store::open()?.find(run_id) else { return Ok(Default::default()) };
        Ok((Changes::of(&run, &run.comparison().await?.diffs), run.record.unfinished.clone()))
    }
}
