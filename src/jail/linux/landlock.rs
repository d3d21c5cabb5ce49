//! The Landlock ruleset, built inside the jail's root and applied by the worker.

use std::{os::fd::OwnedFd, path::Path};

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};

use super::{View, mounts::NAME_SERVICES};
use crate::{
    jail::{Step, StepError},
    policy::{DEVICES, PROXY, TEMPORARY_DIRECTORIES, WORK_DIR},
};

const NEWEST: ABI = ABI::V6;

pub fn ruleset(view: &View) -> Result<OwnedFd, StepError> {
    const STEP: &str = "build the Landlock ruleset";
    let ruleset: Option<OwnedFd> = build(view).step(STEP)?.into();
    ruleset.ok_or("this kernel has no Landlock").step(STEP)
}

fn build(view: &View) -> Result<RulesetCreated, RulesetError> {
    let read = AccessFs::ReadFile | AccessFs::ReadDir;
    let never = AccessFs::Execute | AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev;
    let write = AccessFs::from_all(NEWEST) & !never;
    let writable = Path::new(WORK_DIR).join(view.writable_subdirectory.as_deref().unwrap_or("."));
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V1))?
        // What later versions add is also closed by the read-only mounts, the namespaces or seccomp.
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST))?
        .handle_access(AccessNet::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        .add_rules(path_beneath_rules(&view.read_only, read))?
        .add_rules(path_beneath_rules(&view.listable, AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(["/proc", WORK_DIR, NAME_SERVICES.0], read))?
        // Nothing listens there unless the run is granted the network.
        .add_rule(NetPort::new(PROXY.port(), AccessNet::ConnectTcp))?
        .add_rules(path_beneath_rules(DEVICES, write))?
        .add_rules(path_beneath_rules(TEMPORARY_DIRECTORIES, write))?
        .add_rules(path_beneath_rules([writable], write))
}
