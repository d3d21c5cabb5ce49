//! Keeps the few values that were used last, for as long as they are in use.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

const MAX_IDLE: Duration = Duration::from_secs(600);

/// Whoever finds it empty fills it while holding the lock, so two requests never do the same work.
pub type Slot<V> = Arc<tokio::sync::Mutex<Option<V>>>;

struct CacheEntry<K, V> {
    key: K,
    slot: Slot<V>,
    last_used: Instant,
}

pub struct Cache<K, V> {
    capacity: usize,
    /// The most recently used entry is last.
    entries: Mutex<Vec<CacheEntry<K, V>>>,
}

impl<K: PartialEq, V> Cache<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, entries: Mutex::default() }
    }

    pub fn slot(&self, key: K) -> Slot<V> {
        let mut entries = self.entries();
        let known = entries.iter().position(|entry| entry.key == key).map(|index| entries.remove(index).slot);
        if entries.len() >= self.capacity {
            entries.remove(0);
        }
        let slot = known.unwrap_or_default();
        entries.push(CacheEntry { key, slot: slot.clone(), last_used: Instant::now() });
        slot
    }

    pub fn drop_idle(&self) {
        self.entries().retain(|entry| entry.last_used.elapsed() < MAX_IDLE);
    }

    fn entries(&self) -> MutexGuard<'_, Vec<CacheEntry<K, V>>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
