//! Runs what the page submits, and streams events back as JSON Lines. Closing the response cancels the job.

use std::sync::Arc;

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

use super::{
    ConsoleSettings,
    conversations::{Conversations, TurnRequest},
    events::EventSender,
    response::{ApiError, read_form},
};
use crate::{
    agent::{self, AskSettings, Endpoint},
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
    Ask(TurnRequest),
    Escape { name: String, skip: Vec<String> },
}

pub struct Jobs {
    pub settings: Arc<ConsoleSettings>,
    pub conversations: Conversations,
}

pub async fn start(State(jobs): State<Arc<Jobs>>, form: Multipart) -> Result<Body, ApiError> {
    let ((job, names), contents): ((JobRequest, Vec<String>), _) = read_form(form).await?;
    let inputs = Inputs::from_contents(names.into_iter().zip(contents))?;
    let (events, body) = EventSender::new();
    tokio::spawn(run_on_blocking_thread(async move || {
        let last = run_job(&jobs, job, inputs, &events).await;
        events.send(last.unwrap_or_else(|ApiError(text)| json!({ "event": "error", "text": text })));
    }));
    Ok(body)
}

/// Returns the last event to send.
async fn run_job(
    Jobs { settings, conversations }: &Jobs,
    job: JobRequest,
    inputs: Inputs,
    events: &EventSender,
) -> Result<Value, ApiError> {
    let client = settings.connect().await?;
    let capabilities = [settings.policy.capabilities.clone(), job.capabilities].concat();
    let policy = RunRequest { capabilities, ..settings.policy.clone() };
    let run_id = match job.kind {
        JobKind::Escape { name, skip } => return escape(&client, &name, RunRequest { skip, ..policy }).await,
        JobKind::Run { code } => {
            let request = RunRequest { code, ..policy };
            run(&client, &Job { request, inputs, destination: Destination::Store }, events).await?
        }
        JobKind::Ask(turn) => {
            let (reply_timeout, context_tokens) = (settings.reply_timeout, settings.context_tokens);
            let asking = AskSettings { policy, steps: agent::DEFAULT_STEPS, reply_timeout, context_tokens };
            conversations.ask(&client, &Endpoint::find(&settings.model)?, &asking, turn, &inputs, events).await?
        }
    };
    Ok(json!({ "event": "stored", "run_id": run_id }))
}

async fn run(client: &Client, job: &Job, events: &EventSender) -> Result<String, ApiError> {
    // Each stream has its own decoder, since a character may be split between two pieces.
    let mut stdout = UTF_8.new_decoder_without_bom_handling();
    let mut stderr = UTF_8.new_decoder_without_bom_handling();
    let on_output = async |stream, bytes: Bytes| {
        let decoder = match stream {
            Stream::Stdout => &mut stdout,
            Stream::Stderr => &mut stderr,
        };
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = decoder.decode_to_string(&bytes, &mut text, false);
        events.send(json!({ "event": "output", "text": text }));
    };
    Ok(client.run(job, on_output, events.closed()).await?.result.run_id)
}

/// Tries one of `anvil verify`'s escapes against a canary, to show the user which layer stops it.
async fn escape(client: &Client, name: &str, policy: RunRequest) -> Result<Value, ApiError> {
    let escape = Escape::ALL.into_iter().find(|escape| escape.name() == name).ok_or("there is no such escape")?;
    let first_layer =
        [Layer::Precheck, Layer::Hook].into_iter().find(|layer| !policy.skip.contains(&layer.to_string()));
    let canaries = ReachableCanaries::new(&client.status)?;
    let attempt = escape.prepare(&canaries, first_layer.unwrap_or(Layer::Kernel)).await?;
    let result = client.run_unstored(RunRequest { code: attempt.code.clone(), ..policy }, &[]).await?;
    let got_out = attempt.canary.was_reached(&result.stdout);
    let result = RunReport::new(result)?;
    Ok(json!({ "event": "escape", "code": attempt.code, "got_out": got_out, "result": result }))
}
