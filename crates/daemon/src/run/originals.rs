//! Keeps a run's inputs as they came, in memory that the jail cannot reach, to compare its outputs with.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    ops::Range,
    os::{fd::AsFd, unix::fs::FileExt},
};

use anvil_inspector::{Differ, FileSource};
use anvil_policy::{Fingerprint, MB, Megabytes, RelativePath};
use anvil_protocol::{Diff, mirrors::Artifact};
use anvil_sheets::MAX_FILE_BYTES;

use crate::execution::workspace::Workspace;

/// With this much listed, a result still fits the 4 MB that gRPC clients accept by default.
pub const ROOM_BYTES: usize = MB as usize;

#[derive(Default)]
pub struct Originals {
    /// All of them, end to end.
    spool: Option<File>,
    length: u64,
    places: Vec<(RelativePath, Option<Range<u64>>)>,
    /// Taken before the code runs.
    fingerprints: BTreeMap<RelativePath, Fingerprint>,
}

struct Slice<'a>(&'a File, Range<u64>);

impl Read for Slice<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min((self.1.end - self.1.start) as usize);
        self.0.read_at(&mut buffer[..most], self.1.start).inspect(|count| self.1.start += *count as u64)
    }
}

impl Originals {
    /// Begins a file, or with no path continues the last one. What does not fit is not kept.
    pub fn add(&mut self, path: Option<RelativePath>, content: &[u8]) {
        self.places.extend(path.map(|path| (path, Some(self.length..self.length))));
        let Some((_, place @ Some(_))) = self.places.last_mut() else { return };
        let fits = self.length + content.len() as u64 <= MAX_FILE_BYTES;
        if self.spool.is_none() {
            self.spool = anvil_jail::anonymous_file().ok();
        }
        if fits && self.spool.as_ref().is_some_and(|spool| spool.write_all_at(content, self.length).is_ok()) {
            self.length += content.len() as u64;
            place.iter_mut().for_each(|place| place.end = self.length);
        } else {
            self.length = place.take().map_or(self.length, |place| place.start);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub fn close(&mut self, workspace: &Workspace) {
        self.fingerprints = workspace.files.iter().map(|(path, file)| (path.clone(), file.content.clone())).collect();
    }

    pub async fn compare(
        &self,
        workspace: &Workspace,
        artifacts: &[Artifact],
        output_directory: &str,
        differ: Differ<'_>,
    ) -> Vec<Diff> {
        let input = |(path, place): &(RelativePath, Option<Range<u64>>)| {
            let place = place.clone();
            let unkept = || io::Error::other(format!("the inputs are more than {}", Megabytes(MAX_FILE_BYTES)));
            let open =
                move || self.spool.as_ref().zip(place.clone()).map(|kept| Slice(kept.0, kept.1)).ok_or_else(unkept);
            Some(FileSource::new(path.as_str(), self.fingerprints.get(path)?.finish(), open))
        };
        let outputs = artifacts.iter().map(|Artifact { path, size, sha256, .. }| {
            FileSource::new(path.as_str(), (*size, sha256.clone()), move || {
                let _ids = workspace.user.for_files();
                anvil_jail::open_beneath(workspace.directory.as_fd(), &path)
            })
        });
        let (inputs, outputs): (Vec<_>, Vec<_>) = (self.places.iter().filter_map(input).collect(), outputs.collect());
        differ.compare_outputs(&inputs, &outputs, output_directory).await.diffs
    }
}
