//! Checks from outside that a worker is locked in, before it is sent any code.

use std::{
    fs,
    os::{fd::BorrowedFd, unix::fs::MetadataExt},
};

use anvil_policy::Isolation;

use super::process::status_field;
use crate::{JailUser, Step, StepError};

const STEP: &str = "check the worker's confinement";

pub fn check<'a>(
    pid: u32,
    isolation: Isolation,
    user: JailUser,
    namespaces: impl Iterator<Item = (&'a str, BorrowedFd<'a>)>,
) -> Result<(), StepError> {
    let _ids = user.for_files();
    for (name, expected) in namespaces {
        let joined = fs::metadata(format!("/proc/{pid}/ns/{name}")).step(STEP)?;
        if joined.ino() != nix::sys::stat::fstat(expected).step(STEP)?.st_ino {
            return Err(StepError::new(STEP, format_args!("it is outside the jail's {name} namespace")));
        }
    }
    let status = fs::read_to_string(format!("/proc/{pid}/status")).step(STEP)?;
    for (field, expected) in expectations(isolation, user)? {
        let found = status_field(&status, field).unwrap_or("missing");
        if found != expected {
            return Err(StepError::new(STEP, format_args!("its {field} is {found}, not {expected}")));
        }
    }
    Ok(())
}

fn expectations(isolation: Isolation, user: JailUser) -> Result<Vec<(&'static str, String)>, StepError> {
    let set = |bit: Option<u8>| format!("{:016x}", bit.map_or(0, |bit| 1u64 << bit));
    let mut fields = vec![("Uid", vec![user.uid.to_string(); 4].join("\t")), ("NoNewPrivs", "1".to_owned())];
    fields.extend(
        [("CapInh", None), ("CapAmb", None), ("CapPrm", user.pass), ("CapEff", user.pass)]
            .map(|(name, bit)| (name, set(bit))),
    );
    // Only in a user namespace may a process empty this one. It matters only to a program that is executed.
    fields.extend(isolation.has_namespaces().then(|| ("CapBnd", set(None))));
    if isolation.has_seccomp() {
        // In a container the daemon has a filter already, so the mode alone proves nothing.
        let ours = fs::read_to_string("/proc/self/status").step(STEP)?;
        let inherited: u32 = status_field(&ours, "Seccomp_filters").unwrap_or_default().parse().step(STEP)?;
        fields.extend([("Seccomp", "2".to_owned()), ("Seccomp_filters", (inherited + 2).to_string())]);
    }
    Ok(fields)
}
