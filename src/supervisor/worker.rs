//! One worker in its jail, from the fork to the reaping.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    sync::Arc,
};

use tokio::{net::unix::pipe, sync::watch};

use super::{
    Host,
    journal::Journal,
    observer::Observer,
    stacks::{self, Stacks},
    template::Template,
};
use crate::jail::{Capacity, Cgroup, Channel, Control, Exit, Jail, Listener, Process, Sample, Step, StepError};

const MAX_MESSAGE_BYTES: usize = 64 * 1024;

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
    is_paused: bool,
}

impl Worker {
    /// Returns a worker that is locked in and waiting for code.
    pub async fn new(host: &Host, template: &Template, capacity: Capacity) -> Result<Self, StepError> {
        const STEP: &str = "fork a worker";
        let (jail, entrance) = template.process.build_jail(capacity, &host.cleanup).await?;
        let cgroup = host.cgroups.as_ref().map(|cgroups| cgroups.create().map(Arc::new));
        let cgroup = cgroup.transpose().step("create the jail's cgroup")?;
        let door = cgroup.as_ref().map(|cgroup| cgroup.door()).transpose().step("open the jail's cgroup")?;
        let (relay, relay_end) = Channel::pair().step(STEP)?;
        let (mut control, control_end) = Control::pair(MAX_MESSAGE_BYTES).step(STEP)?;
        let ((handover, handover_end), (pipe, stacks_end)) = (Channel::pair().step(STEP)?, stacks::pipe().step(STEP)?);
        let ((stdout, stdout_end), (stderr, stderr_end)) = (output_pipe().step(STEP)?, output_pipe().step(STEP)?);

        let ends = [relay_end, control_end, handover_end, stacks_end, stdout_end, stderr_end];
        let ends: Vec<_> = ends.into_iter().chain(door.map(OwnedFd::from)).collect();
        let descriptors: Vec<_> = entrance.descriptors().chain(ends.iter().map(OwnedFd::as_fd)).collect();
        template.process.channel.send(&"fork", &descriptors).await.step(STEP)?;
        drop(descriptors);
        drop(ends);
        let (pid, mut pidfd): (Result<u32, StepError>, _) = relay.receive().await.step(STEP)?;
        let process = Arc::new(Process::new(pid?, pidfd.pop().ok_or("no pidfd came").step(STEP)?).step(STEP)?);

        let (announce, death) = watch::channel(None);
        let (orphan, template_ended, emptied) = (process.clone(), template.ended.clone(), cgroup.clone());
        host.cleanup.spawn(async move {
            let death = if let Ok(((exit, usage), _)) = relay.receive().await {
                Death { exit: Some(exit), usage: Some(usage) }
            } else {
                template_ended.cancelled().await;
                Death { exit: orphan.wait().await, usage: None }
            };
            announce.send_replace(Some(death));
            drop(emptied);
        });

        // From its first filter on, the worker's calls wait for the observer. If it failed sooner, it says where.
        let observer = handover.receive::<bool>().await.and_then(|(can_be_signalled, mut listener)| {
            let listener = Listener::new(listener.pop().ok_or(io::ErrorKind::InvalidData)?);
            let journal = Journal::new(can_be_signalled.then_some(Stacks { pid: process.pid, pipe }));
            Observer::start(process.pid, host.user, listener, journal)
        });
        control.receive::<Result<(), StepError>>().await.step("lock the worker in")??;
        let observer = observer.step("observe the worker")?;
        entrance.confirm_locked_in(&process)?;
        Ok(Self {
            process,
            cgroup,
            jail,
            control,
            observer,
            stdout,
            stderr,
            death,
            notices: template.notices.clone(),
            is_paused: false,
        })
    }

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

fn output_pipe() -> io::Result<(pipe::Receiver, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    // Opening /dev/stdout checks the pipe's mode, and under a root daemon the worker is not its owner.
    rustix::fs::fchmod(&writer, rustix::fs::Mode::from_raw_mode(0o622))?;
    Ok((pipe::Receiver::from_owned_fd(reader.into())?, writer.into()))
}
