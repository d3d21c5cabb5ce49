//! Keeps the store within its size without losing anything, and empties it on request.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    time::Duration,
};

use anvil_policy::Config;
use walkdir::WalkDir;

use crate::{
    ClientError, Places, Store,
    file_kinds::is_cache,
    journal::Journal,
    record::{Record, StoredFile},
    store::{APPLIED, ORIGINALS, RECORD, modified, open_unchanged},
};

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
    /// Refuses a new run while the store is full of what must be kept. Any other trouble with it refuses nothing.
    pub fn check_room() -> Result<(), ClientError> {
        let (limit, used) = (limit(), |limit| Self::open().ok()?.account(0, limit).ok());
        if used(limit).is_some_and(|used| used > limit) { Err(ClientError::StoreFull(limit)) } else { Ok(()) }
    }

    pub(super) fn account_for(&self, run: &Path) -> io::Result<()> {
        self.account(size_of(run), limit()).map(drop)
    }

    /// The next run counts afresh.
    pub(super) fn forget_usage(&self) {
        let _ = fs::remove_file(self.root.join(USAGE));
    }

    /// Adds to the total, evicts if that passes the limit, and gives the new total.
    fn account(&self, added_bytes: u64, limit: u64) -> io::Result<u64> {
        let usage = File::options().read(true).write(true).create(true).truncate(false).open(self.root.join(USAGE))?;
        usage.lock()?;
        let mut stored = [0; 8];
        let known = usage.read_exact_at(&mut stored, 0).ok().map(|()| u64::from_le_bytes(stored));
        let total = known.map(|known| known.saturating_add(added_bytes)).filter(|total| *total <= limit);
        let total = total.unwrap_or_else(|| self.evict(limit));
        if known != Some(total) {
            usage.write_all_at(&total.to_le_bytes(), 0)?;
        }
        Ok(total)
    }

    /// Frees what it may, the oldest first, until a tenth of the limit is free. Gives the size of what is left.
    fn evict(&self, limit: u64) -> u64 {
        let entries: Vec<_> = self.entries().into_iter().map(|(_, path)| (size_of(&path), path)).collect();
        let mut total: u64 = entries.iter().map(|(size, _)| size).sum();
        let goal = if total > limit { limit / 10 * 9 } else { limit };
        for (size, path) in entries.iter().rev() {
            if total > goal && release(path).is_ok() {
                total = total - size + size_of(path);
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
        self.forget_usage();
        Ok(purged)
    }
}

fn is_younger(path: &Path, age: Duration) -> bool {
    modified(path).is_some_and(|time| time.elapsed().unwrap_or_default() < age)
}

fn can_be_undone(run: &Path) -> bool {
    is_younger(&run.join(APPLIED), UNDO_PERIOD)
}

/// With the configuration unreadable the limit is unknown, and nothing is evicted or refused by a wrong one.
fn limit() -> u64 {
    let config = Places::find().ok().and_then(|places| Config::load_if_present(&places.config()).ok());
    config.map_or(u64::MAX, |config| config.store_bytes())
}

/// `None` if the run is in use.
fn lock(run: &Path) -> io::Result<Option<File>> {
    let directory = File::open(run)?;
    let is_being_made = fs::read_dir(run)?.next().is_none() && is_younger(run, LOCKING_TIME);
    Ok((!is_being_made && directory.try_lock().is_ok()).then_some(directory))
}

/// False if the run is in use.
fn remove(run: &Path) -> io::Result<bool> {
    lock(run)?.map_or(Ok(false), |_lock| remove_locked(run).map(|()| true))
}

fn remove_locked(run: &Path) -> io::Result<()> {
    // Without its record, a run that is half removed is offered to nobody.
    let _ = fs::remove_file(run.join(RECORD));
    fs::remove_dir_all(run)
}

/// Removes a run that has nothing to keep. Of any other, it removes only the originals that nothing needs.
fn release(run: &Path) -> io::Result<()> {
    let Some(_lock) = lock(run)? else { return Ok(()) };
    if !run.join(RECORD).exists() {
        return remove_locked(run);
    }
    let record = Record::load(&run.join(RECORD)).map_err(io::Error::other)?;
    let journal = Journal::load(&run.join(APPLIED)).map_err(io::Error::other)?;
    if journal.done().next().is_none() && !record.outputs.iter().any(is_only_in_the_store) {
        return remove_locked(run);
    }
    let changed = record.outputs.iter().map(|output| record.diff_options.stands_for(&output.name));
    let compared = record.pairs.iter().flatten().map(|pair| pair.input.as_str());
    let replaced = journal.files.iter().flat_map(|change| &change.input).map(|input| input.name.as_str());
    let needed: HashSet<_> = changed.chain(compared).chain(replaced).collect();
    for input in record.inputs.iter().filter(|input| !needed.contains(input.name.as_str())) {
        let _ = fs::remove_file(run.join(ORIGINALS).join(&input.name));
    }
    Ok(())
}

fn is_only_in_the_store(output: &StoredFile) -> bool {
    let is_delivered = || output.delivered_to.as_ref().is_some_and(|copy| open_unchanged(copy, &output.sha256).is_ok());
    !(is_cache(&output.name) || is_delivered())
}

fn size_of(run: &Path) -> u64 {
    let found = WalkDir::new(run).into_iter().flatten().filter_map(|entry| entry.path().symlink_metadata().ok());
    found.map(|found| found.len().max(found.blocks() * 512)).sum()
}
