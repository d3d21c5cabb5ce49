//! The events of a running job, which go to the page as JSON Lines.

use std::convert::Infallible;

use axum::body::Body;
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_stream::{StreamExt, wrappers::UnboundedReceiverStream};

pub struct EventSender(UnboundedSender<Value>);

impl EventSender {
    /// Also returns the body of the response that carries the events.
    pub fn new() -> (Self, Body) {
        let (sender, receiver) = unbounded_channel();
        let lines = UnboundedReceiverStream::new(receiver).map(|event| Ok::<_, Infallible>(format!("{event}\n")));
        (Self(sender), Body::from_stream(lines))
    }

    pub fn send(&self, event: Value) {
        // A send fails only if the page has gone, and then `closed` cancels the job.
        let _ = self.0.send(event);
    }

    /// Completes when the page has closed the response.
    pub async fn closed(&self) {
        self.0.closed().await;
    }
}
