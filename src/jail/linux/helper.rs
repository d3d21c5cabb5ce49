//! The daemon re-executes itself for work that needs a process with one thread. Stdin is the helper's channel.

use std::{
    env,
    ffi::OsStr,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::CommandExt,
    },
    path::Path,
    process::{ExitCode, Output, Stdio},
};

use nix::sys::stat::{Mode, umask};
use tokio::process::Command;

use super::{Channel, JailUser, Program, channel, keeper, launcher, sys};
use crate::jail::{Step, StepError};

pub const KEEPER: &str = "anvil-keeper";
pub const LAUNCHER: &str = "anvil-launcher";
const UNPRIVILEGED: &str = "anvil-unprivileged";

/// Does a helper's job, if this process was started as one.
pub fn run_helper() -> Option<ExitCode> {
    let job = match env::args_os().next()?.to_str()? {
        KEEPER => keeper::main,
        LAUNCHER => launcher::main,
        UNPRIVILEGED => launcher::main_unprivileged,
        _ => return None,
    };
    umask(Mode::from_bits_truncate(0o022));
    let channel = io::stdin();
    let done = sys::close_stray_descriptors().step("close stray descriptors").and_then(|()| job(channel.as_fd()));
    Some(done.map_or_else(
        |error| {
            // With the daemon gone there is nobody to tell.
            let _ = channel::send(channel.as_fd(), &Err::<(), _>(error), &[]);
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    ))
}

pub fn command(name: &str, channel: OwnedFd) -> Command {
    // This path still leads to the running binary after an upgrade has replaced it.
    let mut command = std::process::Command::new("/proc/self/exe");
    // In a group of its own, Ctrl-C at the daemon's terminal does not reach it.
    command.arg0(name).env_clear().current_dir("/").process_group(0);
    command.stdin(channel).stdout(Stdio::null()).stderr(Stdio::null());
    let mut command = Command::from(command);
    command.kill_on_drop(true);
    command
}

/// A helper's next answer, or the step at which it failed.
pub async fn answer<T: serde::de::DeserializeOwned>(
    channel: &Channel,
    step: &str,
) -> Result<(T, Vec<OwnedFd>), StepError> {
    let (answer, descriptors): (Result<T, StepError>, _) = channel.receive().await.step(step)?;
    Ok((answer?, descriptors))
}

/// Runs a program of the operator's outside any jail, with the daemon's environment, and never as root.
pub async fn run_unprivileged(user: JailUser, path: &Path, args: &[&str]) -> Result<Output, StepError> {
    let step = format!("run {}", path.display());
    let text = |value: &OsStr| value.to_string_lossy().into_owned();
    // A version manager's shim picks its interpreter by the environment.
    let environment = env::vars_os().map(|(name, value)| (text(&name), text(&value))).collect();
    let program =
        Program { path: path.to_owned(), args: args.iter().map(|&arg| arg.to_owned()).collect(), environment };
    let (channel, theirs) = Channel::pair().step(&step)?;
    let child = command(UNPRIVILEGED, theirs).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().step(&step)?;
    channel.send(&(user, program), &[]).await.step(&step)?;
    let output = child.wait_with_output().await.step(&step)?;
    match channel.receive::<Result<(), StepError>>().await {
        Ok((Err(error), _)) => Err(error),
        _ => Ok(output),
    }
}
