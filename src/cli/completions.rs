//! `anvil completions`.

use std::process::ExitCode;

use clap_complete::Shell;

use super::{failure::Failure, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The shell that is to load the script
    shell: Shell,
}

pub fn completions(mut anvil: clap::Command, args: &Args) -> Result<ExitCode, Failure> {
    // clap_complete panics if a write fails, so it does not get stdout.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut anvil, "anvil", &mut script);
    terminal::print(String::from_utf8_lossy(&script).trim_end())?;
    Ok(ExitCode::SUCCESS)
}
