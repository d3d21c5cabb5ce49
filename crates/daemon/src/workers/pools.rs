//! All of a daemon's worker factories and pools.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anvil_policy::{BadInput, Profile};

use super::{factory::WorkerFactory, host::Host, pool::Pool};

pub struct Pools {
    pool_size: usize,
    /// By profile name.
    factories: BTreeMap<String, Arc<WorkerFactory>>,
    /// By uid and profile name.
    pools: HashMap<(u32, String), Arc<Pool>>,
}

impl Pools {
    pub fn new(host: &Arc<Host>, profiles: &[Arc<Profile>], pool_size: usize) -> Self {
        let factory =
            |profile: &Arc<Profile>| (profile.name.clone(), WorkerFactory::new(host.clone(), profile.clone()).into());
        Self { pool_size, factories: profiles.iter().map(factory).collect(), pools: HashMap::new() }
    }

    pub fn factory(&mut self, profile: &str) -> Result<Arc<WorkerFactory>, BadInput> {
        self.renew_if_stale(profile);
        self.factories.get(profile).cloned().ok_or_else(|| {
            let known = self.factories.keys().cloned().collect::<Vec<_>>().join(", ");
            BadInput::UnknownProfile { name: profile.to_owned(), known }
        })
    }

    pub fn factories(&mut self) -> Vec<Arc<WorkerFactory>> {
        let profiles: Vec<_> = self.factories.keys().cloned().collect();
        profiles.iter().flat_map(|profile| self.factory(profile)).collect()
    }

    /// A pool starts to fill when it is first asked for.
    pub fn pool(&mut self, uid: u32, factory: &Arc<WorkerFactory>) -> Arc<Pool> {
        let pool = self.pools.entry((uid, factory.profile.name.clone()));
        pool.or_insert_with(|| Arc::new(Pool::new(factory, self.pool_size))).clone()
    }

    /// Ends the waiting workers.
    pub fn close(&mut self) {
        self.pools.clear();
    }

    /// Replaces a profile's template and waiting workers, if the host files that they use have changed.
    fn renew_if_stale(&mut self, profile: &str) {
        let Some(factory) = self.factories.get_mut(profile) else { return };
        let Some(changed) = factory.host_files.first_changed() else { return };
        tracing::info!(profile, ?changed, "renewing the warm interpreter");
        *factory = WorkerFactory::new(factory.host.clone(), factory.profile.clone()).into();
        for (_, pool) in self.pools.iter_mut().filter(|((_, name), _)| name == profile) {
            *pool = Pool::new(factory, self.pool_size).into();
        }
    }
}
