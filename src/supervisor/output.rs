//! Keeps the head and the tail of output that may have no end.

use std::collections::VecDeque;

use bytes::Bytes;

pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    head_bytes: usize,
    tail_bytes: usize,
    dropped_bytes: u64,
    /// How much of the head has gone to the caller.
    sent_bytes: usize,
}

#[derive(Default)]
pub struct Output {
    /// With a line in place of what was dropped.
    pub kept: Bytes,
    pub dropped_bytes: u64,
    pub sent_bytes: usize,
}

impl Capture {
    pub fn new(limit_bytes: u64) -> Self {
        let tail_bytes = limit_bytes as usize / 2;
        let head_bytes = limit_bytes as usize - tail_bytes;
        Self { head: Vec::new(), tail: VecDeque::new(), head_bytes, tail_bytes, dropped_bytes: 0, sent_bytes: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(self.head_bytes - self.head.len()));
        self.head.extend(head);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(self.tail_bytes);
        self.tail.drain(..excess);
        self.dropped_bytes += excess as u64;
    }

    pub fn has_unsent(&self) -> bool {
        self.sent_bytes < self.head.len()
    }

    /// The next bytes of the head, at most `most` of them.
    pub fn take_unsent(&mut self, most: usize) -> Bytes {
        let start = self.sent_bytes;
        self.sent_bytes = self.head.len().min(start + most);
        Bytes::copy_from_slice(&self.head[start..self.sent_bytes])
    }

    pub fn finish(mut self) -> Output {
        if self.dropped_bytes > 0 {
            self.head.extend(format!("\n[... {} bytes dropped ...]\n", self.dropped_bytes).bytes());
        }
        self.head.extend(self.tail);
        Output { kept: self.head.into(), dropped_bytes: self.dropped_bytes, sent_bytes: self.sent_bytes }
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
            let mut capture = Capture::new(limit as u64);
            let mut live = Vec::new();
            for piece in &pieces {
                capture.push(piece);
                live.extend(capture.take_unsent(7));
            }
            let (all, Output { kept, dropped_bytes: dropped, .. }) = (pieces.concat(), capture.finish());
            prop_assert!(kept.starts_with(&live));
            prop_assert_eq!(dropped as usize, all.len().saturating_sub(limit));
            if dropped == 0 {
                prop_assert_eq!(kept, all);
            } else {
                prop_assert!(kept.starts_with(&all[..limit.div_ceil(2)]) && kept.ends_with(&all[all.len() - limit / 2..]));
            }
        }
    }
}
