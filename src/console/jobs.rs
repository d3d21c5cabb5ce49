//! Runs what the page submits, and streams events back as JSON Lines. Closing the response cancels the job.

use std::{convert::Infallible, sync::Arc};

use anvil_client::{Client, Destination, Inputs, Job, RunReport, run_on_blocking_thread};
use anvil_policy::Layer;
use anvil_protocol::{RunRequest, Stream};
use axum::{
    body::Body,
    extract::{Multipart, State},
};
use bytes::Bytes;
use encoding_rs::UTF_8;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_stream::{StreamExt, wrappers::UnboundedReceiverStream};

use super::{ConsoleSettings, response::ApiError};
use crate::{
    agent::{self, AskEvent, AskSettings, Conversation, Endpoint},
    verify::{Escape, ReachableCanaries},
};

#[derive(Deserialize)]
struct JobRequest {
    #[serde(flatten)]
    kind: JobKind,
    capabilities: Vec<String>,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum JobKind {
    Run { code: String },
    Ask { request: String },
    Escape { name: String, skip: Vec<String> },
}

/// Sends events to the page.
struct EventSender(UnboundedSender<Value>);

impl EventSender {
    fn send(&self, event: Value) {
        // A send fails only if the page has gone, and then `closed` cancels the job.
        let _ = self.0.send(event);
    }

    /// Completes when the page has closed the response.
    async fn closed(&self) {
        self.0.closed().await;
    }
}

/// The form's first part is JSON: the job and the files' names. Each further part is one file's content. The names are
/// not taken from the parts, because a browser escapes them there.
pub async fn start(State(settings): State<Arc<ConsoleSettings>>, mut form: Multipart) -> Result<Body, ApiError> {
    let mut parts = Vec::new();
    while let Some(part) = form.next_field().await? {
        parts.push(part.bytes().await?);
    }
    let (job, contents) = parts.split_first().ok_or("the form is empty")?;
    let (job, names): (JobRequest, Vec<String>) = serde_json::from_slice(job)?;
    let inputs = Inputs::from_contents(names.into_iter().zip(contents.iter().cloned()))?;
    let (sender, receiver) = unbounded_channel();
    tokio::spawn(run_on_blocking_thread(async move || {
        let events = EventSender(sender);
        let last = run_job(&settings, job, inputs, &events).await;
        events.send(last.unwrap_or_else(|ApiError(text)| json!({ "event": "error", "text": text })));
    }));
    Ok(Body::from_stream(UnboundedReceiverStream::new(receiver).map(|event| Ok::<_, Infallible>(format!("{event}\n")))))
}

/// Returns the last event to send.
async fn run_job(
    settings: &ConsoleSettings,
    job: JobRequest,
    inputs: Inputs,
    events: &EventSender,
) -> Result<Value, ApiError> {
    let client = settings.connect().await?;
    let capabilities = [settings.policy.capabilities.clone(), job.capabilities].concat();
    let policy = RunRequest { capabilities, ..settings.policy.clone() };
    let run_id = match job.kind {
        JobKind::Escape { name, skip } => return escape(&client, &name, RunRequest { skip, ..policy }, events).await,
        JobKind::Run { code } => {
            let request = RunRequest { code, ..policy };
            run(&client, &Job { request, inputs, destination: Destination::Store }, events).await?
        }
        JobKind::Ask { request } => {
            let (reply_timeout, context_tokens) = (settings.reply_timeout, settings.context_tokens);
            let asking = AskSettings { policy, steps: agent::DEFAULT_STEPS, reply_timeout, context_tokens };
            ask(&client, &Endpoint::find(&settings.model)?, &asking, &request, &inputs, events).await?
        }
    };
    Ok(json!({ "event": "kept", "run_id": run_id }))
}

async fn run(client: &Client, job: &Job, events: &EventSender) -> Result<String, ApiError> {
    // Each stream has its own decoder, since a character may be split between two pieces.
    let mut stdout = UTF_8.new_decoder_without_bom_handling();
    let mut stderr = UTF_8.new_decoder_without_bom_handling();
    let on_output = async |stream, bytes: Bytes| {
        let (decoder, name) = match stream {
            Stream::Stdout => (&mut stdout, "stdout"),
            Stream::Stderr => (&mut stderr, "stderr"),
        };
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = decoder.decode_to_string(&bytes, &mut text, false);
        events.send(json!({ "event": "output", "stream": name, "text": text }));
    };
    Ok(client.run(job, on_output, events.closed()).await?.result.run_id)
}

async fn ask(
    client: &Client,
    endpoint: &Endpoint,
    settings: &AskSettings,
    request: &str,
    inputs: &Inputs,
    events: &EventSender,
) -> Result<String, ApiError> {
    let on_event = |event: AskEvent| {
        events.send(match event {
            AskEvent::Sending(parts) => json!({ "event": "sending", "to": endpoint.to_string(), "parts": parts }),
            AskEvent::Note(text) => json!({ "event": "note", "text": text }),
            AskEvent::Step { number, code, .. } => json!({ "event": "code", "step": number, "code": code }),
            AskEvent::Reviewed(text) => json!({ "event": "note", "text": text }),
            AskEvent::Ran(result) => json!({ "event": "ran", "result": result }),
        });
    };
    let mut conversation = Conversation::new(inputs)?;
    tokio::select! {
        answer = conversation.ask(client, endpoint, settings, request, on_event) => Ok(answer?.report.result.run_id),
        () = events.closed() => Err("cancelled".into()),
    }
}

/// Tries one of `anvil verify`'s escapes against a canary, to show the user which layer stops it.
async fn escape(client: &Client, name: &str, policy: RunRequest, events: &EventSender) -> Result<Value, ApiError> {
    let escape = Escape::ALL.into_iter().find(|escape| escape.name() == name).ok_or("there is no such escape")?;
    let first_layer =
        [Layer::Precheck, Layer::Hook].into_iter().find(|layer| !policy.skip.contains(&layer.to_string()));
    let canaries = ReachableCanaries::new(&client.status)?;
    let attempt = escape.prepare(&canaries, first_layer.unwrap_or(Layer::Kernel)).await?;
    events.send(json!({ "event": "code", "code": attempt.code }));
    let result = client.run_unstored(RunRequest { code: attempt.code, ..policy }, &[]).await?;
    let got_out = attempt.canary.was_reached(&result.stdout);
    let result = RunReport::new(result)?;
    Ok(json!({ "event": "escape", "got_out": got_out, "result": result }))
}
