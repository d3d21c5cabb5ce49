//! The loop for one request: ask for code, run it, and send back the result, until the model says that it is done.

use anvil_client::{ClientError, Ending};
use anvil_protocol::{Outcome, elide_middle};

use super::{
    AskError, AskEvent,
    chat::{Chat, ChatReply},
    ending::{self, Decision},
    prompt,
    reply::{Marker, Reply},
    steps::Steps,
    transcript::Transcript,
};

/// The limit on consecutive replies that run no code. They do not count as steps, so they need a limit of their own.
const MAX_REPLIES_WITHOUT_CODE: u32 = 3;

pub struct TurnLoop<'a, F> {
    pub request: &'a str,
    pub transcript: Transcript,
    pub steps: Steps<'a>,
    pub on_event: F,
    /// Since its last step, the model has been told that a reply looks like a mistake. It is told so only once.
    pub was_challenged: bool,
    /// What the model said, if it tried to end the turn since its last step.
    pub last_words: String,
}

enum Response {
    End(Ending),
    /// What the model is told, a paragraph each.
    Feedback(Vec<String>),
}

impl<F: Fn(AskEvent)> TurnLoop<'_, F> {
    pub async fn run(&mut self, chat: &Chat<'_>) -> Result<Ending, AskError> {
        let mut replies_without_code = 0;
        while replies_without_code < MAX_REPLIES_WITHOUT_CODE {
            let steps_before = self.steps.count();
            match chat.complete(&self.transcript.messages(), &self.on_event).await? {
                ChatReply::Complete(text) if text.trim().is_empty() => {
                    self.note("the model's reply was empty");
                    self.transcript.retry(prompt::EMPTY);
                }
                ChatReply::Complete(text) => {
                    let mut reply = Reply::parse(&text);
                    reply.words = self.transcript.without_echo(&reply.words);
                    let mut feedback = match self.respond(&reply).await? {
                        Response::End(ending) => return Ok(ending),
                        Response::Feedback(feedback) => feedback,
                    };
                    feedback.extend(self.steps.are_used_up().then(|| prompt::NO_STEPS_LEFT.to_owned()));
                    let feedback = Vec::from_iter(feedback.iter().map(|part| part.trim_end())).join("\n");
                    self.transcript.add(&reply.for_transcript(), feedback);
                }
                ChatReply::CutOff => {
                    self.note("the model's reply was cut off, so it was not run");
                    self.transcript.retry(prompt::CUT_OFF);
                }
                ChatReply::TooLong { context_tokens } if self.transcript.shrink(context_tokens) => {
                    self.note("that was too long for the model's context; sending less");
                    continue;
                }
                ChatReply::TooLong { .. } => return Err(AskError::RequestTooLong),
            }
            replies_without_code = if self.steps.count() > steps_before { 0 } else { replies_without_code + 1 };
        }
        Err(AskError::NoCode(MAX_REPLIES_WITHOUT_CODE))
    }

    async fn respond(&mut self, reply: &Reply) -> Result<Response, AskError> {
        let is_undo = reply.marker == Some(Marker::Undo);
        // Models often repeat their code when they sum up. Running it again would make its change twice.
        let mut code = reply.code.as_deref().filter(|code| is_undo || !self.steps.is_last_edit(code));
        let is_done = reply.marker == Some(Marker::Done) && self.steps.progress().has_result();
        if code.is_some_and(|code| !is_undo && (is_done || self.steps.is_earlier_edit(code))) {
            if !self.was_challenged {
                self.was_challenged = true;
                self.note("the reply's code may only repeat an earlier step, so the model is asked whether to run it");
                return Ok(Response::Feedback(vec![prompt::MAY_REPEAT.to_owned()]));
            }
            code = code.filter(|_| !is_done);
        }
        if code.is_none() && !is_undo {
            return self.try_to_end(reply);
        } else if code.is_some() && self.steps.are_used_up() {
            return Err(AskError::OutOfSteps(self.steps.count()));
        }
        let mut feedback = Vec::new();
        if is_undo {
            self.note("the model takes back its steps for this request");
            self.steps.undo().await?;
            feedback.push(prompt::UNDONE.to_owned());
        }
        if reply.other_blocks > 0 {
            self.note("the reply has several blocks of code, and only the first is run");
            feedback.push(prompt::ONLY_FIRST_BLOCK.to_owned());
        }
        if let Some(code) = code {
            feedback.extend(self.step(&reply.words, code).await?);
        }
        Ok(Response::Feedback(feedback))
    }

    fn try_to_end(&mut self, reply: &Reply) -> Result<Response, AskError> {
        self.last_words.clone_from(&reply.words);
        let progress = self.steps.progress();
        match ending::decide(self.request, reply, progress, self.was_challenged) {
            Decision::End(ending) => Ok(Response::End(ending)),
            Decision::Fail(error) => Err(error),
            Decision::Challenge(_) if self.steps.are_used_up() && !progress.has_result() => {
                Err(AskError::OutOfSteps(self.steps.count()))
            }
            Decision::Challenge(challenge) => {
                self.was_challenged = true;
                let said = elide_middle(&reply.words, 400).replace('\n', " ");
                let said = if said.is_empty() { said } else { format!("; it said: {said}") };
                self.note(&format!("the model stopped before its work was in the files, and is asked again{said}"));
                Ok(Response::Feedback(vec![challenge.to_owned()]))
            }
        }
    }

    /// Runs `code`, and returns what the model is told of it.
    async fn step(&mut self, words: &str, code: &str) -> Result<Vec<String>, AskError> {
        (self.was_challenged, self.last_words) = (false, String::new());
        (self.on_event)(AskEvent::Step { number: self.steps.count() + 1, words, code });
        let (report, was_restarted) = self.steps.run(words, code).await?;
        (self.on_event)(AskEvent::Ran(report));
        let outcome = report.result.outcome();
        if outcome == Outcome::Cancelled {
            return Err(ClientError::Cancelled.into());
        }
        let mut feedback = Vec::from_iter(Some(report.for_model()).filter(|text| !text.is_empty()));
        feedback.extend(was_restarted.then(|| prompt::STATE_LOST.to_owned()));
        if self.steps.is_last_edit(code) {
            let summary = self.steps.review().await?;
            (self.on_event)(AskEvent::Reviewed(&summary));
            feedback.push(prompt::review(&summary));
        }
        let advice = match outcome {
            Outcome::Ok if self.steps.progress().has_result() => prompt::CHECK_REVIEW,
            Outcome::Ok => prompt::NO_CHANGE_YET,
            _ => match self.steps.failures_of(code) {
                1 => prompt::REPAIR,
                2 => prompt::SAME_FAILURE,
                _ => return Err(AskError::SameFailure),
            },
        };
        feedback.push(advice.to_owned());
        Ok(feedback)
    }

    fn note(&self, text: &str) {
        (self.on_event)(AskEvent::Note(text.to_owned()));
    }
}
