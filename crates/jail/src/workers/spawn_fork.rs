//! A worker that a template forks into a jail.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    sync::Arc,
};

use anvil_jail::{Channel, Control, Listener, Process, Step, StepError, is_running};
use rustix::pipe::{PipeFlags, pipe_with};
use tokio::sync::watch;

use super::{Death, MAX_MESSAGE_BYTES, Worker, factory::WorkerFactory, output_pipe, template::Template};
use crate::{
    execution::limit_monitor::Watchdog,
    observations::{Journal, observer::Observer, stacks::Stacks, syscall_observer},
};

const STEP: &str = "fork a worker";

impl Worker {
    /// Returns a worker that is locked in and waiting for code.
    pub(crate) async fn fork(factory: &WorkerFactory, template: &Template) -> Result<Self, StepError> {
        let host = &factory.host;
        let (mut jail, entrance) = template.process.build_jail(factory.capacity(), &host.cleanup).await?;
        let cgroup = host.cgroups.as_ref().map(|cgroups| cgroups.create().map(Arc::new));
        let cgroup = cgroup.transpose().step("create the jail's cgroup")?;
        let door = cgroup.as_ref().map(|cgroup| cgroup.door()).transpose().step("open the jail's cgroup")?;
        let ((relay, relay_end), (handover, handover_end)) = (Channel::pair().step(STEP)?, Channel::pair().step(STEP)?);
        let (mut control, control_end) = Control::pair(MAX_MESSAGE_BYTES).step(STEP)?;
        // Neither end ever waits.
        let (pipe, stacks_end) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).step(STEP)?;
        let ((stdout, stdout_end), (stderr, stderr_end)) = (output_pipe().step(STEP)?, output_pipe().step(STEP)?);

        let mut ends =
            vec![("relay", relay_end), ("control", control_end), ("stdout", stdout_end), ("stderr", stderr_end)];
        ends.extend(
            [("handover", handover_end), ("stacks", stacks_end)].into_iter().filter(|_| host.isolation.has_seccomp()),
        );
        ends.extend(door.map(|door| ("cgroup", OwnedFd::from(door))));
        let (names, descriptors): (Vec<_>, Vec<_>) =
            entrance.descriptors().chain(ends.iter().map(|(name, end)| (*name, end.as_fd()))).unzip();
        template.process.channel.send(&(names, factory.place(&jail.layout)), &descriptors).await.step(STEP)?;
        drop(descriptors);
        drop(ends);
        let (pid, mut pidfd): (Result<u32, StepError>, _) = relay.receive().await.step(STEP)?;
        let process = Arc::new(Process::new(pid?, pidfd.pop().ok_or("no pidfd came").step(STEP)?).step(STEP)?);

        let (announce, death) = watch::channel(None);
        let (orphan, template_ended, held) =
            (process.clone(), template.ended.clone(), (cgroup.clone(), jail.admit(&process)?));
        host.cleanup.spawn(async move {
            let death = if let Ok(((exit, usage), _)) = relay.receive().await {
                Death { exit: Some(exit), usage: Some(usage) }
            } else {
                template_ended.cancelled().await;
                Death { exit: orphan.wait().await, usage: None }
            };
            announce.send_replace(Some(death));
            drop(held);
        });

        // Until now it has stayed in the template's process group, where `reap_strays` would find it.
        control.send(&()).await.step(STEP)?;
        // From its first filter on, the worker's calls wait for the observer. If it failed sooner, it says where.
        let observer = match handover.receive::<bool>().await {
            Err(_) if !host.isolation.has_seccomp() => Ok(Observer::new(Journal::new(None), false)),
            handed => handed.and_then(|(can_be_signalled, mut listener)| {
                let listener = Listener::new(listener.pop().ok_or(io::ErrorKind::InvalidData)?);
                let stacks = can_be_signalled.then(|| Stacks { pid: process.pid, pipe, work: jail.layout.script("") });
                let observer = Observer::new(Journal::new(stacks), true);
                syscall_observer::attend(process.pid, &jail, listener, observer.clone()).map(|()| observer)
            }),
        };
        control.receive::<Result<(), StepError>>().await.step("lock the worker in")??;
        let observer = observer.step("observe the worker");
        let confirmed = observer.and_then(|observer| entrance.confirm_locked_in(&process).map(|()| observer));
        let has_died =
            |error| if is_running(process.pid) { error } else { StepError::new(STEP, "the worker has died") };
        let (observer, notices) = (confirmed.map_err(has_died)?, template.notices.clone());
        let worker =
            Self { process, cgroup, jail, control, observer, stdout, stderr, death, notices, is_paused: false };
        Watchdog::anticipate(&worker, &factory.profile.limits.defaults())?;
        Ok(worker)
    }
}
