//! Builds a `File`, or the pieces in which one is sent.

use std::{
    io::{self, Read},
    iter,
};

use prost::bytes::Bytes;

use crate::{File, PIECE_BYTES};

impl File {
    /// A file that is not executable. With an empty `path`, it is the next piece of the previous file.
    pub fn piece(path: impl Into<String>, content: impl Into<Bytes>) -> Self {
        Self { path: path.into(), content: content.into(), executable: false }
    }

    /// Reads a file of at most `max_bytes` piece by piece. Only the first piece has the path. An empty file has one.
    pub fn read_pieces(
        path: String,
        executable: bool,
        reader: impl Read,
        max_bytes: u64,
    ) -> impl Iterator<Item = io::Result<Self>> {
        let (mut reader, mut first) = (reader.take(max_bytes), Some(Self { path, executable, ..Self::default() }));
        iter::from_fn(move || {
            let mut content = Vec::with_capacity(reader.limit().min(PIECE_BYTES as u64) as usize);
            match reader.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut content) {
                Ok(0) if first.is_none() => None,
                // A boxed slice gives back the capacity that a short file did not need.
                Ok(_) => {
                    Some(Ok(Self { content: content.into_boxed_slice().into(), ..first.take().unwrap_or_default() }))
                }
                Err(error) => Some(Err(error)),
            }
        })
    }
}

/// Cuts `bytes` into the pieces in which they are sent, without copying them. Empty bytes have no piece.
pub fn split_into_pieces(bytes: Bytes) -> impl Iterator<Item = Bytes> + Send {
    (0..bytes.len()).step_by(PIECE_BYTES).map(move |start| bytes.slice(start..bytes.len().min(start + PIECE_BYTES)))
}
