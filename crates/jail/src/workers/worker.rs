//! The daemon's handle on a worker that is locked in.

use std::{io, os::fd::OwnedFd, sync::Arc, time::Duration};

use anvil_policy::Limits;
use tokio::{net::unix::pipe, sync::watch};

use crate::{
    control::Control,
    jail::Jail,
    processes::{
        Cgroup, Exit, Process, Sample,
        rlimits::{self, Rlimit},
    },
};

/// The largest JSON message that a worker may send.
pub const MAX_MESSAGE_BYTES: usize = 64 * 1024;
/// How long a killed worker may take to be reaped. Freeing many gigabytes takes seconds.
const EXIT_DEADLINE: Duration = Duration::from_secs(20);

/// How a worker ended and what it had used, as far as the process that reaped it could tell.
#[derive(Clone, Copy, Debug, Default)]
pub struct WorkerExit {
    pub exit: Option<Exit>,
    pub usage: Option<Sample>,
}

/// Dropping it kills the worker and takes its jail down.
pub struct Worker {
    pub process: Arc<Process>,
    pub jail: Jail,
    pub control: Control,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
    /// Set once the worker has been reaped.
    pub exit: watch::Receiver<Option<WorkerExit>>,
    /// The pipe to which the worker writes a thread's stack on SIGURG. `None` if a signal could break a waiting call.
    pub stack_pipe: Option<OwnedFd>,
    /// How much of its template the worker may have copied while it waited. That counts against no limit.
    pub prefaulted_bytes: u64,
    pub(crate) cgroup: Option<Arc<Cgroup>>,
    #[cfg(target_os = "linux")]
    pub(crate) handler: Arc<crate::syscalls::handler::HandlerState>,
    /// `None` without seccomp, because nothing else could keep a copy frozen.
    #[cfg(target_os = "linux")]
    pub(crate) copies: Option<super::copies::Copies>,
}

impl Worker {
    /// Sets the rules for the worker's system calls. Call it before any code is sent.
    #[cfg(target_os = "linux")]
    pub fn set_rules(&self, rules: Arc<anvil_policy::Rules>, observer: Box<dyn crate::syscalls::SyscallObserver>) {
        self.handler.policy.get_or_init(|| (rules, observer));
    }

    /// The limits for `confine.apply_rlimits`. `total_cpu_time` is for the worker's whole life.
    pub fn rlimits(&self, limits: &Limits, total_cpu_time: Option<Duration>) -> Vec<Rlimit> {
        rlimits::for_worker(&self.usable(limits), total_cpu_time, self.jail.has_own_user_namespace)
    }

    /// The soft RLIMIT_NPROC that leaves a session all its threads beside `copies`. `None` where that is not set.
    pub fn task_limit(&self, limits: &Limits, copies: u64) -> Option<u64> {
        self.jail.has_own_user_namespace.then(|| rlimits::tasks(&self.usable(limits)) + copies)
    }

    fn usable(&self, limits: &Limits) -> Limits {
        Limits { processes: if self.jail.tree.is_some() { limits.processes } else { 0 }, ..*limits }
    }

    /// Pauses or resumes the worker, and every process that it has started.
    pub fn set_paused(&self, paused: bool) {
        match &self.jail.tree {
            Some(tree) => tree.set_paused(paused),
            None => self.process.set_paused(paused),
        }
    }

    /// Waits until the worker has been reaped.
    pub async fn wait_for_exit(&mut self) -> Option<WorkerExit> {
        *tokio::time::timeout(EXIT_DEADLINE, self.exit.wait_for(Option::is_some)).await.ok()?.ok()?
    }

    pub fn is_alive(&self) -> bool {
        self.exit.borrow().is_none()
    }
}

/// The daemon's end of a pipe for stdout or stderr, and the worker's end.
pub fn output_pipe() -> io::Result<(pipe::Receiver, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    // Opening /dev/stdout checks the pipe's mode, and under a root daemon the worker does not own the pipe.
    #[cfg(target_os = "linux")]
    rustix::fs::fchmod(&writer, rustix::fs::Mode::from_raw_mode(0o622))?;
    Ok((pipe::Receiver::from_owned_fd(reader.into())?, writer.into()))
}
