//! `anvil exec`.

use std::{
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anvil_protocol::{Outcome, RunRequest};
use rustix::fs::{FileType, fstat};

use super::{
    failure::{self, Failure},
    job::JobOptions,
};

#[derive(clap::Args)]
#[command(mut_arg("profile", |profile| profile.default_value(RunRequest::WORKBENCH_PROFILE)))]
pub struct Args {
    /// Files and directories to copy into the working directory, each under its own name
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The program and its arguments. For a pipeline, use `sh -c`
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<String>,
    #[command(flatten)]
    pub job: JobOptions,
}

pub async fn exec(socket: Option<&Path>, Args { files, command, job }: Args) -> Result<ExitCode, Failure> {
    // A terminal or /dev/null gives the command nothing.
    let is_device = fstat(io::stdin()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode) == FileType::CharacterDevice);
    let request = RunRequest { stdin_on_request: !is_device, ..job.options.request("").with_command(command) };
    let result = job.run(socket, request, &files).await?;
    Ok(match (result.outcome, result.exit_code, result.signal) {
        (Outcome::Error, Some(code), _) => ExitCode::from(code as u8),
        (Outcome::Crashed, _, Some(signal)) => ExitCode::from(128 | signal as u8),
        (outcome, ..) => failure::exit_code(outcome),
    })
}
