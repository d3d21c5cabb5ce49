//! Keeps the store within its size, and empties it on request.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    time::Duration,
};

use walkdir::WalkDir;

use super::{
    ClientError, Places, Store,
    store::{APPLIED, RECORD, modified},
};
use crate::daemon::Config;

const UNDO_PERIOD: Duration = Duration::from_secs(30 * 24 * 3600);
/// A run's directory is locked a moment after it is made.
const LOCKING_TIME: Duration = Duration::from_secs(60);
/// A running total in bytes, so that a run need not measure all the others.
const USAGE: &str = ".usage";

#[derive(Default)]
pub struct Purged {
    pub runs: u64,
    pub bytes: u64,
    /// In use, or holding what a recent apply can be undone with.
    pub spared: u64,
}

impl Store {
    /// Counts a finished run. Past the limit, the oldest others go until a tenth of it is free.
    pub(super) fn account_for(&self, run: &Path) -> io::Result<()> {
        let usage = File::options().read(true).write(true).create(true).truncate(false).open(self.root.join(USAGE))?;
        usage.lock()?;
        let mut stored = [0; 8];
        let total =
            usage.read_exact_at(&mut stored, 0).ok().map(|()| u64::from_le_bytes(stored).saturating_add(size_of(run)));
        // With the configuration unreadable the limit is unknown, and nothing is evicted by a wrong one.
        let config = Places::find().ok().and_then(|places| Config::load_if_present(&places.config()).ok());
        let limit = config.map_or(u64::MAX, |config| config.store_bytes());
        let total = total.filter(|total| *total <= limit).unwrap_or_else(|| self.evict(limit));
        usage.write_all_at(&total.to_le_bytes(), 0)
    }

    /// Gives the size of what is left.
    fn evict(&self, limit: u64) -> u64 {
        let entries: Vec<_> = self.entries().into_iter().map(|(_, path)| (size_of(&path), path)).collect();
        let mut total = entries.iter().map(|(size, _)| size).sum();
        let goal = if total > limit { limit / 10 * 9 } else { limit };
        for (size, path) in entries.iter().rev() {
            if total > goal && !can_be_undone(path) && remove(path).unwrap_or(false) {
                total -= size;
            }
        }
        total
    }

    /// Removes the runs that are named, or with none named all but those that a recent apply needs.
    pub fn purge(&self, ids: &[String], includes_undo_data: bool) -> Result<Purged, ClientError> {
        let mut paths = ids.iter().map(|id| self.locate(id)).collect::<Result<Vec<_>, _>>()?;
        if ids.is_empty() {
            paths = self.entries().into_iter().map(|(_, path)| path).collect();
        }
        let mut purged = Purged::default();
        for path in paths {
            let (bytes, may_go) = (size_of(&path), includes_undo_data || !can_be_undone(&path));
            if may_go && remove(&path).map_err(|cause| ClientError::Output { path, cause })? {
                (purged.runs, purged.bytes) = (purged.runs + 1, purged.bytes + bytes);
            } else {
                purged.spared += 1;
            }
        }
        // The next run counts afresh.
        let _ = fs::remove_file(self.root.join(USAGE));
        Ok(purged)
    }
}

fn is_younger(path: &Path, age: Duration) -> bool {
    modified(path).is_some_and(|time| time.elapsed().unwrap_or_default() < age)
}

fn can_be_undone(run: &Path) -> bool {
    is_younger(&run.join(APPLIED), UNDO_PERIOD)
}

/// False if the run is in use.
fn remove(run: &Path) -> io::Result<bool> {
    let directory = File::open(run)?;
    let is_being_made = fs::read_dir(run)?.next().is_none() && is_younger(run, LOCKING_TIME);
    if is_being_made || directory.try_lock().is_err() {
        return Ok(false);
    }
    // Without its record, a run that is half removed is offered to nobody.
    let _ = fs::remove_file(run.join(RECORD));
    fs::remove_dir_all(run).map(|()| true)
}

fn size_of(run: &Path) -> u64 {
    let found = WalkDir::new(run).into_iter().flatten().filter_map(|entry| entry.path().symlink_metadata().ok());
    found.map(|found| found.len().max(found.blocks() * 512)).sum()
}
