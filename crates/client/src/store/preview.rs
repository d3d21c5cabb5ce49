//! Previews a stored run's files, each in a confined inspector.

use anvil_inspector::{is_merged, preview};
use anvil_jail::JailUser;
use anvil_protocol::Diff;
use anvil_sheets::{Preview, PreviewLimits};

use super::{StoredFile, StoredRun};
use crate::ClientError;

impl StoredRun {
    pub async fn preview_input(&self, name: &str, limits: PreviewLimits) -> Result<Preview, ClientError> {
        Ok(preview(JailUser::choose(None)?, &self.input_source(self.input(name)?), limits).await)
    }

    /// Previews the new file of one of this run's diffs.
    pub async fn preview_reviewed(&self, diff: &Diff, limits: PreviewLimits) -> Result<Preview, ClientError> {
        let merged = StoredFile::of(&diff.new);
        let file = if is_merged(diff) { &merged } else { self.output(&diff.new.name)? };
        Ok(preview(JailUser::choose(None)?, &self.output_source(file), limits).await)
    }

    pub async fn preview_output(&self, name: &str, limits: PreviewLimits) -> Result<Preview, ClientError> {
        Ok(preview(JailUser::choose(None)?, &self.output_source(self.output(name)?), limits).await)
    }
}
