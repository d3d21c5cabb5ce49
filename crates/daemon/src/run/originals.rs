//! Keeps a copy of a run's inputs where the jail cannot reach it, so that the outputs can be compared with them.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    ops::Range,
    os::unix::fs::FileExt,
};

use anvil_inspector::FileSource;
use anvil_policy::{Fingerprint, Megabytes, RelativePath};
use anvil_sheets::MAX_FILE_BYTES;

use crate::execution::Workspace;

#[derive(Default)]
pub struct Originals {
    /// All the inputs, one after another, in a file with no name.
    spool: Option<File>,
    spool_bytes: u64,
    /// Where each input is in the spool. An input that did not fit has no range.
    ranges: Vec<(RelativePath, Option<Range<u64>>)>,
    fingerprints: BTreeMap<RelativePath, Fingerprint>,
}

impl Originals {
    /// Begins a file, or with no path continues the previous one.
    pub fn add(&mut self, path: Option<RelativePath>, content: &[u8]) {
        self.ranges.extend(path.map(|path| (path, Some(self.spool_bytes..self.spool_bytes))));
        let Some((_, kept)) = self.ranges.last_mut() else { return };
        let Some(range) = kept.take() else { return };
        if self.spool.is_none() {
            self.spool = anonymous_file().ok();
        }
        let end = range.end + content.len() as u64;
        if end <= MAX_FILE_BYTES
            && self.spool.as_ref().is_some_and(|spool| spool.write_all_at(content, range.end).is_ok())
        {
            *kept = Some(range.start..end);
            self.spool_bytes = end;
        } else {
            self.spool_bytes = range.start;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    /// Call this after the last input, and before any code runs.
    pub fn note_fingerprints(&mut self, workspace: &Workspace) {
        self.fingerprints = workspace.fingerprints().map(|(path, content)| (path.clone(), content.clone())).collect();
    }

    pub fn sources(&self) -> Vec<FileSource<'_>> {
        let sources = self.ranges.iter().filter_map(|(path, range)| {
            let open = move || match (&self.spool, range) {
                (Some(spool), Some(range)) => Ok(RangeReader { file: spool, unread: range.clone() }),
                _ => Err(io::Error::other(format!("the inputs are more than {}", Megabytes(MAX_FILE_BYTES)))),
            };
            Some(FileSource::new(path.as_str(), self.fingerprints.get(path)?.finish(), open))
        });
        sources.collect()
    }
}

/// On Linux the file stays in memory. macOS has no such file, so there it is an unlinked temporary file.
fn anonymous_file() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::memfd_create("anvil", rustix::fs::MemfdFlags::CLOEXEC)?.into());
    #[cfg(not(target_os = "linux"))]
    tempfile::tempfile()
}

struct RangeReader<'a> {
    file: &'a File,
    unread: Range<u64>,
}

impl Read for RangeReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min((self.unread.end - self.unread.start) as usize);
        let count = self.file.read_at(&mut buffer[..length], self.unread.start)?;
        self.unread.start += count as u64;
        Ok(count)
    }
}
