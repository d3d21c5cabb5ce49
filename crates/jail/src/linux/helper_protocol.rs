//! The helpers that only Linux has, and how an inspector locks itself in.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    path::{Path, PathBuf},
    process::{ExitCode, Output, Stdio},
};

use nix::sys::{
    prctl,
    resource::{Resource, getrlimit, setrlimit},
    signal::Signal,
    stat::{Mode, umask},
};

use super::{Channel, channel, keeper, launcher, seccomp, sys};
use crate::{JailUser, Program, Step, StepError, helper::command};

pub const KEEPER: &str = "anvil-keeper";
pub const LAUNCHER: &str = "anvil-launcher";
pub const UNPRIVILEGED: &str = "anvil-unprivileged";

/// This path still leads to the running binary after an upgrade has replaced it.
pub fn own_binary() -> PathBuf {
    "/proc/self/exe".into()
}

pub fn run_own_helper(name: &str) -> Option<ExitCode> {
    let job = match name {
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
    let (channel, theirs) = Channel::pair().step(&step)?;
    let child = command(UNPRIVILEGED, theirs).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().step(&step)?;
    // The pass lets it find an interpreter in root's home.
    channel.send(&(user.with_pass(), Program::inheriting(path, args)), &[]).await.step(&step)?;
    let output = child.wait_with_output().await.step(&step)?;
    match channel.receive::<Result<(), StepError>>().await {
        Ok((Err(error), _)) => Err(error),
        _ => Ok(output),
    }
}

pub fn allow_only_computation(user: JailUser, memory_bytes: u64, stack_bytes: u64) -> Result<(), StepError> {
    user.assume(&[])?;
    // It holds a user's code, which must reach no core file.
    prctl::set_dumpable(false).step("become non-dumpable")?;
    prctl::set_pdeathsig(Signal::SIGKILL).step("tie this process to the daemon")?;
    for (resource, bytes) in [(Resource::RLIMIT_AS, memory_bytes), (Resource::RLIMIT_STACK, stack_bytes)] {
        let capped = getrlimit(resource).and_then(|(_, most)| setrlimit(resource, bytes.min(most), bytes.min(most)));
        capped.step("cap the helper's memory")?;
    }
    seccomp::allow_only_computation()
}
