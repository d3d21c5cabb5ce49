//! `anvil stop`.

use std::{path::Path, process::ExitCode};

use anvil_client::{Client, ClientError};

use super::{failure::Failure, terminal};

pub async fn stop(socket: Option<&Path>) -> Result<ExitCode, Failure> {
    let was_running = stop_if_running(Client::find(socket).await).await?;
    terminal::notify(if was_running { "the daemon has stopped" } else { "no daemon is running" });
    Ok(ExitCode::SUCCESS)
}

/// Takes the result of connecting. Returns whether there was a daemon to stop.
pub async fn stop_if_running(connected: Result<Client, ClientError>) -> Result<bool, ClientError> {
    match connected {
        Err(ClientError::NotListening(_)) => Ok(false),
        connected => connected?.stop().await.map(|()| true),
    }
}
