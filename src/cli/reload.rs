//! `anvil reload`. It does not start a daemon.

use std::{path::Path, process::ExitCode};

use anvil_client::Client;

use super::{failure::Failure, terminal::notify};

pub async fn reload(socket: Option<&Path>) -> Result<ExitCode, Failure> {
    let needs_restart = Client::find(socket).await?.reload().await?;
    notify("new runs get the configuration, profiles and packages as they are now");
    if !needs_restart.is_empty() {
        notify(&format!("these take effect only after a restart: {}", needs_restart.join(", ")));
    }
    Ok(ExitCode::SUCCESS)
}
