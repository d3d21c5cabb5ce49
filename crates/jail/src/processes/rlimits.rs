//! The resource limits that a worker sets on itself before it runs any code.

use anvil_policy::Limits;
use serde::Serialize;

/// Libraries reserve far more address space than they use, so this cannot be the memory cap. It bounds page tables,
/// which resident memory leaves out.
const SPARE_ADDRESS_SPACE_BYTES: u64 = 64 << 30;

#[derive(Serialize)]
pub struct Rlimit {
    resource: i64,
    value: u64,
}

pub fn rlimits(limits: &Limits, is_session: bool, has_own_user_namespace: bool) -> Vec<Rlimit> {
    let mut all = vec![
        // The watchdog acts first, and to the millisecond. This holds if the daemon stalls, but cannot count by steps.
        (libc::RLIMIT_CPU, if is_session { u32::MAX.into() } else { limits.cpu_time.as_secs() + 2 }),
        (libc::RLIMIT_FSIZE, limits.file_size_bytes),
        (libc::RLIMIT_NOFILE, limits.descriptors),
        // A host that pipes cores to a program ignores 0, and takes 1 to mean "never".
        (libc::RLIMIT_CORE, 1),
    ];
    #[cfg(target_os = "linux")]
    all.push((libc::RLIMIT_AS, limits.memory_bytes + SPARE_ADDRESS_SPACE_BYTES));
    // Elsewhere it would count all that the account runs. Here the keeper is one more.
    all.extend(has_own_user_namespace.then_some((libc::RLIMIT_NPROC, limits.threads + 1)));
    all.into_iter().map(|(resource, value)| Rlimit { resource: resource.into(), value }).collect()
}
