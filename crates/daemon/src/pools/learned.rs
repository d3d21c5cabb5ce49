//! One caller's learned templates for one profile, held to their bounds on number, memory and idle time.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use anvil_policy::MB;
use anvil_protocol::LearnedTemplate;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{caller_pools::libraries_of, import_trial::TrialReport};
use crate::{
    settings::Settings,
    workers::{FirstFill, Pool, WorkerFactory},
};

/// The most names or sets that are remembered. Forgetting them only repeats some work.
const MAX_REMEMBERED: usize = 4096;
/// A template that was evicted comes back only in place of one that has been idle for this long. Otherwise a caller
/// that takes turns among too many sets of libraries would have a template made for every run.
const IDLE_TIME_BEFORE_RETURN: Duration = Duration::from_secs(60);

pub struct LearnedTemplates {
    /// The light and the preloaded template are listed too, with no libraries.
    entries: Vec<Entry>,
    next_id: u64,
    evicted: HashSet<BTreeSet<String>>,
    settings: Settings,
    memory: Arc<Semaphore>,
}

struct Entry {
    id: u64,
    pool: Arc<Pool>,
    /// The light or the preloaded pool.
    base: Arc<Pool>,
    /// The libraries of which it has more than `base`.
    libraries: BTreeSet<String>,
    /// Imports that it has made, or that it would gain nothing from.
    tried: HashSet<String>,
    /// Whether its imports used random numbers. A run with a seed must make those imports itself, to get the same numbers.
    depends_on_seed: bool,
    last_used: Instant,
    /// `None` unless it is learned.
    memory: Option<OwnedSemaphorePermit>,
}

/// The template for a script.
pub struct Choice {
    id: u64,
    pub pool: Arc<Pool>,
    /// The script's imports that may still be worth making in advance.
    pub untried: Vec<String>,
}

impl LearnedTemplates {
    pub fn new(bases: [&Arc<Pool>; 2], settings: Settings, memory: Arc<Semaphore>) -> Self {
        let entry = |(id, pool): (u64, &Arc<Pool>)| Entry {
            id,
            pool: pool.clone(),
            base: pool.clone(),
            libraries: BTreeSet::new(),
            tried: HashSet::new(),
            depends_on_seed: false,
            last_used: Instant::now(),
            memory: None,
        };
        let entries = Vec::from_iter((0..).zip(bases).map(entry));
        Self { next_id: entries.len() as u64, entries, evicted: HashSet::new(), settings, memory }
    }

    /// A script gets no library that it does not import itself, so that earlier scripts do not change its result.
    pub fn choose(
        &mut self,
        base: &Arc<Pool>,
        libraries: &BTreeSet<String>,
        imports: &[String],
        has_seed: bool,
    ) -> Choice {
        self.entries.retain(|entry| !entry.is_learned() || entry.pool.factory.has_template());
        let fits = |entry: &Entry| Arc::ptr_eq(&entry.base, base) && entry.libraries.is_subset(libraries);
        let untried =
            |entry: &Entry| Vec::from_iter(imports.iter().filter(|name| !entry.tried.contains(*name)).cloned());
        let is_held_back = |entry: &Entry| has_seed && entry.depends_on_seed;
        let would_learn_again = self.entries.iter().any(|entry| fits(entry) && is_held_back(entry));
        let usable = self.entries.iter_mut().filter(|entry| fits(entry) && !is_held_back(entry));
        let Some(best) = usable.max_by_key(|entry| (entry.libraries.len(), untried(entry).is_empty(), entry.id)) else {
            return Choice { id: u64::MAX, pool: base.clone(), untried: Vec::new() };
        };
        best.last_used = Instant::now();
        Choice {
            id: best.id,
            pool: best.pool.clone(),
            untried: if would_learn_again { Vec::new() } else { untried(best) },
        }
    }

    pub fn note_tried(&mut self, choice: &Choice) {
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.id == choice.id) {
            entry.note_tried(&choice.untried);
        }
    }

    /// Adds the template that was forked from `parent`'s, and returns its id. `None` if there is no room for it.
    pub fn add(&mut self, choice: &Choice, trial: &TrialReport, factory: WorkerFactory) -> Option<u64> {
        let parent = self.entries.iter().find(|entry| entry.id == choice.id)?;
        let libraries = &parent.libraries | &libraries_of(&trial.imports);
        let (base, tried) = (parent.base.clone(), parent.tried.clone());
        let depends_on_seed = parent.depends_on_seed || trial.depends_on_seed;
        // One worker of its pool may hold a whole copy.
        let megabytes = (2 * factory.template_bytes()?).div_ceil(MB);
        let memory = Some(self.make_room(&base, &libraries, u32::try_from(megabytes).ok()?)?);
        let (id, pool) =
            (self.next_id, Pool::new(&factory.into(), self.settings.waiting_workers, FirstFill::AtOnce).into());
        let mut entry = Entry { id, pool, base, libraries, tried, depends_on_seed, last_used: Instant::now(), memory };
        entry.note_tried(&choice.untried);
        self.entries.push(entry);
        self.next_id += 1;
        Some(id)
    }

    /// Returns how much longer the template may stay idle, or `None` once it is gone.
    pub fn retire_if_idle(&mut self, id: u64) -> Option<Duration> {
        let index = self.entries.iter().position(|entry| entry.id == id)?;
        let remaining = self.settings.template_idle_limit.checked_sub(self.entries[index].last_used.elapsed());
        if remaining.is_none() {
            self.entries.remove(index);
        }
        remaining
    }

    pub fn status(&self) -> Vec<LearnedTemplate> {
        let status = |entry: &Entry| {
            Some(LearnedTemplate {
                pid: entry.pool.factory.status().template_pid?,
                libraries: entry.libraries.iter().cloned().collect(),
                memory_bytes: entry.memory.as_ref()?.num_permits() as u64 * MB,
            })
        };
        self.entries.iter().filter_map(status).collect()
    }

    /// Evicts this caller's least recently used templates, and never another caller's.
    fn make_room(
        &mut self,
        base: &Arc<Pool>,
        libraries: &BTreeSet<String>,
        megabytes: u32,
    ) -> Option<OwnedSemaphorePermit> {
        let own_megabytes: usize =
            self.entries.iter().flat_map(|entry| &entry.memory).map(|held| held.num_permits()).sum();
        if self.memory.available_permits() + own_megabytes < megabytes as usize {
            return None;
        }
        // A template with more of the same libraries' modules replaces the one that it was forked from.
        self.entries.retain(|entry| !(Arc::ptr_eq(&entry.base, base) && entry.libraries == *libraries));
        loop {
            let learned = || self.entries.iter().enumerate().filter(|(_, entry)| entry.is_learned());
            if learned().count() < self.settings.learned_templates
                && let Ok(memory) = self.memory.clone().try_acquire_many_owned(megabytes)
            {
                return Some(memory);
            }
            let (index, oldest) = learned().min_by_key(|(_, entry)| entry.last_used)?;
            if self.evicted.contains(libraries) && oldest.last_used.elapsed() < IDLE_TIME_BEFORE_RETURN {
                return None;
            }
            if self.evicted.len() == MAX_REMEMBERED {
                self.evicted.clear();
            }
            self.evicted.insert(self.entries.remove(index).libraries);
        }
    }
}

impl Entry {
    fn is_learned(&self) -> bool {
        self.memory.is_some()
    }

    fn note_tried(&mut self, imports: &[String]) {
        if self.tried.len() > MAX_REMEMBERED {
            self.tried.clear();
        }
        self.tried.extend(imports.iter().cloned());
    }
}
