//! `anvil ps` and `anvil cancel`, for live runs. Neither starts a daemon.

use std::{path::Path, process::ExitCode};

use anvil_client::{Client, ClientError};
use anvil_policy::{Megabytes, escape_line};
use anvil_protocol::LiveRun;

use super::{failure::Failure, terminal};

pub async fn ps(socket: Option<&Path>, as_json: bool) -> Result<ExitCode, Failure> {
    let runs = match Client::find(socket).await {
        Err(ClientError::NotListening(_)) if socket.is_none() => Vec::new(),
        connected => connected?.list().await?,
    };
    if as_json {
        return terminal::print_json(&runs).map(|()| ExitCode::SUCCESS);
    }
    terminal::print(&format!(
        "{:12}  {:>10}  {:7}  {:>9}  {:>10}  PROFILE",
        "RUN_ID", "UID", "STATE", "AGE", "MEMORY"
    ))?;
    for LiveRun { run_id, uid, profile, state, age_seconds, memory_bytes } in runs {
        let memory = Megabytes(memory_bytes).to_string();
        terminal::print(&escape_line(&format!(
            "{run_id}  {uid:10}  {state:7}  {age_seconds:7.1} s  {memory:>10}  {profile}"
        )))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn cancel(socket: Option<&Path>, run_id: String) -> Result<ExitCode, Failure> {
    Client::find(socket).await?.cancel(run_id).await?;
    Ok(ExitCode::SUCCESS)
}
