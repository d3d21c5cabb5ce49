//! `anvil verify`.

use std::{path::Path, process::ExitCode};

use anvil_policy::escape_line;
use anvil_protocol::RunRequest;

use super::{connect::connect, failure::Failure, terminal};
use crate::verify;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// The profile to try. It must allow layers to be skipped
    #[arg(long, value_name = "NAME", default_value = RunRequest::DEFAULT_PROFILE)]
    profile: String,
}

pub async fn verify(socket: Option<&Path>, args: Args) -> Result<ExitCode, Failure> {
    let client = connect(socket).await?;
    let report = tokio::select! {
        report = verify::verify(&client, &args.profile) => report.map_err(Failure::internal)?,
        // Returning, unlike dying of the signal, drops the canaries and so removes their files.
        _ = tokio::signal::ctrl_c() => return Err(anvil_client::ClientError::Cancelled.into()),
    };
    if args.json {
        terminal::print_json(&report)?;
    } else {
        for check in &report.checks {
            let verdict = if check.passed { "ok  " } else { "FAIL" };
            terminal::print(&escape_line(&format!("{verdict}  {:25} {}", check.name, check.detail)))?;
        }
        let passed = report.checks.iter().filter(|check| check.passed).count();
        let total = report.checks.len();
        let summary = format!(
            "{passed} of {total} checks passed in {:.1} s, under the '{}' isolation",
            report.seconds, report.isolation
        );
        terminal::print(&escape_line(&summary))?;
    }
    Ok(if report.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
