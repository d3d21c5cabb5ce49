//! Reads a Chat Completions response as a reply or an error, in each of the shapes that providers give them.

use std::time::Duration;

use anvil_protocol::elide_middle;
use reqwest::StatusCode;
use serde_json::Value;

use super::{context_overflow::ContextOverflow, reasoning::without_reasoning};

const MAX_QUOTED_CHARACTERS: usize = 400;
const TEMPORARY_STATUSES: [StatusCode; 3] =
    [StatusCode::REQUEST_TIMEOUT, StatusCode::CONFLICT, StatusCode::TOO_MANY_REQUESTS];

#[derive(Debug, PartialEq)]
pub enum ChatReply {
    /// The answer, without the model's reasoning.
    Complete(String),
    /// The reply reached the model's token limit, or ended in the middle of its reasoning.
    CutOff,
    /// The endpoint refused the conversation as longer than the model's context, whose size it may have given.
    TooLong { context_tokens: Option<u32> },
}

#[derive(Debug, PartialEq)]
pub enum AttemptError {
    /// Worth another attempt, after `wait` if the server asked for that.
    Temporary {
        cause: String,
        wait: Option<Duration>,
    },
    Permanent(String),
}

/// `retry_after` is the wait that the headers ask for, and `text` is the body.
pub fn parse_response(
    status: StatusCode,
    retry_after: Option<Duration>,
    text: &str,
) -> Result<ChatReply, AttemptError> {
    let body: Value = serde_json::from_str(text).unwrap_or_default();
    // Gemini wraps its errors in an array.
    let body = body.get(0).unwrap_or(&body);
    let choice = &body["choices"][0];
    // OpenRouter has already sent 200 by the time that a model fails. Mistral's error is the body itself.
    let error = [&body["error"], &choice["error"]].into_iter().find(|error| is_present(error));
    if let Some(error) = error.or((!status.is_success() || body["object"] == "error").then_some(body)) {
        return parse_error(status, retry_after, error, text);
    }
    let message = &choice["message"];
    let refusal = message["refusal"].as_str().unwrap_or_default();
    let permanent = |cause: &str| Err(AttemptError::Permanent(elide_middle(cause, MAX_QUOTED_CHARACTERS)));
    match choice["finish_reason"].as_str().unwrap_or_default() {
        "error" => Err(AttemptError::Temporary { cause: "the model failed while replying".into(), wait: retry_after }),
        // The second is Mistral's word for a reply that filled the context.
        "length" | "model_length" => Ok(ChatReply::CutOff),
        "content_filter" => permanent("its content filter withheld the reply"),
        _ if message.is_null() => permanent(&format!("this is no chat completion: {text}")),
        _ if !refusal.is_empty() => permanent(&format!("the model refused: {refusal}")),
        _ => Ok(without_reasoning(&content_text(&message["content"])).map_or(ChatReply::CutOff, ChatReply::Complete)),
    }
}

/// A good reply may have an `error` that is null or empty.
fn is_present(error: &Value) -> bool {
    error.as_object().is_some_and(|fields| !fields.is_empty()) || error.as_str().is_some_and(|text| !text.is_empty())
}

/// Mistral's reasoning models send a list of chunks, of which only those of type `text` are the answer.
fn content_text(content: &Value) -> String {
    let chunks = list(content).filter(|chunk| chunk["type"] == "text").map(|chunk| &chunk["text"]);
    [content].into_iter().chain(chunks).filter_map(Value::as_str).collect()
}

fn parse_error(
    http_status: StatusCode,
    retry_after: Option<Duration>,
    error: &Value,
    text: &str,
) -> Result<ChatReply, AttemptError> {
    let status = if http_status.is_success() { status_in(error) } else { Some(http_status) };
    let mut message = error["message"].as_str().or(error.as_str()).unwrap_or(text).trim().to_owned();
    // OpenRouter's own message may say only that the provider returned an error.
    message.extend(error["metadata"]["raw"].as_str().map(|raw| format!(": {}", raw.trim())));

    let overflow = ContextOverflow::find(error, &message).filter(|_| status != Some(StatusCode::TOO_MANY_REQUESTS));
    if overflow.is_some() || status == Some(StatusCode::PAYLOAD_TOO_LARGE) {
        return Ok(ChatReply::TooLong { context_tokens: overflow.and_then(|overflow| overflow.context_tokens) });
    }
    let message = elide_middle(&message, MAX_QUOTED_CHARACTERS);
    let cause =
        status.map_or_else(|| format!("it reported an error: {message}"), |status| format!("{status}: {message}"));
    let may_pass = match status {
        Some(status) => TEMPORARY_STATUSES.contains(&status) || status.is_server_error(),
        // A bare string is how LM Studio reports a wrong path.
        None => !error.is_string() && error["type"] != "invalid_request_error",
    };
    Err(if may_pass && !is_out_of_quota(error) {
        AttemptError::Temporary { cause, wait: retry_after.max(retry_delay(error)) }
    } else {
        AttemptError::Permanent(cause)
    })
}

/// The HTTP status that an error's `code` stands for, if any.
fn status_in(error: &Value) -> Option<StatusCode> {
    let status = StatusCode::from_bytes(error["code"].to_string().trim_matches('"').as_bytes()).ok()?;
    (status.is_client_error() || status.is_server_error()).then_some(status)
}

/// An exhausted quota has the same status as a rate limit, but waiting does not help. Gemini asks for a wait of seconds
/// even when the day's quota is used up.
fn is_out_of_quota(error: &Value) -> bool {
    let violations = list(&error["details"]).flat_map(|detail| list(&detail["violations"]));
    let is_daily = violations.filter_map(|violation| violation["quotaId"].as_str()).any(|id| id.contains("PerDay"));
    is_daily || ["code", "type"].iter().any(|field| error[field] == "insufficient_quota")
}

/// Gemini gives the wait in the body, as in `"retryDelay": "34.5s"`.
fn retry_delay(error: &Value) -> Option<Duration> {
    let delay = list(&error["details"]).find_map(|detail| detail["retryDelay"].as_str())?;
    Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line is a provider, the context's size or `-`, a status and a body, with tabs between them.
    const OVERFLOWS: &str = include_str!("../../tests/fixtures/context-overflows.tsv");

    #[test]
    fn each_providers_context_overflow_is_recognised_with_its_size() {
        for line in OVERFLOWS.lines() {
            let [_, tokens, status, body] = Vec::from_iter(line.split('\t'))[..] else { panic!("{line}") };
            let expected = ChatReply::TooLong { context_tokens: tokens.parse().ok() };
            assert_eq!(parse_response(status.parse().unwrap(), None, body), Ok(expected), "{line}");
        }
    }

    #[test]
    fn words_about_the_context_are_no_overflow_in_an_answer_or_a_rate_limit() {
        let answer = r#"{"choices": [{"message": {"content": "prompt is too long"}}], "error": null}"#;
        assert_eq!(parse_response(StatusCode::OK, None, answer), Ok(ChatReply::Complete("prompt is too long".into())));
        let limited = parse_response(StatusCode::TOO_MANY_REQUESTS, None, r#"{"error": "prompt is too long"}"#);
        assert!(matches!(limited, Err(AttemptError::Temporary { .. })));
    }
}
