//! The keeper: a process that builds one jail and stays as its pid 1. It exits when its channel to the daemon closes.
//! The kernel then kills every process in its pid namespace.
//!
//! Each template has a keeper server, a helper that stages the read-only root once and forks a keeper for each jail.

use std::{
    collections::BTreeMap,
    fs::File,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use anvil_policy::{Isolation, Layout};
use nix::{
    sched::{CloneFlags, setns, unshare},
    sys::{prctl, statvfs::statvfs},
    unistd::{ForkResult, Uid, dup2_stdin, sethostname, setsid},
};
use rustix::process::{PidfdFlags, getpid, nice, pidfd_open};
use serde::{Deserialize, Serialize};

use super::{
    channel::{self, send_answer},
    landlock, loopback,
    mounts::{self, ProcMount},
};
use crate::{
    error::{Step, StepError},
    files::{Capacity, VisiblePaths},
    processes, sys,
    user::JailUser,
};

pub const NAME: &str = "anvil-keeper";
/// As named in `/proc/PID/ns`.
pub const NAMESPACES: [&str; 6] = ["pid", "user", "mnt", "net", "ipc", "uts"];
/// Running code goes before building and removing jails. A lower priority still would stall the pools under load.
const NICENESS: i32 = 5;

#[derive(Clone, Deserialize, Serialize)]
pub struct JailPlan {
    pub isolation: Isolation,
    pub user: JailUser,
    pub paths: VisiblePaths,
    pub capacity: Capacity,
    /// Whether code may start processes. That takes namespaces.
    pub has_processes: bool,
}

/// What the daemon can ask for once the jail is built.
#[derive(Deserialize, Serialize)]
pub enum KeeperRequest {
    Resize(Capacity),
    Listen,
    /// Reap a frozen copy that the keeper has inherited. It comes with the pidfd, and a channel for the status.
    Reap,
}

/// The keeper server. Each request is the channel for a new keeper.
pub fn main(daemon: BorrowedFd) -> Result<(), StepError> {
    let (plan, template_namespaces): (JailPlan, _) = channel::receive(daemon).step("read the keeper's plan")?;
    let was_root = Uid::effective().is_root();
    plan.user.drop_root(None)?;
    // The jail's user namespace must be a child of the template's, or a worker could not move from one to the other.
    for namespace in template_namespaces {
        setns(namespace, CloneFlags::empty()).step("join the template's namespaces")?;
    }
    unshare(CloneFlags::CLONE_NEWNS).step("create the keeper server's mount namespace")?;
    mounts::stage_root(&plan.paths)?;
    nice(NICENESS).step("lower the keepers' priority")?;
    sys::set_reaping_automatic(true).step("reap keepers")?;
    send_answer(daemon, (), &[])?;
    while let Ok(((), mut received)) = channel::receive(daemon) {
        let Some(keeper_channel) = received.pop() else { continue };
        match fork_keeper(was_root) {
            Ok((ForkResult::Parent { .. }, _)) => {}
            Ok((ForkResult::Child, has_own_user_namespace)) => {
                // From here on `daemon` is the keeper's own channel, and the server's is closed.
                dup2_stdin(keeper_channel).step("take the keeper's channel")?;
                return run_as_init(daemon, &plan, has_own_user_namespace);
            }
            Err(error) => drop(channel::send(keeper_channel.as_fd(), &Err::<(), _>(error), &[])),
        }
    }
    Ok(())
}

/// Forks the first process of a new pid namespace. Also returns whether it has a user namespace of its own.
fn fork_keeper(was_root: bool) -> Result<(ForkResult, bool), StepError> {
    match sys::fork_into(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWPID) {
        // On a host where only root may create user namespaces, jails share their template's.
        Err(nix::Error::EPERM) if was_root => {
            Ok((sys::fork_into(CloneFlags::CLONE_NEWPID).step("create the jail's pid namespace")?, false))
        }
        forked => Ok((forked.step("create the jail's user namespace")?, true)),
    }
}

fn run_as_init(daemon: BorrowedFd, plan: &JailPlan, has_own_user_namespace: bool) -> Result<(), StepError> {
    // The pidfd is sent first, so that the daemon can wait for this process whichever step fails.
    send_answer(daemon, (), &[pidfd_open(getpid(), PidfdFlags::empty()).step("open the keeper's pidfd")?])?;
    setsid().step("start a session")?;
    // The daemon may ask how a frozen copy ended that the keeper has inherited. Other orphans must leave no zombie.
    sys::set_reaping_automatic(plan.has_processes).step("keep exit statuses")?;
    if has_own_user_namespace {
        plan.user.write_id_maps()?;
    }
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWUTS)
        .step("create the jail's namespaces")?;
    sethostname("anvil").step("set the host name")?;
    let mut descriptors = BTreeMap::<_, OwnedFd>::new();
    for name in NAMESPACES.into_iter().filter(|name| has_own_user_namespace || *name != "user") {
        descriptors.insert(name, File::open(format!("/proc/self/ns/{name}")).step("open the namespaces")?.into());
    }
    if plan.has_processes {
        descriptors
            .insert("proc", mounts::open_full_proc().step("mount a /proc in which to watch the jail's processes")?);
        loopback::bring_up()?;
    }
    descriptors.insert("work", mounts::enter(&plan.paths, ProcMount::Own)?);
    if plan.isolation.has_landlock() {
        descriptors.insert("ruleset", landlock::ruleset(plan, &Layout::default_for(plan.isolation))?);
    }
    let empty = statvfs("/tmp").step("measure the jail's disk")?;
    let resize = |Capacity { bytes, files }| {
        // One page and one inode are spare, so that a full tmpfs means "past the limit".
        let inodes = empty.files() - empty.files_free() + files + 1;
        mounts::resize_scratch(bytes.div_ceil(empty.block_size()) + 1, inodes).step("size the jail's disk")
    };
    resize(plan.capacity)?;
    // The keeper also has capabilities that the worker lacks. So the worker can neither trace it nor see it in /proc.
    prctl::set_dumpable(false).step("become non-dumpable")?;
    let (names, descriptors): (Vec<_>, Vec<_>) = descriptors.into_iter().unzip();
    send_answer(daemon, names, &descriptors)?;
    drop(descriptors);
    while let Ok((request, received)) = channel::receive(daemon) {
        match request {
            KeeperRequest::Resize(capacity) => resize(capacity).and_then(|()| send_answer(daemon, (), &[]))?,
            KeeperRequest::Listen => send_answer(daemon, (), &[loopback::listen()?])?,
            KeeperRequest::Reap => {
                if let [pidfd, answers] = &received[..] {
                    let _ = channel::send(answers.as_fd(), &processes::reap(pidfd.as_fd()), &[]);
                }
            }
        }
    }
    Ok(())
}
