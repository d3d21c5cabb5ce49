//! The properties that the rewriting of `:authority` must have for any input.

use bytes::BytesMut;
use tokio_util::codec::Decoder;

use super::authority::{AuthorityRewriter, FRAME_HEADER_BYTES, MAX_FRAME_BYTES};

/// The first byte gives the size of the pieces in which the rest arrives.
pub fn authority(input: &[u8]) {
    let Some((&piece_bytes, sent)) = input.split_first() else { return };
    let passed = rewrite(sent, usize::from(piece_bytes) + 1);
    assert_eq!(passed, rewrite(sent, usize::MAX));
    assert!(sent.iter().zip(&passed).all(|(&before, &after)| before == after || (before, after) == (b'%', b'-')));
}

/// Returns the bytes that have been passed on once all of `sent` has arrived.
pub(crate) fn rewrite(sent: &[u8], piece_bytes: usize) -> Vec<u8> {
    let (mut rewriter, mut held, mut passed) = (AuthorityRewriter::default(), BytesMut::new(), Vec::new());
    for piece in sent.chunks(piece_bytes) {
        held.extend(piece);
        while let Some(bytes) = rewriter.decode(&mut held).unwrap() {
            passed.extend(bytes);
        }
        assert!(held.len() < FRAME_HEADER_BYTES + MAX_FRAME_BYTES);
    }
    assert_eq!(passed.len() + held.len(), sent.len());
    passed
}
