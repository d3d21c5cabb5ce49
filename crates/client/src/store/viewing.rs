//! Opens files as grids, each in a confined inspector.

use std::fs::File;

use anvil_inspector::{FileSource, Viewer};
use anvil_jail::JailUser;
use anvil_protocol::{Diff, DiffFile};
use anvil_sheets::grid::GridRequest;
use bytes::Bytes;

use super::{StoredFile, StoredRun};
use crate::ClientError;

impl StoredRun {
    /// What `view_diff` needs of one of this run's diffs. It is much smaller than the diff.
    pub fn grid_request(&self, diff: &Diff) -> GridRequest {
        let options = &self.record.diff_options.requested;
        GridRequest::of_diff(diff, [options.old.clone(), options.new.clone()])
    }

    pub async fn view_diff(&self, request: &GridRequest) -> Result<Viewer, ClientError> {
        let reviewed = StoredFile::of(&request.new);
        let old = request.old.as_ref().map(|old| self.input(&old.name)).transpose()?.map(|old| self.input_source(old));
        let new = self.output_source(&reviewed);
        let files = Vec::from_iter(old.iter().chain([&new]));
        Ok(Viewer::open(JailUser::choose(None)?, request, &files).await?)
    }

    pub async fn view_input(&self, name: &str) -> Result<Viewer, ClientError> {
        let file = self.input(name)?;
        view(name, file.size, &self.input_source(file)).await
    }

    pub async fn view_output(&self, name: &str) -> Result<Viewer, ClientError> {
        let file = self.output(name)?;
        view(name, file.size, &self.output_source(file)).await
    }

    /// Opens an input as the run was given it.
    pub fn open_input(&self, name: &str) -> Result<File, ClientError> {
        let input = self.input(name)?;
        self.open_original(input).map_err(|cause| ClientError::Stored { path: self.original_path(input), cause })
    }
}

/// Opens a file that is in no run yet.
pub async fn view_bytes(name: &str, content: Bytes) -> Result<Viewer, ClientError> {
    view(name, content.len() as u64, &FileSource::of_bytes(name, content)).await
}

async fn view(name: &str, size: u64, source: &FileSource<'_>) -> Result<Viewer, ClientError> {
    let request = GridRequest::of_file(DiffFile { name: name.to_owned(), size, ..DiffFile::default() });
    Ok(Viewer::open(JailUser::choose(None)?, &request, &[source]).await?)
}
