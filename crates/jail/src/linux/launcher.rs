//! The launcher: a helper that gives up root, enters the template's namespaces, and executes the interpreter.
//!
//! The template sees the same files as its jails. So nothing else of the host can get into the memory that they inherit.

use std::{
    fs::File,
    os::{
        fd::{BorrowedFd, OwnedFd},
        unix::process::CommandExt,
    },
    path::Path,
    process::{Command, Output, Stdio},
};

use caps::{CapSet, Capability};
use nix::{
    sched::{CloneFlags, unshare},
    sys::{prctl, signal::Signal},
    unistd::{AccessFlags, Uid, access, sethostname},
};
use serde::{Deserialize, Serialize};

use super::{
    channel::{self, Channel, receive_answer, send_answer},
    mounts::{self, ProcMount},
};
use crate::{
    error::{Step, StepError},
    files::VisiblePaths,
    processes::helper::{self, Program},
    user::{JailUser, linux::has_capability},
};

pub const NAME: &str = "anvil-launcher";

#[derive(Deserialize, Serialize)]
pub struct LaunchPlan {
    pub user: JailUser,
    pub program: Program,
    /// If set, the program runs in new namespaces that show only these paths. Otherwise it runs on the host.
    pub namespaces: Option<VisiblePaths>,
}

/// Runs a program that the operator chose, outside any jail and with the daemon's environment, but never as root.
pub async fn run_unprivileged(user: JailUser, path: &Path, args: &[&str]) -> Result<Output, StepError> {
    let step = format!("run {}", path.display());
    let (channel, helper_end) = Channel::pair().step(&step)?;
    let child = helper::command(NAME, helper_end).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().step(&step)?;
    // The capability lets it reach an interpreter in root's home.
    let (user, program) = (user.with_dac_capability(), Program::with_own_environment(path, args));
    channel.send(&LaunchPlan { user, program, namespaces: None }, &[]).await.step(&step)?;
    let output = child.wait_with_output().await.step(&step)?;
    // The launcher answers only if it failed.
    match channel.receive::<Result<(), StepError>>().await {
        Ok((Err(error), _)) => Err(error),
        _ => Ok(output),
    }
}

/// Sends the plan to a launcher. Returns the user and mount namespaces that it created, if any.
pub async fn launch(launcher: &Channel, plan: &LaunchPlan, step: &str) -> Result<Vec<OwnedFd>, StepError> {
    launcher.send(plan, &[]).await.step(step)?;
    if plan.namespaces.is_some() { Ok(receive_answer::<()>(launcher, step).await?.1) } else { Ok(Vec::new()) }
}

pub fn main(daemon: BorrowedFd) -> Result<(), StepError> {
    let (LaunchPlan { user, program, namespaces }, _) = channel::receive(daemon).step("read the launcher's plan")?;
    if let Some(paths) = namespaces {
        enter_namespaces(user, &paths)?;
        // A worker needs these to join a jail and then drop them all. They count only in the new user namespace.
        keep_across_exec([Capability::CAP_SYS_ADMIN, Capability::CAP_SYS_CHROOT, Capability::CAP_SETPCAP])?;
        let open = |name| File::open(format!("/proc/self/ns/{name}")).step("open the template's namespaces");
        send_answer(daemon, (), &[open("user")?.into(), open("mnt")?.into()])?;
    } else {
        user.drop_root(user.dac_capability())?;
        keep_across_exec(user.dac_capability())?;
    }
    prctl::set_no_new_privs().step("set no-new-privileges")?;
    prctl::set_pdeathsig(Signal::SIGKILL).step("tie this process to the daemon")?;
    let error = Command::new(&program.path).args(program.args).envs(program.environment).exec();
    Err(StepError::new(format_args!("start {}", program.path.display()), error))
}

fn enter_namespaces(user: JailUser, paths: &VisiblePaths) -> Result<(), StepError> {
    let mount_root = || mounts::stage_root(paths).and_then(|()| mounts::enter(paths, ProcMount::Host));
    // Root mounts first, because the jails' account may be unable to reach an interpreter in root's home.
    let has_mounted = Uid::effective().is_root() && unshare(CloneFlags::CLONE_NEWNS).is_ok();
    if has_mounted {
        mount_root()?;
    }
    // Some hosts allow user namespaces only to processes with this capability. `unshare` ends its power on the host.
    user.drop_root(Some(Capability::CAP_SYS_ADMIN).filter(|capability| has_capability(*capability)))?;
    unshare(CloneFlags::CLONE_NEWUSER).step("create a user namespace")?;
    user.write_id_maps()?;
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWUTS)
        .step("create the template's namespaces")?;
    if !has_mounted {
        mount_root()?;
    }
    sethostname("anvil").step("set the host name")?;
    for path in &paths.read_only {
        access(path, AccessFlags::R_OK).step(format_args!("read {} as uid {}", path.display(), user.uid))?;
    }
    Ok(())
}

fn keep_across_exec(capabilities: impl IntoIterator<Item = Capability>) -> Result<(), StepError> {
    for capability in capabilities {
        for set in [CapSet::Inheritable, CapSet::Ambient] {
            caps::raise(None, set, capability).step(format_args!("keep {capability}"))?;
        }
    }
    Ok(())
}
