//! `anvil man`.

use std::{fs, path::PathBuf, process::ExitCode};

use super::{failure::Failure, terminal::notify};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write anvil.1, anvil-run.1 and the others, such as ~/.local/share/man/man1
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn man(anvil: clap::Command, Args { out }: &Args) -> Result<ExitCode, Failure> {
    let written = fs::create_dir_all(out).and_then(|()| clap_mangen::generate_to(anvil, out));
    written.map_err(|error| Failure::usage(format_args!("cannot write to {}: {error}", out.display())))?;
    notify(&format!("wrote the man pages to {}", out.display()));
    Ok(ExitCode::SUCCESS)
}
