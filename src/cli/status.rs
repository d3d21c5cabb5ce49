//! `anvil status`.

use std::{path::Path, process::ExitCode};

use anvil_client::{Client, ClientError};
use anvil_policy::{Megabytes, escape_line};
use anvil_protocol::StatusResponse;
use serde::Serialize;

use super::{connect::connect, failure::Failure, terminal};

#[derive(Serialize)]
struct StatusJson<'a> {
    socket: String,
    #[serde(flatten)]
    status: &'a StatusResponse,
}

pub async fn status(socket: Option<&Path>, as_json: bool) -> Result<ExitCode, Failure> {
    let client = match Client::find(socket).await {
        // Start a daemon, since only a running daemon has probed which isolation this machine allows.
        Err(ClientError::NotListening(_)) => connect(socket).await?,
        connected => connected?,
    };
    let (socket, status) = (client.socket.display().to_string(), client.status().await?);
    if as_json {
        terminal::print_json(&StatusJson { socket, status: &status })?;
    } else {
        for (label, text) in rows(&socket, &status) {
            terminal::print(&format!("{label:<10} {}", escape_line(&text)))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Each row's label and text. An empty label continues the row above.
fn rows(socket: &str, status: &StatusResponse) -> Vec<(&'static str, String)> {
    let StatusResponse { version, pid, running, max_running, queued, max_queued, .. } = status;
    let mut rows = vec![
        ("daemon", format!("{version}, pid {pid}, on {socket}")),
        ("isolation", format!("{}, as uid {}", status.isolation, status.jail_uid)),
    ];
    rows.extend(
        status.rejected.iter().map(|isolation| ("", format!("not {}: {}", isolation.isolation, isolation.reason))),
    );
    rows.extend(status.notices.iter().map(|notice| ("", notice.clone())));
    rows.extend([
        ("python", format!("{} at {}", status.python_version, status.python)),
        (
            "memory",
            format!(
                "sampled every 20 ms; hard stop: {}; {} for all runs",
                status.memory_backstop,
                Megabytes(status.memory_budget_bytes)
            ),
        ),
        ("runs", format!("{running} of {max_running} running, {queued} of {max_queued} waiting")),
        ("sessions", format!("{} of {} open", status.sessions, status.max_sessions)),
    ]);
    for profile in &status.profiles {
        let warm = profile.template_pid.map(|_| format!("warm, with {}", profile.preloaded.join(", ")));
        let warm = warm.or(profile.light_template_pid.map(|_| "warm, with the standard library".to_owned()));
        rows.push(("profile", format!("{}: {}", profile.name, warm.as_deref().unwrap_or("starts when first used"))));
        let learned =
            profile.learned.iter().map(|template| format!("also warm with {}", template.libraries.join(", ")));
        rows.extend(learned.map(|line| ("", line)));
        rows.extend(profile.notices.iter().map(|notice| ("", notice.clone())));
    }
    rows
}
