//! The daemon's side of a keeper.

use std::{
    collections::BTreeMap,
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, Weak},
};

use tokio::net::TcpListener;
use tokio_util::task::TaskTracker;

use super::{
    channel::{Channel, receive_answer},
    keeper::{self, KeeperRequest},
};
use crate::{
    error::{Step, StepError},
    files::Capacity,
    processes::{Exit, Process, helper, reap_process_group},
};

pub use super::keeper::{JailPlan, NAMESPACES};

/// Descriptors, by the names under which `confine.py` looks them up.
pub type NamedDescriptors = BTreeMap<String, OwnedFd>;

/// Dropping it ends the keeper, and so every process in its jail.
pub struct Keeper {
    channel: Arc<Channel>,
    capacity: Capacity,
}

/// Asks a keeper for the status of the processes that it has inherited. It does not keep the keeper alive.
#[derive(Default)]
pub struct Reaper(Weak<Channel>);

impl Reaper {
    pub async fn reap(&self, ended: &Process) -> Option<Exit> {
        let (answers, keeper_end) = Channel::pair().ok()?;
        self.0.upgrade()?.send(&KeeperRequest::Reap, &[ended.pidfd(), keeper_end.as_fd()]).await.ok()?;
        drop(keeper_end);
        answers.receive().await.ok()?.0
    }
}

impl Keeper {
    /// Also returns the jail's namespaces, its `ruleset` and its `work` directory. A task in `cleanup` reaps the keeper.
    pub async fn start(
        plan: &JailPlan,
        template_namespaces: &[OwnedFd],
        cleanup: &TaskTracker,
    ) -> Result<(Self, NamedDescriptors), StepError> {
        const STEP: &str = "start the keeper";
        let (channel, helper_end) = Channel::pair().step(STEP)?;
        let mut parent = helper::command(keeper::NAME, helper_end).spawn().step(STEP)?;
        let keeper = async {
            channel.send(plan, &Vec::from_iter(template_namespaces.iter().map(OwnedFd::as_fd))).await.step(STEP)?;
            let ((), mut pidfd) = receive_answer(&channel, STEP).await?;
            Process::new(0, pidfd.pop().ok_or("no pidfd came").step(STEP)?).step(STEP)
        };
        let keeper = keeper.await;
        let failure = keeper.as_ref().err().cloned();
        cleanup.spawn(async move {
            // The keeper becomes the daemon's child only when the helper that forked it has exited.
            let parent_pid = parent.id();
            let _ = parent.wait().await;
            match keeper {
                Ok(keeper) => drop(keeper.wait().await),
                Err(_) => reap_process_group(parent_pid).await,
            }
        });
        failure.map_or(Ok(()), Err)?;
        let (names, descriptors): (Vec<String>, _) = receive_answer(&channel, STEP).await?;
        if names.len() != descriptors.len() {
            return Err(StepError::new(STEP, "descriptors are missing"));
        }
        Ok((Self { channel: channel.into(), capacity: plan.capacity }, names.into_iter().zip(descriptors).collect()))
    }

    pub fn reaper(&self) -> Reaper {
        Reaper(Arc::downgrade(&self.channel))
    }

    pub async fn resize(&mut self, capacity: Capacity) -> Result<(), StepError> {
        const STEP: &str = "size the jail's disk";
        if capacity != self.capacity {
            self.channel.send(&KeeperRequest::Resize(capacity), &[]).await.step(STEP)?;
            receive_answer::<()>(&self.channel, STEP).await?;
            self.capacity = capacity;
        }
        Ok(())
    }

    pub async fn listen(&self) -> Result<TcpListener, StepError> {
        const STEP: &str = "start the egress proxy";
        self.channel.send(&KeeperRequest::Listen, &[]).await.step(STEP)?;
        let ((), mut listener) = receive_answer(&self.channel, STEP).await?;
        let listener = std::net::TcpListener::from(listener.pop().ok_or("no socket came").step(STEP)?);
        listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)).step(STEP)
    }
}
