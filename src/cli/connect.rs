//! Connects a command to the daemon.

use std::path::Path;

use anvil_client::{Client, ClientError};

use super::terminal::Spinner;

/// Connects, and shows progress if a daemon has to be started first.
pub async fn connect(socket: Option<&Path>) -> Result<Client, ClientError> {
    let spinner = Spinner::default();
    Client::find_or_start(socket, &|line| spinner.report(line)).await
}
