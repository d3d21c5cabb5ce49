//! Asks the model for code, runs it in a session and sends back the result, until a step succeeds and writes a file.

use std::time::Duration;

use anvil_client::{Client, ClientError, Inputs, RunReport, Session};
use anvil_protocol::{Outcome, Rollback, RunRequest, elide_middle};

use super::{
    AskError, AskEvent, Endpoint,
    chat::{Chat, ChatMessage, ChatReply},
    prompt,
};

pub const DEFAULT_STEPS: u32 = 6;
pub const DEFAULT_REPLY_SECONDS: u32 = 300;
/// The limit on consecutive replies without code. They do not count as steps, so they need a limit of their own.
const MAX_REPLIES_WITHOUT_CODE: u32 = 3;

pub struct AskTask {
    /// What the user wants, in plain words.
    pub request: String,
    pub inputs: Inputs,
    /// The session's profile, limits and capabilities.
    pub policy: RunRequest,
    /// How many times the model's code may run.
    pub steps: u32,
    pub reply_timeout: Duration,
}

/// The session, as it was stored.
pub struct AskResult {
    /// The last step's result, with the files and diffs of all the steps together.
    pub report: RunReport,
    /// All the code that ran.
    pub code: String,
}

/// Carries out `task`. Dropping the future ends the session.
pub async fn ask(
    client: &Client,
    endpoint: &Endpoint,
    task: &AskTask,
    on_event: impl Fn(AskEvent),
) -> Result<AskResult, AskError> {
    if task.request.trim().is_empty() {
        return Err(AskError::EmptyRequest);
    }
    let chat = Chat::new(endpoint, task.reply_timeout)?;
    let inputs = task.inputs.snapshot()?;
    let previews = inputs.previews(prompt::MAX_PREVIEWED_FILES, prompt::PREVIEW_LIMITS).await?;
    let mut session = client.open_session(task.policy.clone(), Rollback::Killed).await?;
    let mut messages = vec![
        ChatMessage { role: "system", content: prompt::instructions(&session.imports, task.steps) },
        ChatMessage { role: "user", content: prompt::task(&task.request, &inputs, &previews) },
    ];
    on_event(AskEvent::Sending(prompt::disclosure(&inputs, &previews)));
    let mut last_report = None;
    let mut stop_reason = AskError::OutOfSteps(task.steps);
    for number in 1..=task.steps {
        let code = match next_code(&chat, &mut messages, &on_event).await {
            Ok(code) => code,
            Err(error) => {
                stop_reason = error;
                break;
            }
        };
        on_event(AskEvent::Step { number, code: &code });
        let step = session.step(&code, &inputs, None, std::future::pending()).await?;
        on_event(AskEvent::Ran(&step.report));
        let advice = match step.report.result.outcome() {
            Outcome::Cancelled => return Err(ClientError::Cancelled.into()),
            Outcome::Ok if !step.report.result.artifacts.is_empty() => return store(&session, step.report).await,
            _ if step.state_lost => prompt::STATE_LOST,
            Outcome::Ok => prompt::NO_FILE,
            _ => prompt::REPAIR,
        };
        messages.push(ChatMessage { role: "user", content: format!("{}\n{advice}", step.report.for_model()) });
        if step.state_lost && number < task.steps {
            session = client.open_session(task.policy.clone(), Rollback::Killed).await?;
        }
        last_report = Some(step.report);
    }
    match last_report {
        Some(report) if session.has_outputs() => store_unfinished(&session, report, &stop_reason).await,
        _ => Err(stop_reason),
    }
}

/// Asks the model until it replies with code, and adds the exchange to `messages`.
async fn next_code(
    chat: &Chat<'_>,
    messages: &mut Vec<ChatMessage>,
    on_event: &impl Fn(AskEvent),
) -> Result<String, AskError> {
    let mut last_problem = String::new();
    for _ in 0..MAX_REPLIES_WITHOUT_CODE {
        let (content, reminder) = match chat.complete(messages, on_event).await? {
            ChatReply::CutOff => {
                last_problem = "its reply was cut off".to_owned();
                ("(cut off)".to_owned(), prompt::CUT_OFF)
            }
            ChatReply::Complete(content) => {
                if let Some(code) = prompt::extract_code(&content) {
                    messages.push(ChatMessage { role: "assistant", content });
                    return Ok(code);
                }
                last_problem = format!("it said: {}", elide_middle(content.trim(), 400));
                // The reply may be empty, and some servers refuse a conversation with an empty message.
                (format!("{content}\n(no code)"), prompt::NO_CODE)
            }
        };
        on_event(AskEvent::Note(format!("the model gave no code; {last_problem}")));
        messages.push(ChatMessage { role: "assistant", content });
        messages.push(ChatMessage { role: "user", content: reminder.into() });
    }
    Err(AskError::NoCode { replies: MAX_REPLIES_WITHOUT_CODE, last_problem })
}

/// Stores a session in which only failed steps wrote files. Those files may still be of use to the user.
async fn store_unfinished(
    session: &Session,
    mut report: RunReport,
    stop_reason: &AskError,
) -> Result<AskResult, AskError> {
    let reason = match stop_reason {
        AskError::OutOfSteps(_) => "the steps ran out".to_owned(),
        error => error.to_string(),
    };
    report.result.notices.push(format!("these files come from code that then failed, and may be unfinished: {reason}"));
    store(session, report).await
}

async fn store(session: &Session, mut report: RunReport) -> Result<AskResult, AskError> {
    session.store(&mut report).await?;
    Ok(AskResult { report, code: session.code() })
}
