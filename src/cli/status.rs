//! `anvil status` and `anvil stop`.

use std::{path::Path, process::ExitCode};

use anvil_client::{Client, ClientError};
use anvil_policy::{Megabytes, inert_line};
use anvil_protocol::StatusResponse;
use serde::Serialize;

use super::{Failure, run::connect, terminal};

#[derive(Serialize)]
struct Report<'a> {
    socket: String,
    #[serde(flatten)]
    status: &'a StatusResponse,
}

pub async fn status(socket: Option<&Path>, as_json: bool) -> Result<ExitCode, Failure> {
    let Client { socket, status, .. } = match Client::find(socket).await {
        // The isolation is known only by trying it, which takes a daemon.
        Err(ClientError::NotListening(_)) => connect(socket).await?,
        found => found?,
    };
    let report = Report { socket: socket.display().to_string(), status: &status };
    if as_json {
        terminal::print_json(&report)?;
        return Ok(ExitCode::SUCCESS);
    }
    let StatusResponse { version, pid, running, max_running, queued, max_queued, .. } = &status;
    let mut rows = vec![
        ("daemon", format!("{version}, pid {pid}, on {}", report.socket)),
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
        rows.push(("profile", format!("{}: {}", profile.name, warm.as_deref().unwrap_or("starts when first used"))));
        rows.extend(profile.notices.iter().map(|notice| ("", notice.clone())));
    }
    for (label, text) in rows {
        terminal::print(&format!("{label:<10} {}", inert_line(&text)))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn stop(socket: Option<&Path>) -> Result<ExitCode, Failure> {
    let was_running = stop_if_running(Client::find(socket).await).await?;
    terminal::tell(if was_running { "the daemon has stopped" } else { "no daemon is running" });
    Ok(ExitCode::SUCCESS)
}

pub async fn stop_if_running(found: Result<Client, ClientError>) -> Result<bool, ClientError> {
    match found {
        Err(ClientError::NotListening(_)) => Ok(false),
        found => found?.stop().await.map(|()| true),
    }
}
