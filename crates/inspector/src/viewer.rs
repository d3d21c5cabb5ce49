//! An inspector that keeps one file, or one pair of files, as a grid.

use anvil_jail::{JailUser, Step, StepError};
use anvil_policy::MB;
use anvil_sheets::grid::{GridQuery, GridRequest};
use serde_json::Value;
use tokio::time::{Instant, timeout};

use crate::{
    FileSource,
    child::VIEWER,
    process::{FILE_TIMEOUT, FileRequest, InspectorProcess},
};

const STEP: &str = "show the file";
/// Enough for the largest window.
const MAX_ANSWER_BYTES: usize = 64 * MB as usize;

/// Dropping this ends the inspector.
pub struct Viewer(InspectorProcess);

impl Viewer {
    /// `files` are those of the request: the old one, if it has one, and then the new one.
    pub async fn open(user: JailUser, request: &GridRequest, files: &[&FileSource<'_>]) -> Result<Self, StepError> {
        let deadline = Instant::now() + FILE_TIMEOUT;
        let request = FileRequest { step: STEP, message: request, files, max_reply_bytes: MAX_ANSWER_BYTES, deadline };
        // Linux kills an inspector when the thread that started it ends. The caller's may, but the runtime's does not.
        let starting = async { tokio::spawn(InspectorProcess::start(VIEWER, user)).await.step(STEP)? };
        let (problem, _, inspector) = request.send_and_keep::<Option<String>>(starting).await?;
        problem.map_or(Ok(Self(inspector)), |problem| Err(StepError::new(STEP, problem)))
    }

    /// The inner error says what is wrong with the query. After an outer one, the viewer is of no more use.
    pub async fn ask(&mut self, query: &GridQuery) -> Result<Result<Value, String>, StepError> {
        self.0.control.queue(query);
        match timeout(FILE_TIMEOUT, self.0.control.receive()).await.step(STEP)? {
            Ok(answer) => Ok(answer),
            Err(_) => Err(self.0.explain_exit(STEP).await),
        }
    }
}
