//! Builds a `File`.

use prost::bytes::Bytes;

use crate::File;

impl File {
    /// A file that is not executable. With an empty `path`, it is the next piece of the previous file.
    pub fn piece(path: impl Into<String>, content: impl Into<Bytes>) -> Self {
        Self { path: path.into(), content: content.into(), executable: false }
    }
}
