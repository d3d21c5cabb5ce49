//! A helper that forks a new parser for each request, which is quicker than starting one. It never reads a user's file.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
};

use nix::{
    sched::CloneFlags,
    sys::{prctl, signal::Signal},
    unistd::{ForkResult, dup2_stdin, dup2_stdout},
};
use rustix::process::{PidfdFlags, getpid, pidfd_open};

use crate::{
    error::{Step, StepError},
    linux::channel::{self, Channel, receive_answer, send_answer},
    parser_sandbox,
    processes::{Process, helper::Server},
    sys,
    user::JailUser,
};

const STEP: &str = "fork an inspector";

/// Dropping it kills the server and its parsers.
pub struct ParserServer {
    channel: Channel,
    process: Server,
}

/// Dropping it kills the parser.
pub struct ForkedParser(Process);

impl ParserServer {
    /// The helper `name` must pass `fork_for_each_request` to `parser_sandbox::confine`.
    pub fn start(name: &str, user: JailUser) -> Result<Self, StepError> {
        let (channel, helper_end) = Channel::pair().step(STEP)?;
        Ok(Self { channel, process: Server::watch(parser_sandbox::spawn(name, user, helper_end)?) })
    }

    pub fn has_ended(&self) -> bool {
        self.process.has_ended()
    }

    /// The parser gets `channel` as its stdin and stdout.
    pub async fn fork(&self, channel: OwnedFd) -> Result<ForkedParser, StepError> {
        let (answers, parser_end) = Channel::pair().step(STEP)?;
        self.channel.send(&(), &[channel.as_fd(), parser_end.as_fd()]).await.step(STEP)?;
        drop((channel, parser_end));
        let ((), mut pidfd) = receive_answer(&answers, STEP).await?;
        Ok(ForkedParser(Process::new(0, pidfd.pop().ok_or("no pidfd came").step(STEP)?).step(STEP)?))
    }
}

impl Drop for ForkedParser {
    fn drop(&mut self) {
        self.0.kill();
    }
}

/// Returns `Ok` only in a new parser, which has no descriptor but its channel.
pub fn fork_for_each_request() -> Result<(), StepError> {
    sys::set_reaping_automatic(true).step(STEP)?;
    loop {
        let ((), received) = channel::receive(io::stdin().as_fd()).step(STEP)?;
        let [channel, answers] = &received[..] else { continue };
        if matches!(sys::fork_into(CloneFlags::empty()), Ok(ForkResult::Child)) {
            prctl::set_pdeathsig(Signal::SIGKILL).step(STEP)?;
            dup2_stdin(channel).and_then(|()| dup2_stdout(channel)).step(STEP)?;
            return send_answer(answers.as_fd(), (), &[pidfd_open(getpid(), PidfdFlags::empty()).step(STEP)?]);
        }
    }
}
