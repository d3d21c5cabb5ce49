//! Previews a stored run's files, each in a confined inspector.

use anvil_inspector::preview;
use anvil_jail::JailUser;
use anvil_sheets::{Preview, PreviewLimits};

use super::StoredRun;
use crate::ClientError;

impl StoredRun {
    pub async fn preview_input(&self, name: &str, limits: PreviewLimits) -> Result<Preview, ClientError> {
        Ok(preview(JailUser::choose(None)?, &self.input_source(self.input(name)?), limits).await)
    }

    pub async fn preview_output(&self, name: &str, limits: PreviewLimits) -> Result<Preview, ClientError> {
        Ok(preview(JailUser::choose(None)?, &self.output_source(self.output(name)?), limits).await)
    }
}
