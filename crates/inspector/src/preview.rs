//! Reads the first rows or lines of a file, in a new inspector.

use anvil_jail::JailUser;
use anvil_policy::MB;
use anvil_sheets::{Preview, PreviewLimits};
use tokio::time::Instant;

use crate::{
    FileSource,
    child::PREVIEWER,
    process::{FILE_TIMEOUT, FileRequest, InspectorProcess},
};

const MAX_PREVIEW_BYTES: usize = 256 * MB as usize;

/// Returns as much of `file` as `limits` allow. A failure is reported in the preview's `error`.
pub async fn preview(user: JailUser, file: &FileSource<'_>, limits: PreviewLimits) -> Preview {
    let request = FileRequest {
        step: "read the file",
        message: (&file.metadata, limits),
        files: &[file],
        max_reply_bytes: MAX_PREVIEW_BYTES,
        deadline: Instant::now() + FILE_TIMEOUT,
    };
    let reply = request.send(InspectorProcess::start(PREVIEWER, user)).await.map(|(preview, _)| preview);
    let mut preview = reply.unwrap_or_else(|error| Preview { error: error.to_string(), ..Preview::default() });
    file.restore_identity(&mut preview.file);
    preview
}
