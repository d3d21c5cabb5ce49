//! Looks into files, through a confined inspector.

use std::io::Cursor;

use anvil_inspector::{FileSource, preview};
use anvil_jail::JailUser;
use anvil_sheets::{Preview, PreviewLimits};

use crate::{ClientError, Inputs, StoredRun};

impl Inputs {
    /// Of the first `count` files.
    pub async fn previews(&self, count: usize, extent: PreviewLimits) -> Result<Vec<Preview>, ClientError> {
        let (user, mut previews) = (JailUser::choose(None)?, Vec::new());
        for (name, content) in self.snapshot()?.contents().take(count) {
            let size = content.len() as u64;
            let subject =
                FileSource::new(name.as_str(), (size, String::new()), move || Ok(Cursor::new(content.clone())));
            previews.push(preview(user, &subject, extent).await);
        }
        Ok(previews)
    }
}

impl StoredRun {
    pub async fn preview_input(&self, name: &str, extent: PreviewLimits) -> Result<Preview, ClientError> {
        match self.record.inputs.iter().find(|file| file.name == name) {
            Some(file) => Ok(preview(JailUser::choose(None)?, &self.input_subject(file), extent).await),
            None => Err(anvil_policy::BadInput::NoSuchInput(name.to_owned()).into()),
        }
    }

    pub async fn preview_output(&self, name: &str, extent: PreviewLimits) -> Result<Preview, ClientError> {
        Ok(preview(JailUser::choose(None)?, &self.output_subject(self.output(name)?), extent).await)
    }
}
