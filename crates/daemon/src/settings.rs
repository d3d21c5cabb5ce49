//! Turns the operator's configuration into the values that the daemon runs with, filling in the defaults.

use std::{
    num::{NonZeroU16, NonZeroU32, NonZeroUsize},
    time::Duration,
};

use anvil_policy::{Config, Isolation, MB};

use crate::queue::{Quota, Quotas};

/// The settings that a reload can change.
#[derive(Clone, Copy)]
pub struct Settings {
    pub quotas: Quotas,
    /// For each caller and template.
    pub waiting_workers: usize,
    /// For each caller and profile.
    pub learned_templates: usize,
    /// For the learned templates of all callers together.
    pub template_memory_bytes: u64,
    pub template_idle_limit: Duration,
    pub session_idle_limit: Duration,
}

impl Settings {
    pub fn new(config: &Config) -> Self {
        // By default, one user of a shared daemon can take half of each quota.
        let quota = |total: u32, per_user: Option<u16>| Quota {
            total,
            per_user: per_user.map_or(if config.is_shared() { total.div_ceil(2) } else { total }, u32::from),
        };
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get) as u32;
        let max_running = config.max_running.map_or(cores.max(8), |count| count.get().into());
        let budget = config.memory_budget_mb.map(|megabytes| u64::from(megabytes.get()) * MB);
        let quotas = Quotas {
            running: quota(max_running, config.max_running_per_user.map(NonZeroU16::get)),
            queued: quota(config.max_queued.unwrap_or(256).into(), config.max_queued_per_user),
            sessions: quota(config.max_sessions.unwrap_or(256).into(), config.max_sessions_per_user),
            memory_bytes: budget.or(anvil_jail::total_memory_bytes().map(|total| total / 4 * 3)).unwrap_or(u64::MAX),
        };
        let idle_seconds = config.session_idle_seconds.map_or(3600, |seconds| seconds.get().into());
        Self {
            quotas,
            waiting_workers: config.waiting_workers.map_or(4, |count| count.get().into()),
            learned_templates: config.learned_templates.unwrap_or(4).into(),
            template_memory_bytes: quotas.memory_bytes / 4,
            template_idle_limit: Duration::from_secs(config.template_idle_seconds.map_or(600, NonZeroU32::get).into()),
            session_idle_limit: Duration::from_secs(idle_seconds),
        }
    }
}

/// The levels to try, strongest first. `rlimit-only` is tried only if the operator has allowed it or named it.
pub fn isolation_levels(config: &Config, forced: Option<Isolation>) -> Vec<Isolation> {
    if let Some(isolation) = forced.or(config.isolation) {
        return vec![isolation];
    }
    let last_resort = config.allow_rlimit_only.then_some(Isolation::RlimitOnly);
    anvil_jail::ISOLATION_LEVELS.iter().copied().chain(last_resort).collect()
}
