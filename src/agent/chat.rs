//! Calls the Chat Completions API, and retries as OpenAI's guide to its error codes advises.

use std::{error::Error, time::Duration};

use anvil_policy::MB;
use reqwest::{Client, Response, header::HeaderMap, redirect::Policy};
use serde::Serialize;
use serde_json::json;

pub use super::chat_response::ChatReply;
use super::{
    AskError, AskEvent, Endpoint,
    chat_response::{AttemptError, parse_response},
};

const MAX_ATTEMPTS: u32 = 5;
/// If a server asks for a longer wait than this, the call fails at once.
const MAX_RETRY_WAIT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 4 * MB as usize;

#[derive(Serialize)]
pub struct ChatMessage {
    pub role: &'static str,
    pub content: String,
}

pub struct Chat<'a> {
    endpoint: &'a Endpoint,
    http: Client,
    timeout: Duration,
}

impl<'a> Chat<'a> {
    pub fn new(endpoint: &'a Endpoint, timeout: Duration) -> Result<Self, AskError> {
        // A redirect would send the user's data to a host that the user was not told about.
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
        let http = builder.build().map_err(|error| model_error(endpoint, &root_cause(&error)))?;
        Ok(Self { endpoint, http, timeout })
    }

    /// Returns the model's reply to the conversation so far.
    pub async fn complete(
        &self,
        messages: &[ChatMessage],
        on_event: &impl Fn(AskEvent),
    ) -> Result<ChatReply, AskError> {
        let mut attempt = 1;
        loop {
            let (cause, wait) = match self.attempt(messages).await {
                Ok(reply) => return Ok(reply),
                Err(AttemptError::Permanent(cause)) => return Err(model_error(self.endpoint, &cause)),
                Err(AttemptError::Temporary { cause, wait }) => (cause, wait.unwrap_or_else(|| backoff(attempt))),
            };
            let seconds = wait.as_secs_f64();
            if wait > MAX_RETRY_WAIT {
                return Err(model_error(self.endpoint, &format!("{cause}; try again in {seconds:.0} s")));
            } else if attempt == MAX_ATTEMPTS {
                return Err(model_error(self.endpoint, &format!("{cause} (tried {MAX_ATTEMPTS} times)")));
            }
            on_event(AskEvent::Note(format!("{cause}; trying again in {seconds:.1} s")));
            tokio::time::sleep(wait).await;
            attempt += 1;
        }
    }

    async fn attempt(&self, messages: &[ChatMessage]) -> Result<ChatReply, AttemptError> {
        let Endpoint { model, url, key } = self.endpoint;
        let mut request = self.http.post(url.clone()).json(&json!({ "model": model, "messages": messages }));
        if let Some(key) = key {
            request = request.bearer_auth(key);
        }
        let response = request.send().await.map_err(|error| self.classify(error))?;
        let status = response.status();
        let wait = retry_after(response.headers());
        let text = self.endpoint.without_key(&self.read(response).await?);
        parse_response(status, wait, &text)
    }

    async fn read(&self, mut response: Response) -> Result<String, AttemptError> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.classify(error))? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                return Err(AttemptError::Permanent("its reply is larger than the limit of 4 MB".to_owned()));
            }
        }
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    fn classify(&self, error: reqwest::Error) -> AttemptError {
        let error = error.without_url();
        #[cfg(feature = "https")]
        if let Some(refusal) = tls_error(&error).filter(|_| error.is_connect()) {
            return AttemptError::Permanent(describe_tls_error(refusal));
        }
        if error.is_timeout() {
            AttemptError::Temporary {
                cause: format!("no reply came within {} s", self.timeout.as_secs_f64()),
                wait: None,
            }
        } else if error.is_builder() || (error.is_connect() && self.endpoint.is_on_this_machine()) {
            AttemptError::Permanent(root_cause(&error))
        } else {
            AttemptError::Temporary { cause: root_cause(&error), wait: None }
        }
    }
}

fn model_error(endpoint: &Endpoint, cause: &str) -> AskError {
    AskError::Model { endpoint: endpoint.to_string(), cause: cause.to_owned() }
}

/// The innermost error. The outer ones say only that the request failed.
fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

#[cfg(feature = "https")]
fn tls_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    // The `source` of an `io::Error` skips the error that it wraps.
    let wrapped = error.downcast_ref::<std::io::Error>().and_then(|error| Some(error.get_ref()? as &dyn Error));
    error.downcast_ref().or_else(|| tls_error(wrapped.or(error.source())?))
}

#[cfg(feature = "https")]
fn describe_tls_error(error: &rustls::Error) -> String {
    match error {
        rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer) => {
            "its certificate is not from an authority that this machine trusts, so nothing was sent; add the authority \
             to the system's certificates, or on Linux name its file in SSL_CERT_FILE"
                .to_owned()
        }
        rustls::Error::InvalidCertificate(reason) => {
            format!("its certificate was refused, so nothing was sent: {reason}")
        }
        _ => format!("TLS failed: {error}"),
    }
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

/// Doubles with each attempt. The jitter keeps clients that failed together from retrying together.
fn backoff(attempt: u32) -> Duration {
    let jitter = 1.0 + f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 512.0;
    Duration::from_millis(250 << attempt).mul_f64(jitter)
}
