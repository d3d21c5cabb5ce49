//! Turns the operator's configuration into the values that the daemon runs with, filling in the defaults.

use std::{
    num::{NonZeroU16, NonZeroUsize},
    time::Duration,
};

use anvil_policy::{Config, Isolation, MB};

use crate::{
    queue::{Quota, Quotas},
    supervisor::Settings,
};

/// Those to try, the best first. Naming `rlimit-only` is opting in to it.
pub fn isolation_levels(config: &Config, forced: Option<Isolation>) -> Vec<Isolation> {
    let last_resort = config.allow_rlimit_only.then_some(Isolation::RlimitOnly);
    forced.or(config.isolation).map_or_else(
        || anvil_jail::ISOLATION_LEVELS.iter().copied().chain(last_resort).collect(),
        |isolation| vec![isolation],
    )
}

pub fn settings(config: &Config) -> Settings {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get) as u32;
    // No one user of a shared daemon can take all of anything.
    let quota = |total: u32, per_user: Option<u16>| Quota {
        total,
        per_user: per_user.map_or(if config.is_shared() { total.div_ceil(2) } else { total }, u32::from),
    };
    let budget = config.memory_budget_mb.map(|megabytes| u64::from(megabytes.get()) * MB);
    Settings {
        quotas: Quotas {
            running: quota(
                config.max_running.map_or(cores.max(8), |count| count.get().into()),
                config.max_running_per_user.map(NonZeroU16::get),
            ),
            queued: quota(config.max_queued.unwrap_or(256).into(), config.max_queued_per_user),
            sessions: quota(config.max_sessions.unwrap_or(256).into(), config.max_sessions_per_user),
            memory_bytes: budget.or(anvil_jail::total_memory_bytes().map(|total| total / 4 * 3)).unwrap_or(u64::MAX),
        },
        waiting_workers: config.waiting_workers.map_or(4, |count| count.get().into()),
        session_idle_limit: Duration::from_secs(config.session_idle_seconds.map_or(3600, |count| count.get().into())),
    }
}
