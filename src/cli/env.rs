//! `anvil env`.

use std::process::ExitCode;

use anvil_client::{Client, ClientError, UserDirs};
use anvil_policy::Config;

use super::{
    failure::Failure,
    stop::stop_if_running,
    terminal::{self, Spinner},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Install packages with pip. They are trusted: their own code runs outside any jail
    Add {
        /// What pip takes, such as duckdb or "polars>=1"
        #[arg(required = true, value_name = "PACKAGE")]
        packages: Vec<String>,
    },
}

pub async fn env(Command::Add { packages }: Command) -> Result<ExitCode, Failure> {
    let dirs = UserDirs::find()?;
    if let Some(python) = Config::load_if_present(&dirs.config()).map_err(ClientError::from)?.configured_python() {
        let python = python.display();
        return Err(Failure::usage(format_args!(
            "Anvil is set to use {python}: install with its own pip, then run `anvil stop`"
        )));
    }
    let spinner = Spinner::default();
    let names: Vec<_> = packages.iter().map(String::as_str).collect();
    dirs.environment().install(&names, &|line| spinner.report(line)).map_err(ClientError::from)?;
    drop(spinner);
    // A running daemon has the old libraries preloaded, so stop it. The next run starts a new daemon.
    stop_if_running(Client::connect(&dirs.socket()).await).await?;
    terminal::notify(&format!("added {}", names.join(", ")));
    Ok(ExitCode::SUCCESS)
}
