//! The keeper: builds one jail and stays as its pid 1. When it exits, the kernel kills all that is left inside.

use std::{
    fs::File,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use anvil_policy::{Isolation, Layout};
use nix::{
    sched::{CloneFlags, setns, unshare},
    sys::{prctl, statvfs::statvfs},
    unistd::{ForkResult, Uid, sethostname, setsid},
};
use rustix::process::{PidfdFlags, getpid, pidfd_open};
use serde::{Deserialize, Serialize};

use super::{
    channel, landlock, loopback,
    mounts::{self, Proc},
    sys,
};
use crate::{Capacity, JailUser, Step, StepError, View};

/// By their names in /proc, which the worker knows them by too.
const NAMESPACES: [&str; 6] = ["pid", "user", "mnt", "net", "ipc", "uts"];
pub const RULESET: &str = "ruleset";

#[derive(Deserialize, Serialize)]
pub struct Plan {
    pub isolation: Isolation,
    pub user: JailUser,
    pub view: View,
    pub capacity: Capacity,
}

/// What the daemon may ask of a jail that has been built.
#[derive(Deserialize, Serialize)]
pub enum Order {
    Resize(Capacity),
    Listen,
}

pub fn main(daemon: BorrowedFd) -> Result<(), StepError> {
    let (plan, template_namespaces): (Plan, _) = channel::receive(daemon).step("read the keeper's plan")?;
    let is_for_root = Uid::effective().is_root();
    plan.user.assume(&[])?;
    // A jail's user namespace is a child of the template's, which is what lets a worker step from one to the other.
    for namespace in template_namespaces {
        setns(namespace, CloneFlags::empty()).step("join the template's namespaces")?;
    }
    let has_own_user_namespace = match unshare(CloneFlags::CLONE_NEWUSER) {
        // Where only root may create one, jails share the one that root made for their template.
        Err(nix::Error::EPERM) if is_for_root => false,
        created => {
            created.step("create the jail's user namespace").and_then(|()| plan.user.write_maps()).map(|()| true)?
        }
    };
    let others = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWIPC;
    unshare(others | CloneFlags::CLONE_NEWUTS | CloneFlags::CLONE_NEWPID).step("create the jail's namespaces")?;
    match sys::fork().step("start the jail's pid 1")? {
        ForkResult::Parent { .. } => Ok(()),
        ForkResult::Child => keep(daemon, &plan, has_own_user_namespace),
    }
}

fn answer(daemon: BorrowedFd, message: impl Serialize, descriptors: &[OwnedFd]) -> Result<(), StepError> {
    let descriptors: Vec<_> = descriptors.iter().map(OwnedFd::as_fd).collect();
    channel::send(daemon, &Ok::<_, ()>(message), &descriptors).step("answer the daemon")
}

fn keep(daemon: BorrowedFd, plan: &Plan, has_own_user_namespace: bool) -> Result<(), StepError> {
    // First of all, so that the daemon can reap this process whichever step fails.
    answer(daemon, (), &[pidfd_open(getpid(), PidfdFlags::empty()).step("open the keeper's pidfd")?])?;
    setsid().step("start a session")?;
    sethostname("anvil").step("set the host name")?;
    let open = |name| File::open(format!("/proc/self/ns/{name}")).map(OwnedFd::from);
    let mut names: Vec<_> = NAMESPACES.into_iter().filter(|name| has_own_user_namespace || *name != "user").collect();
    let mut descriptors = names.iter().map(open).collect::<Result<Vec<_>, _>>().step("open the namespaces")?;
    let work = mounts::enter(&plan.view, Proc::Own)?;
    if plan.isolation.has_landlock() {
        names.push(RULESET);
        descriptors.push(landlock::ruleset(&plan.view, &Layout::usual(plan.isolation), plan.isolation)?);
    }
    descriptors.push(work);
    let empty = statvfs("/tmp").step("measure the jail's disk")?;
    let resize = |Capacity { bytes, files }| {
        // One page and one file to spare, so that "full" means "past the limit".
        let own_files = empty.files() - empty.files_free();
        mounts::resize_scratch(bytes.div_ceil(empty.block_size()) + 1, own_files + files + 1)
            .step("size the jail's disk")
    };
    resize(plan.capacity)?;
    // Not dumpable, and with capabilities that the worker lacks: the worker can neither trace nor see it.
    prctl::set_dumpable(false).step("become non-dumpable")?;
    answer(daemon, names, &descriptors)?;
    drop(descriptors);
    while let Ok((order, _)) = channel::receive(daemon) {
        match order {
            Order::Resize(capacity) => resize(capacity).and_then(|()| answer(daemon, (), &[]))?,
            Order::Listen => answer(daemon, (), &[loopback::listen()?])?,
        }
    }
    Ok(())
}
