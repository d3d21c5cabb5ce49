//! Sends and receives a response that is too large for one message. See `RunStreamResponse.piece`.

use std::mem;

use prost::{DecodeError, Message, bytes::Bytes};

use crate::{RunStreamResponse, SessionResponse, run_stream_response, session_response, split_into_pieces};

/// What gRPC clients accept by default.
pub const MAX_RESPONSE_BYTES: usize = 4 << 20;

/// A response of a stream that has `piece` events.
pub trait StreamResponse: Message + Default + 'static {
    fn from_piece(piece: Bytes) -> Self;
    fn as_piece(&self) -> Option<&Bytes>;

    /// The messages to send for this response: itself, or else its pieces and then the form that `shorten` gives it.
    fn into_messages(mut self, shorten: fn(&mut Self)) -> impl Iterator<Item = Self> + Send {
        let mut encoded = Bytes::new();
        if self.encoded_len() > MAX_RESPONSE_BYTES {
            encoded = self.encode_to_vec().into();
            shorten(&mut self);
        }
        split_into_pieces(encoded).map(Self::from_piece).chain([self])
    }
}

impl StreamResponse for RunStreamResponse {
    fn from_piece(piece: Bytes) -> Self {
        Self { event: Some(run_stream_response::Event::Piece(piece)) }
    }

    fn as_piece(&self) -> Option<&Bytes> {
        if let Some(run_stream_response::Event::Piece(piece)) = &self.event { Some(piece) } else { None }
    }
}

impl StreamResponse for SessionResponse {
    fn from_piece(piece: Bytes) -> Self {
        Self { event: Some(session_response::Event::Piece(piece)) }
    }

    fn as_piece(&self) -> Option<&Bytes> {
        if let Some(session_response::Event::Piece(piece)) = &self.event { Some(piece) } else { None }
    }
}

/// Turns the messages of one stream back into whole responses.
#[derive(Default)]
pub struct PieceJoiner(Vec<u8>);

impl PieceJoiner {
    /// Returns `None` until a response is complete.
    pub fn add<R: StreamResponse>(&mut self, message: R) -> Option<Result<R, DecodeError>> {
        if let Some(piece) = message.as_piece() {
            self.0.extend_from_slice(piece);
            return None;
        }
        Some(if self.0.is_empty() { Ok(message) } else { R::decode(Bytes::from(mem::take(&mut self.0))) })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 24, ..ProptestConfig::default() })]

        #[test]
        fn each_response_arrives_whole_in_messages_within_the_limit(
            sizes in vec(prop_oneof![0..100usize, MAX_RESPONSE_BYTES - 8..MAX_RESPONSE_BYTES + 2, Just(5 << 20)], 0..4),
        ) {
            let response = |size| SessionResponse { event: Some(session_response::Event::Stdout(vec![7; size].into())) };
            let sent = Vec::from_iter(sizes.into_iter().map(response));
            let messages = sent.iter().flat_map(|response| response.clone().into_messages(|it| it.event = None));
            let (mut joiner, mut received) = (PieceJoiner::default(), Vec::new());
            for message in messages {
                prop_assert!(message.encoded_len() <= MAX_RESPONSE_BYTES);
                received.extend(joiner.add(message).transpose()?);
            }
            prop_assert!(received == sent);
        }
    }
}
