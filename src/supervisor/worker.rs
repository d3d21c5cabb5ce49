//! One worker in its jail, from the fork to the reaping.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    sync::Arc,
};

use tokio::{net::unix::pipe, sync::watch};

use super::{Host, control::Control, template::Template};
use crate::jail::{Capacity, Cgroup, Channel, Exit, Jail, Process, Sample, Step, StepError};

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
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
    pub death: watch::Receiver<Option<Death>>,
    pub notices: Vec<String>,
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
        let (mut control, control_end) = Control::pair().step(STEP)?;
        let ((stdout, stdout_end), (stderr, stderr_end)) = (output_pipe().step(STEP)?, output_pipe().step(STEP)?);

        let ends = [Some(relay_end), Some(control_end), Some(stdout_end), Some(stderr_end), door.map(OwnedFd::from)];
        let descriptors: Vec<_> = entrance.descriptors().chain(ends.iter().flatten().map(OwnedFd::as_fd)).collect();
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

        control.receive::<Result<(), StepError>>().await.step("lock the worker in")??;
        entrance.confirm_locked_in(&process)?;
        Ok(Self { process, cgroup, jail, control, stdout, stderr, death, notices: template.notices.clone() })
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
