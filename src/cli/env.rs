//! `anvil env`.

use std::{path::Path, process::ExitCode};

use anvil_client::{Client, ClientError, Environment, UserDirs};
use anvil_policy::{Config, escape_line};

use super::{
    failure::Failure,
    terminal::{self, Spinner, notify},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Install packages. They are trusted: their own code runs outside any jail
    Add {
        /// What pip takes, such as duckdb or "polars>=1"
        #[arg(required = true, value_name = "PACKAGE")]
        packages: Vec<String>,
    },
    /// List the installed packages, with their versions
    List {
        /// Print one JSON array
        #[arg(long)]
        json: bool,
    },
    /// Uninstall packages that no other package needs
    Remove {
        /// As `anvil env list` names it
        #[arg(required = true, value_name = "PACKAGE")]
        packages: Vec<String>,
    },
}

pub async fn env(socket: Option<&Path>, command: Command) -> Result<ExitCode, Failure> {
    let dirs = UserDirs::find()?;
    if let Some(python) = Config::load_if_present(&dirs.config()).map_err(ClientError::from)?.configured_python() {
        let advice = match command {
            Command::Add { .. } => "install with its own pip, then run `anvil reload`",
            Command::List { .. } => "list its packages with its own pip",
            Command::Remove { .. } => "uninstall with its own pip, then run `anvil reload`",
        };
        return Err(Failure::usage(format_args!("Anvil is set to use {}: {advice}", python.display())));
    }
    let environment = dirs.environment();
    match command {
        Command::List { json } => return list(&environment, json),
        Command::Add { packages } => {
            with_spinner(|spinner| environment.add(&as_strs(&packages), &|line| spinner.report(line)))?;
            notify(&format!("added {}", packages.join(", ")));
        }
        Command::Remove { packages } => {
            with_spinner(|spinner| environment.remove(&as_strs(&packages), &|line| spinner.report(line)))?;
            notify(&format!("removed {}", packages.join(", ")));
        }
    }
    reload_daemon(socket, &environment).await?;
    Ok(ExitCode::SUCCESS)
}

fn list(environment: &Environment, as_json: bool) -> Result<ExitCode, Failure> {
    let packages = with_spinner(|spinner| environment.list(&|line| spinner.report(line)))?;
    if as_json {
        return terminal::print_json(&packages).map(|()| ExitCode::SUCCESS);
    }
    let width = packages.iter().map(|package| package.name.len()).max().unwrap_or_default();
    for package in packages {
        terminal::print(&escape_line(&format!("{:width$}  {}", package.name, package.version)))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A reload gives new runs and sessions the packages as they are now, and leaves open sessions alone.
async fn reload_daemon(socket: Option<&Path>, environment: &Environment) -> Result<(), ClientError> {
    let client = match Client::find(socket).await {
        Err(ClientError::NotListening(_)) => return Ok(()),
        connected => connected?,
    };
    let (socket, python) = (client.socket.display(), &client.status.python);
    if environment.has_interpreter(Path::new(python)) {
        client.reload().await?;
    } else {
        notify(&format!("the daemon on {socket} uses {python}, so its runs will not see this change"));
    }
    Ok(())
}

/// The spinner is gone by the time that this returns, so that it cannot overwrite what is printed next.
fn with_spinner<T, E: Into<ClientError>>(work: impl FnOnce(&Spinner) -> Result<T, E>) -> Result<T, ClientError> {
    work(&Spinner::default()).map_err(Into::into)
}

fn as_strs(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}
