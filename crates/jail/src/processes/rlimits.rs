//! The resource limits that a worker sets on itself before it runs any code.

use std::time::Duration;

use anvil_policy::Limits;
use serde::Serialize;

/// The most frozen copies that a jail can hold, with those that have been killed and not yet reaped.
pub const MAX_COPIES: u64 = 24;

#[derive(Serialize)]
pub struct Rlimit {
    resource: i64,
    soft: u64,
    hard: u64,
}

/// The keeper is the one extra.
pub fn tasks(limits: &Limits) -> u64 {
    limits.threads + limits.processes + 1
}

/// `total_cpu_time` is for the worker's whole life. A session has none, because its limit counts for each step.
pub fn for_worker(limits: &Limits, total_cpu_time: Option<Duration>, has_own_user_namespace: bool) -> Vec<Rlimit> {
    let mut all = vec![
        // The daemon's sampling stops the worker first. This limit holds if the daemon stalls.
        (libc::RLIMIT_CPU, total_cpu_time.map_or(u32::MAX.into(), |time| time.as_secs() + 2)),
        (libc::RLIMIT_FSIZE, limits.file_size_bytes),
        (libc::RLIMIT_NOFILE, limits.descriptors),
        // A host that pipes core dumps to a program ignores a limit of 0, but takes 1 to mean "never".
        (libc::RLIMIT_CORE, 1),
    ];
    if cfg!(target_os = "linux") {
        // Libraries reserve far more address space than they use, so this cannot be the memory cap.
        // It bounds the page tables, which resident memory does not count.
        all.push((libc::RLIMIT_AS, limits.memory_bytes + (64 << 30)));
    }
    let rlimit = |(resource, value)| Rlimit { resource: i64::from(resource), soft: value, hard: value };
    let mut all = Vec::from_iter(all.into_iter().map(rlimit));
    if has_own_user_namespace {
        // In a shared namespace this would count all of the account's threads.
        let tasks = rlimit((libc::RLIMIT_NPROC, tasks(limits)));
        // A session's copies count too, so it raises its soft limit by one for each.
        all.push(Rlimit { hard: tasks.hard + if total_cpu_time.is_none() { MAX_COPIES } else { 0 }, ..tasks });
    }
    all
}
