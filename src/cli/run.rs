//! `anvil run`.

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anvil_protocol::RunRequest;

use super::{
    failure::{self, Failure},
    job::JobOptions,
    text_files,
};

#[derive(clap::Args)]
pub struct Args {
    /// The Python script, or - for stdin
    script: PathBuf,
    /// Files and directories to copy into the working directory, each under its own name
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What the script finds in sys.argv
    #[arg(last = true, value_name = "ARG")]
    args: Vec<String>,
    #[command(flatten)]
    pub job: JobOptions,
}

pub async fn run(socket: Option<&Path>, Args { script, files, args, job }: Args) -> Result<ExitCode, Failure> {
    let mut request = text_files::read_script(&script, |code| RunRequest { args, ..job.options.request(code) })?;
    request.stdin_on_request = !(io::stdin().is_terminal() || text_files::is_stdin(&script));
    Ok(failure::exit_code(job.run(socket, request, &files).await?.outcome))
}
