//! `anvil mcp` and `anvil console`.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use super::{
    Failure,
    options::{InputOptions, ModelOptions, RunOptions},
    terminal,
};
use crate::{console, mcp};

#[derive(clap::Args)]
pub struct McpArgs {
    /// A directory whose files the model may name, besides the client's roots. Repeat it for more than one
    #[arg(long = "root", value_name = "DIR")]
    roots: Vec<PathBuf>,
    #[command(flatten)]
    inputs: InputOptions,
    #[command(flatten)]
    options: RunOptions,
}

#[derive(clap::Args)]
pub struct ConsoleArgs {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    #[command(flatten)]
    model: ModelOptions,
    #[command(flatten)]
    options: RunOptions,
}

pub async fn mcp(socket: Option<PathBuf>, args: McpArgs) -> Result<ExitCode, Failure> {
    let roots = mcp::Roots::from_flags(&args.roots).map_err(Failure::usage)?;
    mcp::serve(socket, args.options.spec(""), roots, args.inputs.hidden()).await.map_err(Failure::internal)?;
    Ok(ExitCode::SUCCESS)
}

pub async fn console(socket: Option<PathBuf>, args: ConsoleArgs) -> Result<ExitCode, Failure> {
    super::run::connect(socket.as_deref()).await?;
    let (port, reply_timeout) = (args.port.unwrap_or(0), Duration::from_secs(args.model.reply_timeout.into()));
    let settings = console::Settings { socket, spec: args.options.spec(""), model: args.model.choice(), reply_timeout };
    let unusable = |error| Failure::usage(format_args!("cannot listen on port {port}: {error}"));
    let (link, serving) = console::listen(port, settings).await.map_err(unusable)?;
    terminal::tell("open this link, and keep it to yourself; Ctrl-C ends the console");
    terminal::print(&link)?;
    tokio::select! {
        served = serving => served.map_err(Failure::internal)?,
        _ = tokio::signal::ctrl_c() => {}
    }
    Ok(ExitCode::SUCCESS)
}
