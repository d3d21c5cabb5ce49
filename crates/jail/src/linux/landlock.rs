//! The Landlock ruleset, built where the worker's paths can be seen and applied by the worker.

use std::os::fd::OwnedFd;

use anvil_policy::{DEVICES, Isolation, Layout, PROXY};
use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};

use super::mounts::NAME_SERVICES;
use crate::{Step, StepError, View};

const NEWEST: ABI = ABI::V6;

pub fn ruleset(view: &View, layout: &Layout, isolation: Isolation) -> Result<OwnedFd, StepError> {
    const STEP: &str = "build the Landlock ruleset";
    let ruleset: Option<OwnedFd> = build(view, layout, isolation).step(STEP)?.into();
    ruleset.ok_or("this kernel has no Landlock").step(STEP)
}

fn build(view: &View, layout: &Layout, isolation: Isolation) -> Result<RulesetCreated, RulesetError> {
    let read = AccessFs::ReadFile | AccessFs::ReadDir;
    let never = AccessFs::Execute | AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev;
    let write = AccessFs::from_all(NEWEST) & !never;
    let ruleset = Ruleset::default()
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
        .add_rules(path_beneath_rules([&layout.work], read))?
        .add_rules(path_beneath_rules(DEVICES, write))?
        .add_rules(path_beneath_rules(layout.writable(view.writable_subdirectory.as_deref()), write))?;
    if !isolation.has_namespaces() {
        return Ok(ruleset);
    }
    // These are the jail's own. Nothing listens on the port unless the run is granted the network.
    ruleset
        .add_rules(path_beneath_rules(["/proc", NAME_SERVICES.0], read))?
        .add_rule(NetPort::new(PROXY.port(), AccessNet::ConnectTcp))
}
