//! A file to send to an inspector, whether its bytes are on disk or in memory.

use std::io::{self, Read};

use anvil_policy::Fingerprint;
use anvil_protocol::DiffFile;

type Reader<'a> = Box<dyn Read + Send + 'a>;

/// A file's name, size and hash, and a way to read its bytes.
pub struct FileSource<'a> {
    pub(crate) metadata: DiffFile,
    pub(crate) open: Box<dyn Fn() -> io::Result<Reader<'a>> + Send + Sync + 'a>,
}

impl<'a> FileSource<'a> {
    /// `open` must return a reader at the start of the file. It is called each time that the bytes are needed.
    pub fn new<R: Read + Send + 'a>(
        name: &str,
        (size, sha256): (u64, String),
        open: impl Fn() -> io::Result<R> + Send + Sync + 'a,
    ) -> Self {
        let metadata = DiffFile { name: name.to_owned(), size, sha256, ..DiffFile::default() };
        Self { metadata, open: Box::new(move || Ok(Box::new(open()?))) }
    }

    /// A file that is in memory.
    pub fn of_bytes(name: &str, bytes: impl AsRef<[u8]> + Clone + Send + Sync + 'a) -> Self {
        let mut fingerprint = Fingerprint::default();
        fingerprint.update(bytes.as_ref());
        Self::new(name, fingerprint.finish(), move || Ok(io::Cursor::new(bytes.clone())))
    }

    /// The file's bytes, provided that they still have its hash.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match Fingerprint::of_copy((self.open)()?, &mut bytes)?.sha256() == self.metadata.sha256 {
            true => Ok(bytes),
            false => Err(io::Error::other("it changed while it was read")),
        }
    }

    /// Overwrites the name, size and hash that an inspector reported with the true ones. An inspector has parsed
    /// untrusted bytes, so it must not be able to claim that its result is about some other file.
    pub(crate) fn restore_identity(&self, reported: &mut DiffFile) {
        reported.name.clone_from(&self.metadata.name);
        reported.size = self.metadata.size;
        reported.sha256.clone_from(&self.metadata.sha256);
    }
}
