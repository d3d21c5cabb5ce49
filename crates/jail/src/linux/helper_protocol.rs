//! How the launcher and the keeper answer the daemon. Each answer is `Ok` with a value, or the step that failed.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    process::ExitCode,
};

use nix::sys::stat::{Mode, umask};
use serde::{Serialize, de::DeserializeOwned};

use super::channel::{self, Channel};
use crate::{
    error::{Step, StepError},
    sys,
};

/// Runs a helper's `main` with its channel to the daemon, and reports a failure there.
pub fn run(main: fn(BorrowedFd) -> Result<(), StepError>) -> ExitCode {
    umask(Mode::from_bits_truncate(0o022));
    let daemon = io::stdin();
    match sys::close_stray_descriptors().step("close stray descriptors").and_then(|()| main(daemon.as_fd())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // If this fails, the daemon has gone and there is nobody to tell.
            let _ = channel::send(daemon.as_fd(), &Err::<(), _>(error), &[]);
            ExitCode::FAILURE
        }
    }
}

pub fn send_answer(daemon: BorrowedFd, value: impl Serialize, descriptors: &[OwnedFd]) -> Result<(), StepError> {
    let descriptors: Vec<_> = descriptors.iter().map(OwnedFd::as_fd).collect();
    channel::send(daemon, &Ok::<_, ()>(value), &descriptors).step("answer the daemon")
}

/// `step` names the failure if the helper dies without an answer.
pub async fn receive_answer<T: DeserializeOwned>(helper: &Channel, step: &str) -> Result<(T, Vec<OwnedFd>), StepError> {
    let (answer, descriptors): (Result<T, StepError>, _) = helper.receive().await.step(step)?;
    Ok((answer?, descriptors))
}
