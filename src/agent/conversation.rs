//! Has a model write the code for a request. The caller alone sets the policy: of a reply, only its code is used.

mod chat;
mod endpoint;
mod prompt;

use std::{path::PathBuf, time::Duration};

use anvil_client::{Client, ClientError, Inputs, Session, digest, shortened};
use anvil_protocol::{
    Outcome,
    mirrors::{RunResult, RunSpec},
};
use anvil_sheets::render::counted;

use self::chat::{Chat, Message, Reply};

pub use endpoint::{Choice, Endpoint};

pub const DEFAULT_STEPS: u32 = 6;
pub const DEFAULT_REPLY_SECONDS: u32 = 300;
/// In a row. They are no steps, so they need a bound of their own.
const MAX_REPLIES_WITHOUT_CODE: u32 = 3;

pub struct Task {
    pub request: String,
    pub inputs: Inputs,
    /// The session's policy.
    pub spec: RunSpec,
    pub steps: u32,
    pub reply_timeout: Duration,
}

pub enum Progress<'a> {
    /// What is about to go to the model.
    Sending(Vec<String>),
    Note(String),
    Step {
        number: u32,
        code: &'a str,
    },
    Ran(&'a RunResult),
}

pub struct Answer {
    /// The last step's, with every step's files and their diffs. It is in the store.
    pub result: RunResult,
    pub code: String,
}

#[derive(Debug, thiserror::Error)]
pub enum AskError {
    #[error(
        "no model is configured: set ANVIL_MODEL, with OPENAI_API_KEY or OPENAI_BASE_URL, or give name, url and \
         key under [model] in {}", .0.display()
    )]
    NoModel(PathBuf),
    #[error("the model's URL must start with http:// or https://, as in http://localhost:11434/v1")]
    BadUrl,
    #[error("the request is empty")]
    EmptyRequest,
    #[error("cannot ask {endpoint}: {cause}")]
    Model { endpoint: String, cause: String },
    #[error("the model gave no code {MAX_REPLIES_WITHOUT_CODE} times in a row; {0}")]
    NoCode(String),
    #[error("the model wrote no file in {}, so there is no answer", counted((*.0).into(), "step"))]
    OutOfSteps(u32),
    #[error(transparent)]
    Client(#[from] ClientError),
}

/// Dropping this ends the session.
pub async fn ask(
    client: &Client,
    endpoint: &Endpoint,
    task: &Task,
    tell: impl Fn(Progress),
) -> Result<Answer, AskError> {
    if task.request.trim().is_empty() {
        return Err(AskError::EmptyRequest);
    }
    let (chat, inputs) = (Chat::new(endpoint, task.reply_timeout)?, task.inputs.snapshot()?);
    let previews = inputs.previews(prompt::PREVIEWED_FILES, prompt::EXTENT).await?;
    let mut session = client.open_session(task.spec.clone()).await?;
    let mut messages = vec![
        Message { role: "system", content: prompt::instructions(&session.imports, task.steps) },
        Message { role: "user", content: prompt::task(&task.request, &inputs, &previews) },
    ];
    tell(Progress::Sending(prompt::disclosure(&inputs, &previews)));
    let (mut last, mut ending) = (None, AskError::OutOfSteps(task.steps));
    for number in 1..=task.steps {
        let code = match next_code(&chat, &mut messages, &tell).await {
            Ok(code) => code,
            Err(error) => {
                ending = error;
                break;
            }
        };
        tell(Progress::Step { number, code: &code });
        let step = session.step(&code, &inputs, None, std::future::pending()).await?;
        tell(Progress::Ran(&step.result));
        let advice = match step.result.outcome {
            Outcome::Cancelled => return Err(ClientError::Cancelled.into()),
            Outcome::Ok if !step.result.artifacts.is_empty() => return conclude(&session, step.result).await,
            _ if step.state_lost => prompt::STATE_LOST,
            Outcome::Ok => prompt::NO_FILE,
            _ => prompt::REPAIR,
        };
        messages.push(Message { role: "user", content: format!("{}\n\n{advice}", digest(&step.result)) });
        if step.state_lost && number < task.steps {
            session = client.open_session(task.spec.clone()).await?;
        }
        last = Some(step.result);
    }
    let Some(mut result) = last.filter(|_| session.has_outputs()) else { return Err(ending) };
    let why =
        if matches!(ending, AskError::OutOfSteps(_)) { "the steps ran out".to_owned() } else { ending.to_string() };
    result.notices.push(format!("these files come from code that then failed, and may be unfinished: {why}"));
    conclude(&session, result).await
}

async fn next_code(chat: &Chat<'_>, messages: &mut Vec<Message>, tell: &impl Fn(Progress)) -> Result<String, AskError> {
    let mut why = String::new();
    for _ in 0..MAX_REPLIES_WITHOUT_CODE {
        let (content, reminder);
        (content, reminder, why) = match chat.complete(messages, tell).await? {
            Reply::CutOff => ("(cut off)".to_owned(), prompt::CUT_OFF, "its reply was cut off".to_owned()),
            Reply::Whole(content) => {
                if let Some(code) = prompt::code_in(&content) {
                    messages.push(Message { role: "assistant", content });
                    return Ok(code);
                }
                let why = format!("it said: {}", shortened(content.trim(), 400));
                // Some servers refuse an empty message.
                (format!("{content}\n(no code)"), prompt::NO_CODE, why)
            }
        };
        tell(Progress::Note(format!("the model gave no code; {why}")));
        messages.extend([Message { role: "assistant", content }, Message { role: "user", content: reminder.into() }]);
    }
    Err(AskError::NoCode(why))
}

async fn conclude(session: &Session, mut result: RunResult) -> Result<Answer, AskError> {
    session.keep(&mut result).await?;
    Ok(Answer { result, code: session.code() })
}
