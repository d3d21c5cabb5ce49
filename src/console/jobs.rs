//! Runs what the page submits, and reports as it goes, one JSON object a line. Closing the reply cancels the job.

use std::{convert::Infallible, sync::Arc};

use anvil_client::{Client, Destination, Inputs, Job, on_own_thread};
use anvil_policy::Layer;
use anvil_protocol::{DiffOptions, mirrors::RunSpec};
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

use super::{Problem, Settings};
use crate::{
    agent::{self, Endpoint, Progress, Task},
    verify::{self, Canaries, Escape},
};

#[derive(Deserialize)]
struct Order {
    #[serde(flatten)]
    work: Work,
    capabilities: Vec<String>,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Work {
    Run { code: String },
    Ask { request: String },
    Escape { name: String, skip: Vec<String> },
}

struct Page(UnboundedSender<Value>);

impl Page {
    fn tell(&self, event: Value) {
        // A page that has gone cancels its job by `closed`.
        let _ = self.0.send(event);
    }
}

/// The form holds the order, as JSON with the files' names, and then each file. A part's own name would come escaped.
pub async fn start(State(settings): State<Arc<Settings>>, mut form: Multipart) -> Result<Body, Problem> {
    let mut parts = Vec::new();
    while let Some(part) = form.next_field().await? {
        parts.push(part.bytes().await?);
    }
    let (order, contents) = parts.split_first().ok_or("the form is empty")?;
    let (order, names): (Order, Vec<String>) = serde_json::from_slice(order)?;
    let inputs = Inputs::from_contents(names.into_iter().zip(contents.iter().cloned()))?;
    let (sender, events) = unbounded_channel();
    tokio::spawn(on_own_thread(async move || {
        let page = Page(sender);
        let last = carry_out(&settings, order, inputs, &page).await;
        page.tell(last.unwrap_or_else(|Problem(text)| json!({ "event": "error", "text": text })));
    }));
    Ok(Body::from_stream(UnboundedReceiverStream::new(events).map(|event| Ok::<_, Infallible>(format!("{event}\n")))))
}

/// Gives the last event.
async fn carry_out(settings: &Settings, order: Order, inputs: Inputs, page: &Page) -> Result<Value, Problem> {
    let client = settings.connect().await?;
    let capabilities = [settings.spec.capabilities.clone(), order.capabilities].concat();
    let spec = RunSpec { capabilities, ..settings.spec.clone() };
    let run_id = match order.work {
        Work::Escape { name, skip } => return escape(&client, &name, RunSpec { skip, ..spec }, page).await,
        Work::Run { code } => {
            let spec = RunSpec { code, diff: Some(DiffOptions::default()), ..spec };
            run(&client, &Job { spec, inputs, destination: Destination::Store }, page).await?
        }
        Work::Ask { request } => {
            let task =
                Task { request, inputs, spec, steps: agent::DEFAULT_STEPS, reply_timeout: settings.reply_timeout };
            ask(&client, &Endpoint::find(&settings.model)?, &task, page).await?
        }
    };
    Ok(json!({ "event": "kept", "run_id": run_id }))
}

async fn run(client: &Client, job: &Job, page: &Page) -> Result<String, Problem> {
    // A character may be split between two pieces.
    let mut decoders = [(); 2].map(|()| UTF_8.new_decoder_without_bom_handling());
    let show = async |stream, bytes: Bytes| {
        let (decoder, name) = (&mut decoders[stream as usize], ["stdout", "stderr"][stream as usize]);
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = decoder.decode_to_string(&bytes, &mut text, false);
        page.tell(json!({ "event": "output", "stream": name, "text": text }));
    };
    Ok(client.run(job, show, page.0.closed()).await?.run_id)
}

async fn ask(client: &Client, endpoint: &Endpoint, task: &Task, page: &Page) -> Result<String, Problem> {
    let tell = |progress: Progress| {
        page.tell(match progress {
            Progress::Sending(parts) => json!({ "event": "sending", "to": endpoint.to_string(), "parts": parts }),
            Progress::Note(text) => json!({ "event": "note", "text": text }),
            Progress::Step { number, code } => json!({ "event": "code", "step": number, "code": code }),
            Progress::Ran(result) => json!({ "event": "ran", "result": result }),
        });
    };
    tokio::select! {
        answer = agent::ask(client, endpoint, task, tell) => Ok(answer?.result.run_id),
        () = page.0.closed() => Err("cancelled".into()),
    }
}

/// Aims at a canary, as `anvil verify` does.
async fn escape(client: &Client, name: &str, spec: RunSpec, page: &Page) -> Result<Value, Problem> {
    let escape = Escape::ALL.into_iter().find(|escape| escape.name() == name).ok_or("there is no such escape")?;
    let first = [Layer::Precheck, Layer::Hook].into_iter().find(|layer| !spec.skip.contains(&layer.to_string()));
    let canaries = Canaries::new(&client.status)?;
    let (code, evidence) = verify::prepare(&canaries, escape, first.unwrap_or(Layer::Kernel)).await?;
    page.tell(json!({ "event": "code", "code": code }));
    let result = client.run_unstored(RunSpec { code, ..spec }.into(), &[]).await?;
    let got_out = evidence.is_found(&result);
    let result = anvil_protocol::mirrors::RunResult::try_from(result)?;
    Ok(json!({ "event": "escape", "got_out": got_out, "result": result }))
}
