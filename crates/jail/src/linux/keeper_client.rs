//! The daemon's side of the launcher and of the keeper.

use std::{
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    process::Stdio,
    sync::Arc,
};

use anvil_policy::{Isolation, Layout};
use tokio::{net::TcpListener, process::Child};
use tokio_util::task::TaskTracker;

use super::{Channel, Process, confinement, helpers, keeper, landlock, launcher, reap_strays};
use crate::{Capacity, Disk, Ground, Jail, JailUser, Program, Step, StepError, View, Yard, helper};

/// What all of a template's jails have in common.
pub struct Site {
    pub isolation: Isolation,
    pub user: JailUser,
    pub view: View,
    /// Set on the levels that have no namespaces.
    pub yard: Option<Arc<Yard>>,
}

/// A program started by the launcher. Its stdin is the other end of `channel`, and it ends with the daemon.
pub struct TemplateProcess {
    pub channel: Channel,
    site: Site,
    namespaces: Vec<OwnedFd>,
}

impl TemplateProcess {
    /// The child's stderr is a pipe.
    pub async fn launch(site: Site, program: Program) -> Result<(Self, Child), StepError> {
        const STEP: &str = "start the launcher";
        let (channel, theirs) = Channel::pair().step(STEP)?;
        let name = if site.yard.is_some() { helpers::UNPRIVILEGED } else { helpers::LAUNCHER };
        let child = helper::command(name, theirs).stderr(Stdio::piped()).spawn().step(STEP)?;
        let mut namespaces = Vec::new();
        if site.yard.is_some() {
            channel.send(&(site.user, program), &[]).await.step(STEP)?;
        } else {
            channel
                .send(&launcher::Plan { user: site.user, view: site.view.clone(), program }, &[])
                .await
                .step(STEP)?;
            ((), namespaces) = helpers::answer(&channel, STEP).await?;
        }
        Ok((Self { channel, site, namespaces }, child))
    }

    /// Builds a jail that this template's workers can step into. `cleanup` tracks the reaping of its keeper.
    pub async fn build_jail(&self, capacity: Capacity, cleanup: &TaskTracker) -> Result<(Jail, Entrance), StepError> {
        let Site { isolation, user, view, yard } = &self.site;
        let (jail, descriptors) = match yard {
            None => self.start_keeper(capacity, cleanup).await?,
            Some(yard) => {
                let jail = yard.build_jail(view.writable_subdirectory.as_deref(), capacity)?;
                let ruleset =
                    isolation.has_landlock().then(|| landlock::ruleset(view, &jail.layout, *isolation)).transpose()?;
                (jail, Vec::from_iter(ruleset.map(|ruleset| (keeper::RULESET.to_owned(), ruleset))))
            }
        };
        Ok((jail, Entrance { isolation: *isolation, user: *user, descriptors }))
    }

    async fn start_keeper(
        &self,
        capacity: Capacity,
        cleanup: &TaskTracker,
    ) -> Result<(Jail, Vec<(String, OwnedFd)>), StepError> {
        const STEP: &str = "start the keeper";
        let Site { isolation, user, ref view, .. } = self.site;
        let (channel, theirs) = Channel::pair().step(STEP)?;
        let mut first_stage = helper::command(helpers::KEEPER, theirs).spawn().step(STEP)?;
        let plan = keeper::Plan { isolation, user, view: view.clone(), capacity };
        let introduction = async {
            channel.send(&plan, &self.namespaces.iter().map(OwnedFd::as_fd).collect::<Vec<_>>()).await.step(STEP)?;
            let ((), mut pidfd) = helpers::answer(&channel, STEP).await?;
            Process::new(0, pidfd.pop().ok_or("no pidfd came").step(STEP)?).step(STEP)
        };
        let (keeper, leader) = (introduction.await, first_stage.id());
        let failure = keeper.as_ref().err().cloned();
        cleanup.spawn(async move {
            // The keeper is the daemon's child only once its first stage has gone.
            let _ = first_stage.wait().await;
            match keeper {
                Ok(keeper) => drop(keeper.wait().await),
                Err(_) => reap_strays(leader).await,
            }
        });
        failure.map_or(Ok(()), Err)?;
        let (names, mut descriptors): (Vec<String>, _) = helpers::answer(&channel, STEP).await?;
        let work = descriptors.pop().filter(|_| descriptors.len() == names.len());
        let work = work.ok_or("descriptors are missing").step(STEP)?;
        let jail = Jail {
            user,
            disk: Disk::own(work.try_clone().step(STEP)?).into(),
            work,
            layout: Layout::usual(isolation),
            has_own_user_namespace: names.iter().any(|name| name == "user"),
            ground: Ground::Namespaces(Keeper { channel, capacity }),
        };
        Ok((jail, names.into_iter().zip(descriptors).collect()))
    }
}

/// Dropping it ends the keeper, and with that every process in its jail.
pub struct Keeper {
    channel: Channel,
    capacity: Capacity,
}

impl Keeper {
    pub async fn resize(&mut self, capacity: Capacity) -> Result<(), StepError> {
        const STEP: &str = "size the jail's disk";
        if capacity != self.capacity {
            self.channel.send(&keeper::Order::Resize(capacity), &[]).await.step(STEP)?;
            helpers::answer::<()>(&self.channel, STEP).await?;
            self.capacity = capacity;
        }
        Ok(())
    }

    pub async fn listen(&self) -> Result<TcpListener, StepError> {
        const STEP: &str = "start the egress proxy";
        self.channel.send(&keeper::Order::Listen, &[]).await.step(STEP)?;
        let ((), mut listener) = helpers::answer(&self.channel, STEP).await?;
        let listener = std::net::TcpListener::from(listener.pop().ok_or("no socket came").step(STEP)?);
        listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)).step(STEP)
    }
}

/// What a worker needs to step into a jail: its namespaces and its Landlock ruleset, as far as the isolation has them.
pub struct Entrance {
    isolation: Isolation,
    user: JailUser,
    descriptors: Vec<(String, OwnedFd)>,
}

impl Entrance {
    pub fn descriptors(&self) -> impl Iterator<Item = (&str, BorrowedFd<'_>)> {
        self.descriptors.iter().map(|(name, descriptor)| (name.as_str(), descriptor.as_fd()))
    }

    pub fn confirm_locked_in(self, worker: &Process) -> Result<(), StepError> {
        confinement::check(
            worker.pid,
            self.isolation,
            self.user,
            self.descriptors().filter(|(name, _)| *name != keeper::RULESET),
        )
    }
}
