//! The launcher: leaves the host's file system and network behind, and becomes the template.
//!
//! The template sees what its jails will see, so nothing else of the host can end up in the memory that they inherit.

use std::{
    fs::File,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::process::CommandExt,
    },
    process::Command,
};

use caps::{CapSet, Capability};
use nix::{
    sched::{CloneFlags, unshare},
    sys::{prctl, signal::Signal},
    unistd::{AccessFlags, Uid, access, sethostname},
};
use serde::{Deserialize, Serialize};

use super::{
    channel, ids,
    mounts::{self, Proc},
};
use crate::{JailUser, Program, Step, StepError, View};

#[derive(Deserialize, Serialize)]
pub struct Plan {
    pub user: JailUser,
    pub view: View,
    pub program: Program,
}

pub fn main(daemon: BorrowedFd) -> Result<(), StepError> {
    let (Plan { user, view, program }, _) = channel::receive(daemon).step("read the launcher's plan")?;
    // Root mounts before it gives way, because the jails' account may be unable to reach an interpreter in root's home.
    let mounted_as_root = Uid::effective().is_root() && unshare(CloneFlags::CLONE_NEWNS).is_ok();
    if mounted_as_root {
        mounts::enter(&view, Proc::Host)?;
    }
    // Some hosts give user namespaces to none but its holders. In the new one it counts for nothing outside.
    user.assume(&Vec::from_iter(Some(Capability::CAP_SYS_ADMIN).filter(|right| ids::has(*right))))?;
    unshare(CloneFlags::CLONE_NEWUSER).step("create a user namespace")?;
    user.write_maps()?;
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWUTS)
        .step("create the template's namespaces")?;
    if !mounted_as_root {
        mounts::enter(&view, Proc::Host)?;
    }
    sethostname("anvil").step("set the host name")?;
    for path in &view.read_only {
        access(path, AccessFlags::R_OK).step(format_args!("read {} as uid {}", path.display(), user.uid))?;
    }
    // A worker needs these, within the template's own user namespace, to enter a jail and then to give them up.
    [Capability::CAP_SYS_ADMIN, Capability::CAP_SYS_CHROOT, Capability::CAP_SETPCAP]
        .into_iter()
        .try_for_each(keep_across_exec)?;
    let open = |name| File::open(format!("/proc/self/ns/{name}")).step("open the template's namespaces");
    let namespaces = [open("user")?, open("mnt")?];
    channel::send(daemon, &Ok::<_, ()>(()), &namespaces.each_ref().map(File::as_fd)).step("answer the daemon")?;
    execute(program)
}

/// Starts a program as the jails' account, with the host's own view: a template too, where there are no namespaces.
pub fn main_unprivileged(daemon: BorrowedFd) -> Result<(), StepError> {
    let ((user, program), _): ((JailUser, Program), _) = channel::receive(daemon).step("read the program to run")?;
    user.assume(&user.passes())?;
    user.passes().into_iter().try_for_each(keep_across_exec)?;
    execute(program)
}

fn keep_across_exec(capability: Capability) -> Result<(), StepError> {
    caps::raise(None, CapSet::Inheritable, capability)
        .and_then(|()| caps::raise(None, CapSet::Ambient, capability))
        .step(format_args!("keep {capability}"))
}

fn execute(program: Program) -> Result<(), StepError> {
    prctl::set_no_new_privs().step("set no-new-privileges")?;
    prctl::set_pdeathsig(Signal::SIGKILL).step("tie this process to the daemon")?;
    let failure = Command::new(&program.path).args(program.args).envs(program.environment).exec();
    Err(StepError::new(format_args!("start {}", program.path.display()), failure))
}
