//! Reads the responses of a streaming call, with those that come in pieces joined.

use anvil_protocol::{PieceJoiner, StreamResponse};
use tonic::Streaming;

use crate::ClientError;

pub struct Responses<R> {
    messages: Streaming<R>,
    joiner: PieceJoiner,
}

impl<R: StreamResponse> Responses<R> {
    pub fn new(messages: Streaming<R>) -> Self {
        Self { messages, joiner: PieceJoiner::default() }
    }

    /// Fails if the stream ends. This is cancel-safe.
    pub async fn next(&mut self) -> Result<R, ClientError> {
        loop {
            let message = self.messages.message().await?.ok_or(ClientError::ConnectionLost)?;
            if let Some(response) = self.joiner.add(message) {
                return response.map_err(|_| ClientError::ConnectionLost);
            }
        }
    }
}
