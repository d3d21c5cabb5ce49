//! `anvil stop`.

use std::{path::Path, process::ExitCode};

use anvil_client::{Client, ClientError};

use super::{failure::Failure, terminal};

pub async fn stop(socket: Option<&Path>) -> Result<ExitCode, Failure> {
    terminal::notify(match Client::find(socket).await {
        Err(ClientError::NotListening(_)) => "no daemon is running",
        connected => connected?.stop().await.map(|()| "the daemon has stopped")?,
    });
    Ok(ExitCode::SUCCESS)
}
