//! The size and SHA-256 of content, taken as it passes.

use std::io::{self, Read, Write};

use sha2::{Digest, Sha256};

#[derive(Clone, Default)]
pub struct Fingerprint {
    pub size: u64,
    hasher: Sha256,
}

impl Fingerprint {
    /// Of all that `source` holds, which is also written to `copy`.
    pub fn of_copy(mut source: impl Read, mut copy: impl Write) -> io::Result<Self> {
        let (mut fingerprint, mut piece) = (Self::default(), Vec::new());
        while source.by_ref().take(1 << 18).read_to_end(&mut piece)? > 0 {
            fingerprint.update(&piece);
            copy.write_all(&piece)?;
            piece.clear();
        }
        Ok(fingerprint)
    }

    pub fn of(source: impl Read) -> io::Result<Self> {
        Self::of_copy(source, io::sink())
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.size += bytes.len() as u64;
        self.hasher.update(bytes);
    }

    pub fn sha256(&self) -> String {
        hex::encode(self.hasher.clone().finalize())
    }

    pub fn finish(&self) -> (u64, String) {
        (self.size, self.sha256())
    }
}
