//! Keeps the head and the tail of output that may never end, and holds what the caller has not been sent yet.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};

/// With this much unsent, the pipe is not read until the caller takes some. The script then waits to write.
const MAX_UNSENT_BYTES: usize = 1 << 20;

pub struct OutputCapture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    head_bytes: usize,
    tail_bytes: usize,
    dropped_bytes: u64,
    /// How much of the head has gone to the caller.
    sent_bytes: usize,
    /// Set if the caller gets every byte. It holds those that have not been sent.
    unsent: Option<BytesMut>,
}

#[derive(Default)]
pub struct CapturedOutput {
    /// The head and the tail, with a line that says how much was dropped between them.
    pub kept: Bytes,
    pub dropped_bytes: u64,
    /// What the caller was not sent while the code ran.
    pub unsent: Bytes,
}

impl OutputCapture {
    /// While the code runs, the caller is sent only the head.
    pub fn new(limit_bytes: u64) -> Self {
        let tail_bytes = limit_bytes as usize / 2;
        let head_bytes = limit_bytes as usize - tail_bytes;
        Self {
            head: Vec::new(),
            tail: VecDeque::new(),
            head_bytes,
            tail_bytes,
            dropped_bytes: 0,
            sent_bytes: 0,
            unsent: None,
        }
    }

    /// Like `new`, but the caller is sent every byte, including those that the result does not keep.
    pub fn sending_all(limit_bytes: u64) -> Self {
        Self { unsent: Some(BytesMut::new()), ..Self::new(limit_bytes) }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if let Some(unsent) = &mut self.unsent {
            unsent.extend_from_slice(bytes);
        }
        let (head, rest) = bytes.split_at(bytes.len().min(self.head_bytes - self.head.len()));
        self.head.extend(head);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(self.tail_bytes);
        self.tail.drain(..excess);
        self.dropped_bytes += excess as u64;
    }

    pub fn can_take_more(&self) -> bool {
        self.unsent.as_ref().is_none_or(|unsent| unsent.len() < MAX_UNSENT_BYTES)
    }

    /// Whether the caller gets every byte, and there have been more than `max_bytes`.
    pub fn sends_more_than(&self, max_bytes: u64) -> bool {
        self.unsent.is_some() && (self.head.len() + self.tail.len()) as u64 + self.dropped_bytes > max_bytes
    }

    pub fn has_unsent(&self) -> bool {
        self.unsent.as_ref().map_or(self.sent_bytes < self.head.len(), |unsent| !unsent.is_empty())
    }

    /// The next bytes for the caller, at most `max_bytes` of them.
    pub fn take_unsent(&mut self, max_bytes: usize) -> Bytes {
        if let Some(unsent) = &mut self.unsent {
            return unsent.split_to(unsent.len().min(max_bytes)).freeze();
        }
        let start = self.sent_bytes;
        self.sent_bytes = self.head.len().min(start + max_bytes);
        Bytes::copy_from_slice(&self.head[start..self.sent_bytes])
    }

    pub fn finish(mut self) -> CapturedOutput {
        if self.dropped_bytes > 0 {
            self.head.extend(format!("\n[... {} bytes dropped ...]\n", self.dropped_bytes).bytes());
        }
        self.head.extend(self.tail);
        let kept = Bytes::from(self.head);
        let unsent = self.unsent.map_or_else(|| kept.slice(self.sent_bytes..), BytesMut::freeze);
        CapturedOutput { kept, dropped_bytes: self.dropped_bytes, unsent }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_byte_is_kept_or_counted_however_it_arrives(pieces in vec(vec(any::<u8>(), 0..40), 0..8), limit in 1..100usize) {
            let mut capture = OutputCapture::new(limit as u64);
            let mut live = Vec::new();
            for piece in &pieces {
                capture.push(piece);
                live.extend(capture.take_unsent(7));
            }
            let (all, CapturedOutput { kept, dropped_bytes: dropped, .. }) = (pieces.concat(), capture.finish());
            prop_assert!(kept.starts_with(&live));
            prop_assert_eq!(dropped as usize, all.len().saturating_sub(limit));
            if dropped == 0 {
                prop_assert_eq!(kept, all);
            } else {
                prop_assert!(kept.starts_with(&all[..limit.div_ceil(2)]) && kept.ends_with(&all[all.len() - limit / 2..]));
            }
        }

        #[test]
        fn a_whole_capture_sends_every_byte_once(pieces in vec(vec(any::<u8>(), 0..40), 0..8), limit in 1..100u64) {
            let (mut capture, mut sent) = (OutputCapture::sending_all(limit), Vec::new());
            for piece in &pieces {
                capture.push(piece);
                sent.extend(capture.take_unsent(7));
            }
            sent.extend(capture.finish().unsent);
            prop_assert_eq!(sent, pieces.concat());
        }
    }
}
