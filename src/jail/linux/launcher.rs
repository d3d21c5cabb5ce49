//! The launcher: leaves the host's file system and network behind, and becomes the template.
//!
//! The template sees what its jails will see, so nothing else of the host can end up in the memory that they inherit.

use std::{
    fs::File,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::process::CommandExt,
    },
    path::PathBuf,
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
    JailUser, View, channel,
    mounts::{self, Proc},
};
use crate::jail::{Step, StepError};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Program {
    pub path: PathBuf,
    pub args: Vec<String>,
    pub environment: Vec<(String, String)>,
}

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
    user.assume()?;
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
    // Entering a jail's pid namespace takes this, within the template's own user namespace.
    keep_across_exec(Capability::CAP_SYS_ADMIN)?;
    let open = |name| File::open(format!("/proc/self/ns/{name}")).step("open the template's namespaces");
    let namespaces = [open("user")?, open("mnt")?];
    channel::send(daemon, &Ok::<_, ()>(()), &namespaces.each_ref().map(File::as_fd)).step("answer the daemon")?;
    execute(program)
}

pub fn main_unprivileged(daemon: BorrowedFd) -> Result<(), StepError> {
    let ((user, program), _): ((JailUser, Program), _) = channel::receive(daemon).step("read the program to run")?;
    // The right to read, and no other, lets it find an interpreter in root's home.
    let can_read_anything = caps::has_cap(None, CapSet::Effective, Capability::CAP_DAC_READ_SEARCH).unwrap_or(false);
    prctl::set_keepcaps(can_read_anything).step("keep capabilities")?;
    user.assume()?;
    if can_read_anything {
        caps::set(None, CapSet::Effective, &[Capability::CAP_DAC_READ_SEARCH].into()).step("keep the right to read")?;
        keep_across_exec(Capability::CAP_DAC_READ_SEARCH)?;
    }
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
