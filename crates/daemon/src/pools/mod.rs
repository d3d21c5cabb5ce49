//! All of a daemon's worker factories and pools, and the choice among them for each run.
//!
//! | Template | Has imported | Serves |
//! |---|---|---|
//! | Light | The standard library's part of the profile's `preload` | Scripts that import nothing else, commands, and other sessions |
//! | Preloaded | All of `preload` | Other scripts, and sessions that cannot start processes |
//! | Learned | One of those, and slow libraries that one caller uses | That caller's scripts that import them all |
//!
//! `caller_pools` chooses, `learned` keeps the learned templates within their bounds, and `import_trial` decides which
//! imports a template may make.

mod caller_pools;
mod import_trial;
mod learned;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anvil_policy::{BadInput, MB, Profile};
use anvil_protocol::ProfileStatus;
use tokio::sync::Semaphore;

pub use self::caller_pools::{CallerPools, ScriptNeeds};
use crate::{
    settings::Settings,
    workers::{Host, WorkerFactory},
};

pub struct Pools {
    settings: Settings,
    /// One permit for each MB that the learned templates of all callers may hold.
    template_memory: Arc<Semaphore>,
    /// By profile name.
    factories: BTreeMap<String, Factories>,
    /// By uid and profile name.
    pools: HashMap<(u32, String), Arc<CallerPools>>,
}

/// The factories that all of a profile's callers share.
#[derive(Clone)]
pub struct Factories {
    pub preloaded: Arc<WorkerFactory>,
    light: Arc<WorkerFactory>,
}

impl Factories {
    fn new(host: &Arc<Host>, profile: &Arc<Profile>) -> Self {
        let preloaded = Arc::new(WorkerFactory::new(host.clone(), profile.clone()));
        Self { light: preloaded.light(), preloaded }
    }
}

impl Pools {
    pub fn new(host: &Arc<Host>, profiles: &[Arc<Profile>], settings: Settings) -> Self {
        let factories = profiles.iter().map(|profile| (profile.name.clone(), Factories::new(host, profile))).collect();
        let template_memory = Semaphore::new((settings.template_memory_bytes / MB) as usize).into();
        Self { settings, template_memory, factories, pools: HashMap::new() }
    }

    pub fn factories(&mut self, profile: &str) -> Result<Factories, BadInput> {
        self.renew_if_stale(profile);
        self.factories.get(profile).cloned().ok_or_else(|| {
            let known = self.factories.keys().cloned().collect::<Vec<_>>().join(", ");
            BadInput::UnknownProfile { name: profile.to_owned(), known }
        })
    }

    pub fn all_factories(&mut self) -> Vec<Factories> {
        let profiles: Vec<_> = self.factories.keys().cloned().collect();
        profiles.iter().flat_map(|profile| self.factories(profile)).collect()
    }

    /// A caller's pools start to fill when they are first asked for.
    pub fn of_caller(&mut self, uid: u32, factories: &Factories) -> Arc<CallerPools> {
        let pools = self.pools.entry((uid, factories.preloaded.profile.name.clone()));
        pools.or_insert_with(|| CallerPools::new(factories, self.settings, &self.template_memory).into()).clone()
    }

    /// A caller sees its own learned templates alone, because they show what it imports.
    pub fn status(&self, uid: u32, Factories { preloaded, light }: &Factories) -> ProfileStatus {
        let pools = self.pools.get(&(uid, preloaded.profile.name.clone()));
        ProfileStatus {
            light_template_pid: light.status().template_pid,
            learned: pools.map(|pools| pools.learned_status()).unwrap_or_default(),
            ..preloaded.status()
        }
    }

    /// Ends the waiting workers.
    pub fn close(&mut self) {
        self.pools.clear();
    }

    /// Replaces a profile's templates and waiting workers, if the host files that they use have changed.
    fn renew_if_stale(&mut self, profile: &str) {
        let Some(factories) = self.factories.get_mut(profile) else { return };
        let Some(changed) = factories.preloaded.host_files.first_changed() else { return };
        tracing::info!(profile, ?changed, "renewing the warm interpreter");
        *factories = Factories::new(&factories.preloaded.host, &factories.preloaded.profile);
        for (_, pools) in self.pools.iter_mut().filter(|((_, name), _)| name == profile) {
            *pools = CallerPools::new(factories, self.settings, &self.template_memory).into();
        }
    }
}
