//! The daemon's side of the launcher and of the keeper.

use std::{
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    process::Stdio,
};

use tokio::{net::TcpListener, process::Child};
use tokio_util::task::TaskTracker;

use super::{Capacity, Channel, JailUser, Process, Program, View, confinement, helper, keeper, launcher};
use crate::jail::{Step, StepError};

/// A program started by the launcher. Its stdin is the other end of `channel`, and it ends with the daemon.
pub struct TemplateProcess {
    pub channel: Channel,
    user: JailUser,
    view: View,
    namespaces: Vec<OwnedFd>,
}

impl TemplateProcess {
    /// The child's stderr is a pipe.
    pub async fn launch(user: JailUser, view: View, program: Program) -> Result<(Self, Child), StepError> {
        const STEP: &str = "start the launcher";
        let (channel, theirs) = Channel::pair().step(STEP)?;
        let child = helper::command(helper::LAUNCHER, theirs).stderr(Stdio::piped()).spawn().step(STEP)?;
        channel.send(&launcher::Plan { user, view: view.clone(), program }, &[]).await.step(STEP)?;
        let ((), namespaces) = helper::answer(&channel, STEP).await?;
        Ok((Self { channel, user, view, namespaces }, child))
    }

    /// Builds a jail that this template's workers can step into. `cleanup` tracks the reaping of its keeper.
    pub async fn build_jail(&self, capacity: Capacity, cleanup: &TaskTracker) -> Result<(Jail, Entrance), StepError> {
        const STEP: &str = "start the keeper";
        let (channel, theirs) = Channel::pair().step(STEP)?;
        let mut first_stage = helper::command(helper::KEEPER, theirs).spawn().step(STEP)?;
        let plan = keeper::Plan { user: self.user, view: self.view.clone(), capacity };
        channel.send(&plan, &self.namespaces.iter().map(OwnedFd::as_fd).collect::<Vec<_>>()).await.step(STEP)?;
        let ((), mut pidfd) = helper::answer(&channel, STEP).await?;
        let keeper = Process::new(0, pidfd.pop().ok_or("no pidfd came").step(STEP)?).step(STEP)?;
        cleanup.spawn(async move {
            // The keeper is the daemon's child only once its first stage has gone.
            let _ = first_stage.wait().await;
            keeper.wait().await
        });
        let ((), mut descriptors) = helper::answer(&channel, STEP).await?;
        let work = descriptors.pop().filter(|_| descriptors.len() > keeper::NAMESPACES.len());
        let work = work.ok_or("descriptors are missing").step(STEP)?;
        Ok((Jail { user: self.user, work, capacity, keeper: channel }, Entrance { user: self.user, descriptors }))
    }
}

/// A jail. Dropping it ends the keeper, and with that every process inside.
pub struct Jail {
    pub user: JailUser,
    /// The working directory. `..` from it leads out of it.
    pub work: OwnedFd,
    capacity: Capacity,
    keeper: Channel,
}

impl Jail {
    pub async fn resize(&mut self, capacity: Capacity) -> Result<(), StepError> {
        const STEP: &str = "size the jail's disk";
        if capacity != self.capacity {
            self.keeper.send(&keeper::Order::Resize(capacity), &[]).await.step(STEP)?;
            helper::answer::<()>(&self.keeper, STEP).await?;
            self.capacity = capacity;
        }
        Ok(())
    }

    /// A listener at `policy::PROXY` in the jail's own network namespace.
    pub async fn listen(&self) -> Result<TcpListener, StepError> {
        const STEP: &str = "start the egress proxy";
        self.keeper.send(&keeper::Order::Listen, &[]).await.step(STEP)?;
        let ((), mut listener) = helper::answer(&self.keeper, STEP).await?;
        let listener = std::net::TcpListener::from(listener.pop().ok_or("no socket came").step(STEP)?);
        listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)).step(STEP)
    }
}

/// What a worker needs to step into a jail: its six namespaces, then its Landlock ruleset.
pub struct Entrance {
    user: JailUser,
    descriptors: Vec<OwnedFd>,
}

impl Entrance {
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.descriptors.iter().map(OwnedFd::as_fd)
    }

    pub fn confirm_locked_in(self, worker: &Process) -> Result<(), StepError> {
        confinement::check(worker.pid, self.user, &self.descriptors)
    }
}
