//! The rules for mending `:authority`.

use bytes::BytesMut;
use tokio_util::codec::Decoder;

use super::authority::{AuthorityMender, FRAME_HEADER_BYTES, MAX_FRAME_BYTES};

/// The first byte says in how large pieces the rest arrives.
pub fn authority(input: &[u8]) {
    let Some((&piece_bytes, sent)) = input.split_first() else { return };
    let passed = mend(sent, usize::from(piece_bytes) + 1);
    assert_eq!(passed, mend(sent, usize::MAX));
    assert!(sent.iter().zip(&passed).all(|(&before, &after)| before == after || (before, after) == (b'%', b'-')));
}

/// What has been passed on once all has arrived.
pub(crate) fn mend(sent: &[u8], piece_bytes: usize) -> Vec<u8> {
    let (mut mender, mut held, mut passed) = (AuthorityMender::default(), BytesMut::new(), Vec::new());
    for piece in sent.chunks(piece_bytes) {
        held.extend(piece);
        while let Some(bytes) = mender.decode(&mut held).unwrap() {
            passed.extend(bytes);
        }
        assert!(held.len() < FRAME_HEADER_BYTES + MAX_FRAME_BYTES);
    }
    assert_eq!(passed.len() + held.len(), sent.len());
    passed
}
