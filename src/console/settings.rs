//! What the user started the console with.

use std::{path::PathBuf, time::Duration};

use anvil_client::{Client, ClientError};
use anvil_protocol::RunRequest;

use crate::agent::ModelChoice;

pub struct ConsoleSettings {
    pub socket: Option<PathBuf>,
    /// The profile, limits and capabilities for every run.
    pub policy: RunRequest,
    pub model: ModelChoice,
    pub reply_timeout: Duration,
    pub context_tokens: Option<u32>,
}

impl ConsoleSettings {
    /// Each call makes its own connection, since the daemon exits when it is idle.
    pub(super) async fn connect(&self) -> Result<Client, ClientError> {
        Client::find_or_start(self.socket.as_deref(), &|_| {}).await
    }
}
