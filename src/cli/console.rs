//! `anvil console`.

use std::{path::PathBuf, process::ExitCode};

use super::{
    connect::connect,
    failure::Failure,
    options::{ModelOptions, RunOptions},
    terminal,
};
use crate::console;

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    #[command(flatten)]
    model: ModelOptions,
    #[command(flatten)]
    options: RunOptions,
}

pub async fn console(socket: Option<PathBuf>, args: Args) -> Result<ExitCode, Failure> {
    // Connect now, so that a daemon which cannot start is reported on the terminal.
    connect(socket.as_deref()).await?;
    let port = args.port.unwrap_or(0);
    let settings = console::ConsoleSettings {
        socket,
        policy: args.options.request(""),
        model: args.model.choice(),
        reply_timeout: args.model.reply_timeout(),
        context_tokens: args.model.context_tokens,
    };
    let cannot_listen = |error| Failure::usage(format_args!("cannot listen on port {port}: {error}"));
    let (link, serving) = console::listen(port, settings).await.map_err(cannot_listen)?;
    terminal::notify("open this link, and keep it to yourself; Ctrl-C ends the console");
    terminal::print(&link)?;
    tokio::select! {
        served = serving => served.map_err(Failure::internal)?,
        _ = tokio::signal::ctrl_c() => {}
    }
    Ok(ExitCode::SUCCESS)
}
