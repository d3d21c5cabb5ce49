//! Checks from outside that a worker is locked in, before it is sent any code.

use std::{
    fs,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
};

use super::{JailUser, keeper::NAMESPACES, process::status_field};
use crate::jail::{Step, StepError};

const STEP: &str = "check the worker's confinement";

pub fn check(pid: u32, user: JailUser, namespaces: &[OwnedFd]) -> Result<(), StepError> {
    let _ids = user.for_files();
    for (name, expected) in NAMESPACES.iter().zip(namespaces) {
        let joined = fs::metadata(format!("/proc/{pid}/ns/{name}")).step(STEP)?;
        if joined.ino() != nix::sys::stat::fstat(expected).step(STEP)?.st_ino {
            return Err(StepError::new(STEP, format_args!("it is outside the jail's {name} namespace")));
        }
    }
    let ours = fs::read_to_string("/proc/self/status").step(STEP)?;
    // In a container the daemon has a filter already, so the mode alone proves nothing.
    let inherited_filters: u32 = status_field(&ours, "Seccomp_filters").unwrap_or_default().parse().step(STEP)?;
    let (filters, uids) = ((inherited_filters + 2).to_string(), vec![user.uid.to_string(); 4].join("\t"));
    let no_capabilities = ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"].map(|set| (set, "0000000000000000"));
    let others = [("Uid", uids.as_str()), ("NoNewPrivs", "1"), ("Seccomp", "2"), ("Seccomp_filters", &filters)];
    let status = fs::read_to_string(format!("/proc/{pid}/status")).step(STEP)?;
    for (field, expected) in others.into_iter().chain(no_capabilities) {
        let found = status_field(&status, field).unwrap_or("missing");
        if found != expected {
            return Err(StepError::new(STEP, format_args!("its {field} is {found}, not {expected}")));
        }
    }
    Ok(())
}
