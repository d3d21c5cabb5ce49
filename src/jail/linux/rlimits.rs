//! The resource limits that a worker sets on itself before it runs any code.

use nix::sys::resource::Resource;
use serde::Serialize;

use crate::policy::Limits;

/// Libraries reserve far more address space than they use, so this cannot be the memory cap. It bounds page tables,
/// which resident memory leaves out.
const SPARE_ADDRESS_SPACE_BYTES: u64 = 64 << 30;

#[derive(Serialize)]
pub struct Rlimit {
    resource: u32,
    value: u64,
}

pub fn rlimits(limits: &Limits, is_session: bool) -> Vec<Rlimit> {
    [
        // The watchdog acts first, and to the millisecond. This holds if the daemon stalls, but cannot count by steps.
        (Resource::RLIMIT_CPU, if is_session { u32::MAX.into() } else { limits.cpu_time.as_secs() + 2 }),
        (Resource::RLIMIT_AS, limits.memory_bytes + SPARE_ADDRESS_SPACE_BYTES),
        (Resource::RLIMIT_FSIZE, limits.file_size_bytes),
        // Counted within the jail's user namespace, where the keeper is one more.
        (Resource::RLIMIT_NPROC, limits.threads + 1),
        (Resource::RLIMIT_NOFILE, limits.descriptors),
        // A host that pipes cores to a program ignores 0, and takes 1 to mean "never".
        (Resource::RLIMIT_CORE, 1),
    ]
    .map(|(resource, value)| Rlimit { resource: resource as u32, value })
    .into()
}
