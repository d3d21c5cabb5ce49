//! Carries out a request in plain words, as the first turn of a conversation or as a follow-up on a stored run.

use anvil_client::{Client, Inputs, Store};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{cache::Cache, events::EventSender, response::ApiError};
use crate::agent::{AskEvent, AskSettings, Conversation, Endpoint};

/// The latest conversation, by the run that it ended in. Its session still has the variables of the earlier turns.
pub struct Conversations(Cache<String, Conversation>);

#[derive(Deserialize)]
pub struct TurnRequest {
    request: String,
    /// The run to build on.
    follows: Option<String>,
}

impl Conversations {
    pub fn new() -> Self {
        Self(Cache::new(1))
    }

    pub fn drop_idle(&self) {
        self.0.drop_idle();
    }

    /// Returns the id of the run that the turn ended in. For a follow-up, `inputs` are the files to add.
    pub async fn ask(
        &self,
        client: &Client,
        endpoint: &Endpoint,
        settings: &AskSettings,
        TurnRequest { request, follows }: TurnRequest,
        inputs: &Inputs,
        events: &EventSender,
    ) -> Result<String, ApiError> {
        let mut conversation = match follows {
            Some(run_id) => self.resume(run_id, inputs).await?,
            None => Conversation::new(inputs)?,
        };
        let on_event = |event: AskEvent| events.send(event_json(event, endpoint));
        let run_id = tokio::select! {
            result = conversation.ask(client, endpoint, settings, &request, on_event) => result?.turn.run_id,
            () = events.closed() => return Err("cancelled".into()),
        };
        *self.0.slot(run_id.clone()).lock().await = Some(conversation);
        Ok(run_id)
    }

    async fn resume(&self, run_id: String, added: &Inputs) -> Result<Conversation, ApiError> {
        let live = self.0.slot(run_id.clone()).lock().await.take();
        let mut conversation = match live {
            Some(conversation) => conversation,
            None => Conversation::resume(&Store::open()?.find(&run_id)?)?,
        };
        conversation.add_inputs(added)?;
        Ok(conversation)
    }
}

fn event_json(event: AskEvent, endpoint: &Endpoint) -> Value {
    match event {
        AskEvent::Sending(parts) => json!({ "event": "sending", "to": endpoint.to_string(), "parts": parts }),
        AskEvent::Note(text) => json!({ "event": "note", "text": text }),
        AskEvent::Step { number, words, code } => {
            json!({ "event": "step", "number": number, "words": words, "code": code })
        }
        AskEvent::Ran(report) => {
            let result = &report.result;
            let output = String::from_utf8_lossy(&result.stdout);
            json!({
                "event": "ran", "outcome": result.outcome(), "reason": result.reason, "output": output,
                "denials": result.denials,
            })
        }
        AskEvent::Reviewed(text) => json!({ "event": "reviewed", "text": text }),
    }
}
