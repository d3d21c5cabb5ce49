//! Builds a jail's Landlock ruleset. This runs where the jail's paths are visible, and the worker applies the result.

use std::{os::fd::OwnedFd, path::Path};

use anvil_policy::{DEVICES, Isolation, Layout, PROXY};
use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};

use super::mounts::NSSWITCH_PATH;
use crate::{
    error::{Step, StepError},
    files::VisiblePaths,
};

const NEWEST_ABI: ABI = ABI::V6;

pub fn ruleset(paths: &VisiblePaths, layout: &Layout, isolation: Isolation) -> Result<OwnedFd, StepError> {
    const STEP: &str = "build the Landlock ruleset";
    let ruleset: Option<OwnedFd> = build(paths, layout, isolation).step(STEP)?.into();
    ruleset.ok_or("this kernel has no Landlock").step(STEP)
}

/// For a learned template without namespaces: what any of its jails may do, and reading `/proc`. `jails` is the directory
/// that holds them all.
pub fn ruleset_for_template(paths: &VisiblePaths, jails: &Path, isolation: Isolation) -> Result<OwnedFd, StepError> {
    let mut paths = VisiblePaths { writable_subdirectory: None, ..paths.clone() };
    paths.read_only.insert("/proc".into());
    ruleset(&paths, &Layout { work: jails.into(), ..Layout::default_for(isolation) }, isolation)
}

fn build(paths: &VisiblePaths, layout: &Layout, isolation: Isolation) -> Result<RulesetCreated, RulesetError> {
    let read = AccessFs::ReadFile | AccessFs::ReadDir;
    let never = AccessFs::Execute | AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev;
    let write = AccessFs::from_all(NEWEST_ABI) & !never;
    let ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V1))?
        // Older kernels lack the later rights. The read-only mounts, the namespaces or seccomp cover those too.
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST_ABI))?
        .handle_access(AccessNet::from_all(NEWEST_ABI))?
        .scope(Scope::from_all(NEWEST_ABI))?
        .create()?
        .add_rules(path_beneath_rules(&paths.read_only, read))?
        .add_rules(path_beneath_rules(&paths.listable, AccessFs::ReadDir))?
        .add_rules(path_beneath_rules([&layout.work], read))?
        .add_rules(path_beneath_rules(DEVICES, write))?
        .add_rules(path_beneath_rules(layout.writable(paths.writable_subdirectory.as_deref()), write))?;
    if !isolation.has_namespaces() {
        return Ok(ruleset);
    }
    // With namespaces, these paths and this port are the jail's own. Nothing listens without the network capability.
    ruleset
        .add_rules(path_beneath_rules(["/proc", NSSWITCH_PATH], read))?
        .add_rule(NetPort::new(PROXY.port(), AccessNet::ConnectTcp))
}
