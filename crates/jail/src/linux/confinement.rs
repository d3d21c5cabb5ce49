//! Checks from outside that a worker has locked itself in, before it is sent any code.

use std::{fs, os::unix::fs::MetadataExt};

use anvil_policy::Isolation;
use procfs_core::{FromBufRead, process::Status};

use super::keeper_client::{NAMESPACES, NamedDescriptors};
use crate::{
    error::{Step, StepError},
    processes::status_number,
    user::JailUser,
};

const STEP: &str = "check the worker's confinement";

pub fn check(pid: u32, isolation: Isolation, user: JailUser, jail: &NamedDescriptors) -> Result<(), StepError> {
    let _ids = user.use_for_files();
    for (name, namespace) in jail.iter().filter(|(name, _)| NAMESPACES.contains(&name.as_str())) {
        let joined = fs::metadata(format!("/proc/{pid}/ns/{name}")).step(STEP)?;
        if joined.ino() != nix::sys::stat::fstat(namespace).step(STEP)?.st_ino {
            return Err(StepError::new(STEP, format_args!("it is outside the jail's {name} namespace")));
        }
    }
    let status_text = fs::read_to_string(format!("/proc/{pid}/status")).step(STEP)?;
    let status = Status::from_buf_read(status_text.as_bytes()).step(STEP)?;
    let capabilities = user.dac_capability().map_or(0, |capability| capability.bitmask());
    require("Uid", [status.ruid, status.euid, status.suid, status.fuid], [user.uid; 4])?;
    require("NoNewPrivs", status.nonewprivs, Some(1))?;
    require("CapInh and CapAmb", (status.capinh, status.capamb), (0, Some(0)))?;
    require("CapPrm and CapEff", (status.capprm, status.capeff), (capabilities, capabilities))?;
    if isolation.has_namespaces() {
        // A process can empty its bounding set only in a user namespace. The set matters only across `execve`.
        require("CapBnd", status.capbnd, Some(0))?;
    }
    if isolation.has_seccomp() {
        // In a container the daemon has a filter already, so the mode alone proves nothing.
        require("Seccomp", status.seccomp, Some(libc::SECCOMP_MODE_FILTER))?;
        let daemon_status_text = fs::read_to_string("/proc/self/status").step(STEP)?;
        require("Seccomp_filters", count_filters(&status_text)?, count_filters(&daemon_status_text)? + 2)?;
    }
    Ok(())
}

fn require<T: PartialEq + std::fmt::Debug>(field: &str, actual: T, expected: T) -> Result<(), StepError> {
    if actual == expected {
        Ok(())
    } else {
        Err(StepError::new(STEP, format_args!("its {field} is {actual:?}, not {expected:?}")))
    }
}

/// `procfs_core` does not parse this field.
fn count_filters(status_text: &str) -> Result<u64, StepError> {
    status_number(status_text, "Seccomp_filters:").ok_or("the kernel does not count filters").step(STEP)
}
