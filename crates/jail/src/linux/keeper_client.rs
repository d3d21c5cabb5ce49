//! The daemon's side of a keeper server and of its keepers.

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
    processes::{Cgroup, Exit, Process, helper},
};

pub use super::keeper::{JailPlan, NAMESPACES};

/// Descriptors, by the names under which `confine.py` looks them up.
pub type NamedDescriptors = BTreeMap<String, OwnedFd>;

const START_STEP: &str = "start the keeper";

/// Forks the keepers of one template's jails. Dropping it ends the server, and leaves its keepers running.
pub struct KeeperServer {
    channel: Channel,
    capacity: Capacity,
    /// A keeper stays in its process group until it has sent its pidfd.
    process: helper::Server,
}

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

impl KeeperServer {
    pub async fn start(plan: &JailPlan, template_namespaces: &[OwnedFd]) -> Result<Self, StepError> {
        let (channel, helper_end) = Channel::pair().step(START_STEP)?;
        let child = helper::command(keeper::NAME, helper_end).spawn().step(START_STEP)?;
        let server = Self { channel, capacity: plan.capacity, process: helper::Server::watch(child) };
        let namespaces = Vec::from_iter(template_namespaces.iter().map(OwnedFd::as_fd));
        server.channel.send(plan, &namespaces).await.step(START_STEP)?;
        receive_answer::<()>(&server.channel, START_STEP).await?;
        Ok(server)
    }

    pub fn has_ended(&self) -> bool {
        self.process.has_ended()
    }

    /// Also returns the jail's namespaces, its `ruleset`, its `work` directory and any `proc`. A task in `cleanup` waits
    /// for the keeper, and reaps it if the server has ended first. It holds `cgroup` until the jail has no process left.
    pub async fn start_keeper(
        &self,
        cgroup: Option<Arc<Cgroup>>,
        cleanup: &TaskTracker,
    ) -> Result<(Keeper, NamedDescriptors), StepError> {
        let (channel, keeper_end) = Channel::pair().step(START_STEP)?;
        self.channel.send(&(), &[keeper_end.as_fd()]).await.step(START_STEP)?;
        drop(keeper_end);
        let ((), mut pidfd) = receive_answer(&channel, START_STEP).await?;
        let process = Process::new(0, pidfd.pop().ok_or("no pidfd came").step(START_STEP)?).step(START_STEP)?;
        cleanup.spawn(async move {
            process.wait().await;
            drop(cgroup);
        });
        let (names, descriptors): (Vec<String>, _) = receive_answer(&channel, START_STEP).await?;
        if names.len() != descriptors.len() {
            return Err(StepError::new(START_STEP, "descriptors are missing"));
        }
        Ok((Keeper { channel: channel.into(), capacity: self.capacity }, names.into_iter().zip(descriptors).collect()))
    }
}

impl Keeper {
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
