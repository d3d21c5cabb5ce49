//! Lets Python's grpcio connect with its default options.
//!
//! grpcio sends the percent-encoded socket path as `:authority`, and the `h2` crate resets such a stream. This decoder
//! turns `%` into `-` in that one header. No length changes, so the HPACK tables of both sides still agree.

use std::io;

use bytes::{Bytes, BytesMut};
use tokio_util::codec::Decoder;

// From RFC 9113.
const PREFACE_BYTES: usize = 24;
pub(crate) const FRAME_HEADER_BYTES: usize = 9;
pub(crate) const MAX_FRAME_BYTES: usize = 16 * 1024;
const HEADERS: u8 = 1;
const PADDED: u8 = 0x08;
const PRIORITY: u8 = 0x20;

/// The index of `:authority` in the static table of RFC 7541.
const AUTHORITY: usize = 1;

pub struct AuthorityRewriter {
    /// Bytes to pass on before the next frame begins.
    bytes_to_pass: usize,
}

impl Default for AuthorityRewriter {
    fn default() -> Self {
        Self { bytes_to_pass: PREFACE_BYTES }
    }
}

impl Decoder for AuthorityRewriter {
    type Item = Bytes;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Bytes>> {
        if self.bytes_to_pass == 0 {
            let Some(&[high, middle, low, kind, flags, ..]) = buffer.first_chunk::<FRAME_HEADER_BYTES>() else {
                return Ok(None);
            };
            let length = u32::from_be_bytes([0, high, middle, low]) as usize;
            if kind == HEADERS && length <= MAX_FRAME_BYTES {
                let Some(payload) = buffer.get_mut(FRAME_HEADER_BYTES..FRAME_HEADER_BYTES + length) else {
                    return Ok(None);
                };
                let block_start = usize::from(flags & PADDED != 0) + 5 * usize::from(flags & PRIORITY != 0);
                if let Some(value) = find_authority(payload, block_start) {
                    payload[value].iter_mut().filter(|byte| **byte == b'%').for_each(|byte| *byte = b'-');
                }
            }
            self.bytes_to_pass = FRAME_HEADER_BYTES + length;
        }
        let count = self.bytes_to_pass.min(buffer.len());
        self.bytes_to_pass -= count;
        Ok((count > 0).then(|| buffer.split_to(count).freeze()))
    }
}

/// Finds the value of `:authority` in an HPACK header block, if it is a literal without Huffman coding.
fn find_authority(block: &[u8], mut at: usize) -> Option<std::ops::Range<usize>> {
    loop {
        // The first bits say what kind of field follows. See RFC 7541, section 6.
        let (index_bits, is_literal) = match *block.get(at)? {
            0x80.. => (7, false),
            0x40.. => (6, true),
            0x20.. => (5, false),
            _ => (4, true),
        };
        let index = integer(block, &mut at, index_bits)?;
        if is_literal {
            let name = if index == 0 { string(block, &mut at)? } else { None };
            let value = string(block, &mut at)?;
            if index == AUTHORITY || name.is_some_and(|name| &block[name] == b":authority") {
                return value;
            }
        }
    }
}

/// Steps over a string, and returns where it is. The inner `None` means that it is Huffman-coded.
fn string(block: &[u8], at: &mut usize) -> Option<Option<std::ops::Range<usize>>> {
    let is_plain = block.get(*at)? & 0x80 == 0;
    let length = integer(block, at, 7)?;
    let range = *at..*at + length;
    *at = range.end;
    block.get(range.clone()).map(|_| is_plain.then_some(range))
}

/// Steps over an integer whose first byte has `prefix_bits` bits of it, and returns it. See RFC 7541, section 5.1.
fn integer(block: &[u8], at: &mut usize, prefix_bits: u32) -> Option<usize> {
    let mut next = || block.get(*at).map(|&byte| usize::from(byte)).inspect(|_| *at += 1);
    let full = (1 << prefix_bits) - 1;
    let mut value = next()? & full;
    if value < full {
        return Some(value);
    }
    for shift in [0, 7, 14] {
        let byte = next()?;
        value += (byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn rewrite(frames: &[(u8, Vec<u8>)], piece_bytes: usize) -> (Vec<u8>, Vec<u8>) {
        let mut sent = vec![b'%'; PREFACE_BYTES];
        for (kind, payload) in frames {
            sent.extend([0, (payload.len() >> 8) as u8, payload.len() as u8, *kind, 0, 0, 0, 0, 1]);
            sent.extend(payload);
        }
        let passed = crate::server::fuzz::rewrite(&sent, piece_bytes);
        (sent, passed)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn only_the_authority_changes_however_the_bytes_arrive(piece_bytes in 1..80usize) {
            let block = |authority: &[u8]| [b"\x83\x40\x01x\x01%\x40\x0a:authority\x05", authority].concat();
            let frames = |authority| [(0, block(b"a%2Fb")), (HEADERS, block(authority))];
            prop_assert_eq!(rewrite(&frames(b"a%2Fb"), piece_bytes).1, rewrite(&frames(b"a-2Fb"), 1).0);
        }

        #[test]
        fn any_frames_pass_at_their_length(frames in vec((0..3u8, vec(any::<u8>(), 0..300)), 0..4), piece_bytes in 1..80usize) {
            let (sent, passed) = rewrite(&frames, piece_bytes);
            prop_assert_eq!(sent.len(), passed.len());
            prop_assert!(sent.iter().zip(&passed).all(|(&before, &after)| before == after || (before, after) == (b'%', b'-')));
        }
    }
}
