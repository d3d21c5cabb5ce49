//! One turn of the Chat Completions API, tried again as OpenAI's guide to its errors advises.

use std::{error::Error, time::Duration};

use anvil_client::shortened;
use anvil_policy::MB;
use reqwest::{Client, Response, StatusCode, header::HeaderMap, redirect::Policy};
use serde::Serialize;
use serde_json::{Value, json};

use super::{AskError, Endpoint, Progress};

const ATTEMPTS: u32 = 5;
/// A server that asks for a longer wait is not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 4 * MB as usize;

#[derive(Serialize)]
pub struct Message {
    pub role: &'static str,
    pub content: String,
}

pub enum Reply {
    Whole(String),
    /// It ran into the model's token limit.
    CutOff,
}

enum Setback {
    Passing { cause: String, wait: Option<Duration> },
    Lasting(String),
}

pub struct Chat<'a> {
    endpoint: &'a Endpoint,
    http: Client,
    timeout: Duration,
}

impl<'a> Chat<'a> {
    pub fn new(endpoint: &'a Endpoint, timeout: Duration) -> Result<Self, AskError> {
        // A redirect would take the cells somewhere that the user was not told of.
        let mut builder = Client::builder().redirect(Policy::none()).timeout(timeout);
        if endpoint.is_on_this_machine() {
            builder = builder.no_proxy();
        }
        #[cfg(feature = "https")]
        {
            #[allow(deprecated, reason = "it lacks post-quantum key exchange, but builds far sooner than aws-lc")]
            let _ = rustls::crypto::ring::default_provider().install_default();
            // A machine may have no certificates at all, and plain HTTP needs none.
            if endpoint.url.scheme() == "http" {
                builder = builder.tls_certs_only([]);
            }
        }
        let http = builder.build().map_err(|error| failed(endpoint, &deepest(&error)))?;
        Ok(Self { endpoint, http, timeout })
    }

    pub async fn complete(&self, messages: &[Message], tell: &impl Fn(Progress)) -> Result<Reply, AskError> {
        let mut attempt = 1;
        loop {
            let (cause, wait) = match self.attempt(messages).await {
                Ok(reply) => return Ok(reply),
                Err(Setback::Lasting(cause)) => return Err(failed(self.endpoint, &cause)),
                Err(Setback::Passing { cause, wait }) => (cause, wait.unwrap_or_else(|| backoff(attempt))),
            };
            let seconds = wait.as_secs_f64();
            if wait > LONGEST_WAIT {
                return Err(failed(self.endpoint, &format!("{cause}; try again in {seconds:.0} s")));
            } else if attempt == ATTEMPTS {
                return Err(failed(self.endpoint, &format!("{cause} (tried {ATTEMPTS} times)")));
            }
            tell(Progress::Note(format!("{cause}; trying again in {seconds:.1} s")));
            tokio::time::sleep(wait).await;
            attempt += 1;
        }
    }

    async fn attempt(&self, messages: &[Message]) -> Result<Reply, Setback> {
        let Endpoint { model, url, key } = self.endpoint;
        let request = self.http.post(url.clone()).json(&json!({ "model": model, "messages": messages }));
        let request = key.iter().fold(request, reqwest::RequestBuilder::bearer_auth);
        let response = request.send().await.map_err(|error| self.setback(error))?;
        let (status, wait) = (response.status(), retry_after(response.headers()));
        let text = self.endpoint.without_key(&self.read(response).await?);
        let body: Value = serde_json::from_str(&text).unwrap_or_default();
        if !status.is_success() {
            let message = body["error"]["message"].as_str().or(body["error"].as_str()).unwrap_or(&text);
            let cause = format!("{status}: {}", shortened(message.trim(), 400));
            // A spent quota has the status of a rate limit, but no wait ends it.
            let is_spent = ["code", "type"].iter().any(|field| body["error"][field] == "insufficient_quota");
            let passing = [StatusCode::REQUEST_TIMEOUT, StatusCode::CONFLICT, StatusCode::TOO_MANY_REQUESTS];
            return Err(match !is_spent && (passing.contains(&status) || status.is_server_error()) {
                true => Setback::Passing { cause, wait },
                false => Setback::Lasting(cause),
            });
        }
        let choice = &body["choices"][0];
        match (choice["finish_reason"].as_str(), &choice["message"]) {
            (_, Value::Null) => Err(Setback::Lasting(format!("this is no chat completion: {}", shortened(&text, 200)))),
            (Some("length"), _) => Ok(Reply::CutOff),
            (Some("content_filter"), _) => Err(Setback::Lasting("its content filter withheld the reply".to_owned())),
            (_, message) => match message["refusal"].as_str().filter(|refusal| !refusal.is_empty()) {
                Some(refusal) => Err(Setback::Lasting(format!("the model refused: {}", shortened(refusal, 400)))),
                None => Ok(Reply::Whole(message["content"].as_str().unwrap_or_default().to_owned())),
            },
        }
    }

    async fn read(&self, mut response: Response) -> Result<String, Setback> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.setback(error))? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                return Err(Setback::Lasting("its reply is larger than the limit of 4 MB".to_owned()));
            }
        }
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    fn setback(&self, error: reqwest::Error) -> Setback {
        let error = error.without_url();
        if error.is_timeout() {
            Setback::Passing { cause: format!("no reply came within {} s", self.timeout.as_secs_f64()), wait: None }
        } else if error.is_builder() || (error.is_connect() && self.endpoint.is_on_this_machine()) {
            Setback::Lasting(deepest(&error))
        } else {
            Setback::Passing { cause: deepest(&error), wait: None }
        }
    }
}

fn failed(endpoint: &Endpoint, cause: &str) -> AskError {
    AskError::Model { endpoint: endpoint.to_string(), cause: cause.to_owned() }
}

/// The errors around it say only that the request failed.
fn deepest(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), deepest)
}

/// `Retry-After` is seconds or a date. OpenAI also sends milliseconds.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let number = |name, unit: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * unit).ok();
    let date = || {
        let then = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text("retry-after")?).ok()?;
        jiff::Timestamp::now().duration_until(then).try_into().ok()
    };
    number("retry-after-ms", 0.001).or(number("retry-after", 1.0)).or_else(date)
}

/// Doubles each time. The random part keeps clients that failed together from returning together.
fn backoff(attempt: u32) -> Duration {
    let jitter = 1.0 + f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 512.0;
    Duration::from_millis(250 << attempt).mul_f64(jitter)
}
