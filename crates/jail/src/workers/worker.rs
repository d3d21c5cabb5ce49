//! One worker in its jail, from its start to its reaping.

pub mod factory;
pub mod font_cache;
pub mod host_files;
pub mod pool;
pub mod program;
pub mod run_config;
pub mod spawn_exec;
#[cfg(target_os = "linux")]
pub mod spawn_fork;
#[cfg(target_os = "linux")]
pub mod template;

use std::{io, os::fd::OwnedFd, sync::Arc};

use anvil_jail::{Cgroup, Control, Exit, Jail, Process, Sample};
use tokio::{net::unix::pipe, sync::watch};

use crate::observations::observer::Observer;

pub const MAX_MESSAGE_BYTES: usize = 64 * 1024;

/// How a worker ended and what it had used, as far as whoever reaped it could tell.
#[derive(Clone, Copy, Debug)]
pub struct Death {
    pub exit: Option<Exit>,
    pub usage: Option<Sample>,
}

pub struct Worker {
    pub process: Arc<Process>,
    pub cgroup: Option<Arc<Cgroup>>,
    pub jail: Jail,
    pub control: Control,
    pub observer: Arc<Observer>,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
    pub death: watch::Receiver<Option<Death>>,
    pub notices: Vec<String>,
    pub(crate) is_paused: bool,
}

impl Worker {
    pub fn set_paused(&mut self, paused: bool) {
        if paused != self.is_paused {
            self.process.set_paused(paused);
        }
        self.is_paused = paused;
    }

    pub fn is_waiting(&self) -> bool {
        self.death.borrow().is_none()
    }
}

pub fn output_pipe() -> io::Result<(pipe::Receiver, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    // Opening /dev/stdout checks the pipe's mode, and under a root daemon the worker is not its owner.
    #[cfg(target_os = "linux")]
    rustix::fs::fchmod(&writer, rustix::fs::Mode::from_raw_mode(0o622))?;
    Ok((pipe::Receiver::from_owned_fd(reader.into())?, writer.into()))
}
