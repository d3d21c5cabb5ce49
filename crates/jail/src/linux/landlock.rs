//! Builds a jail's Landlock ruleset. This runs where the jail's paths are visible, and the worker applies the result.

use std::{
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use anvil_policy::{DEVICES, Layout, PROXY};
use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};

use super::keeper::JailPlan;
use crate::error::{Step, StepError};

const NEWEST_ABI: ABI = ABI::V6;

pub fn ruleset(plan: &JailPlan, layout: &Layout) -> Result<OwnedFd, StepError> {
    const STEP: &str = "build the Landlock ruleset";
    let ruleset: Option<OwnedFd> = build(plan, layout).step(STEP)?.into();
    ruleset.ok_or("this kernel has no Landlock").step(STEP)
}

/// For a learned template without namespaces: what any of its jails may do, and reading `/proc`. `jails` is the directory
/// that holds them all.
pub fn ruleset_for_template(plan: &JailPlan, jails: &Path) -> Result<OwnedFd, StepError> {
    let mut plan = plan.clone();
    plan.paths.writable_subdirectory = None;
    plan.paths.read_only.insert("/proc".into());
    ruleset(&plan, &Layout { work: jails.into(), ..Layout::default_for(plan.isolation) })
}

fn build(plan: &JailPlan, layout: &Layout) -> Result<RulesetCreated, RulesetError> {
    let JailPlan { paths, isolation, has_processes, .. } = plan;
    let mut read = AccessFs::ReadFile | AccessFs::ReadDir;
    read.set(AccessFs::Execute, *has_processes);
    let never = AccessFs::Execute | AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev;
    let write = (AccessFs::from_all(NEWEST_ABI) & !never) | read;
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V1))?
        // Older kernels lack the later rights. The read-only mounts, the namespaces or seccomp cover those too.
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST_ABI))?
        .scope(Scope::from_all(NEWEST_ABI))?;
    // Processes may use any port of the jail's own network.
    if !has_processes {
        ruleset = ruleset.handle_access(AccessNet::from_all(NEWEST_ABI))?;
    }
    let ruleset = ruleset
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
    let own_paths = paths.generated.keys().map(PathBuf::as_path).chain([Path::new("/proc")]);
    let ruleset = ruleset.add_rules(path_beneath_rules(own_paths, read))?;
    if *has_processes { Ok(ruleset) } else { ruleset.add_rule(NetPort::new(PROXY.port(), AccessNet::ConnectTcp)) }
}
