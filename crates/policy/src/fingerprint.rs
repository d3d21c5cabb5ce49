//! Computes the size and SHA-256 of a file while it is being streamed.

use std::io::{self, Read, Write};

use sha2::{Digest, Sha256};

#[derive(Clone, Default)]
pub struct Fingerprint {
    pub size: u64,
    hasher: Sha256,
}

impl Fingerprint {
    /// Copies all of `source` to `copy`, and returns its fingerprint.
    pub fn of_copy(mut source: impl Read, mut copy: impl Write) -> io::Result<Self> {
        let mut fingerprint = Self::default();
        let mut piece = Vec::new();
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

    /// The hash of the bytes so far, in hexadecimal.
    pub fn sha256(&self) -> String {
        hex::encode(self.hasher.clone().finalize())
    }

    /// The size and the hash.
    pub fn finish(&self) -> (u64, String) {
        (self.size, self.sha256())
    }
}
