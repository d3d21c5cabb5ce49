//! Keeps the store within its size without losing the only copy of anything, and purges runs on request.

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

use super::{
    Journal, Store, StoredFile,
    directory::{APPLIED, DIFFS, MERGED, ORIGINALS, RECORD, modified_time, open_verified},
    record::RunRecord,
};
use crate::{ClientError, UserDirs, file_kinds::is_cache};

/// How long after an apply `purge` spares the run, unless it is told not to.
const UNDO_PERIOD: Duration = Duration::from_secs(30 * 24 * 3600);
/// A run's directory is locked just after it is created. An empty one that is younger than this counts as in use.
const LOCK_GRACE_PERIOD: Duration = Duration::from_secs(60);
/// A file with the store's total size in bytes, so that each new run need not measure all the others.
const USAGE: &str = ".usage";

#[derive(Default)]
pub struct PurgeSummary {
    pub runs: u64,
    pub bytes: u64,
    /// Runs that were not deleted, because they are in use or are needed to undo a recent apply.
    pub spared: u64,
}

impl Store {
    /// Fails if the store is full of runs that must be kept. Any other problem with the store does not stop a new run.
    pub fn check_space() -> Result<(), ClientError> {
        let limit = configured_limit();
        let used = Self::open().ok().and_then(|store| store.add_usage(0, limit).ok());
        if used.is_some_and(|used| used > limit) { Err(ClientError::StoreFull(limit)) } else { Ok(()) }
    }

    /// Counts a new run or file in the store's size, and evicts other runs if need be.
    pub(super) fn add_usage_of(&self, path: &Path) -> io::Result<()> {
        self.add_usage(disk_usage(path), configured_limit()).map(drop)
    }

    /// Discards the total, so that the next run measures the store again.
    pub(crate) fn forget_usage(&self) {
        let _ = fs::remove_file(self.root.join(USAGE));
    }

    /// Adds to the total, evicts if that passes the limit, and returns the new total.
    fn add_usage(&self, added_bytes: u64, limit: u64) -> io::Result<u64> {
        let usage = File::options().read(true).write(true).create(true).truncate(false).open(self.root.join(USAGE))?;
        usage.lock()?;
        let mut bytes = [0; 8];
        let previous = usage.read_exact_at(&mut bytes, 0).ok().map(|()| u64::from_le_bytes(bytes));
        let total = match previous.map(|previous| previous.saturating_add(added_bytes)) {
            Some(total) if total <= limit => total,
            _ => self.measure_and_evict(limit),
        };
        if previous != Some(total) {
            usage.write_all_at(&total.to_le_bytes(), 0)?;
        }
        Ok(total)
    }

    /// If the store is over its limit, evicts the oldest runs until a tenth of the limit is free. Returns its size.
    fn measure_and_evict(&self, limit: u64) -> u64 {
        let runs: Vec<_> = self.directories().into_iter().map(|path| (disk_usage(&path), path)).collect();
        let mut total: u64 = runs.iter().map(|(size, _)| size).sum();
        let goal = if total > limit { limit / 10 * 9 } else { limit };
        for (size, path) in runs.iter().rev() {
            if total > goal && evict_run(path).is_ok() {
                total = total - size + disk_usage(path);
            }
        }
        total
    }

    /// Removes the runs in `ids`, or all runs if it is empty. A recently applied run is removed only with
    /// `includes_undo_data`.
    pub fn purge(&self, ids: &[String], includes_undo_data: bool) -> Result<PurgeSummary, ClientError> {
        let paths = if ids.is_empty() {
            self.directories()
        } else {
            ids.iter().map(|id| self.locate(id)).collect::<Result<_, _>>()?
        };
        let mut summary = PurgeSummary::default();
        for path in paths {
            let bytes = disk_usage(&path);
            let may_remove = includes_undo_data || !was_applied_recently(&path);
            if may_remove && remove(&path).map_err(|cause| ClientError::Output { path, cause })? {
                summary.runs += 1;
                summary.bytes += bytes;
            } else {
                summary.spared += 1;
            }
        }
        self.forget_usage();
        Ok(summary)
    }
}

fn is_younger(path: &Path, age: Duration) -> bool {
    modified_time(path).is_some_and(|time| time.elapsed().unwrap_or_default() < age)
}

fn was_applied_recently(run: &Path) -> bool {
    is_younger(&run.join(APPLIED), UNDO_PERIOD)
}

/// If the configuration cannot be read there is no limit, since a wrong one could evict or refuse runs.
fn configured_limit() -> u64 {
    let config = UserDirs::find().ok().and_then(|dirs| Config::load_if_present(&dirs.config()).ok());
    config.map_or(u64::MAX, |config| config.store_bytes())
}

/// Locks a run exclusively. Returns `None` if it is in use.
fn lock(run: &Path) -> io::Result<Option<File>> {
    let directory = File::open(run)?;
    let is_being_created = fs::read_dir(run)?.next().is_none() && is_younger(run, LOCK_GRACE_PERIOD);
    Ok((!is_being_created && directory.try_lock().is_ok()).then_some(directory))
}

/// Removes a run. Returns false if it is in use.
fn remove(run: &Path) -> io::Result<bool> {
    let Some(_lock) = lock(run)? else { return Ok(false) };
    remove_locked(run)?;
    Ok(true)
}

fn remove_locked(run: &Path) -> io::Result<()> {
    // Remove the record first, so that no command finds a half-removed run.
    let _ = fs::remove_file(run.join(RECORD));
    fs::remove_dir_all(run)
}

/// Removes a run, unless it can still be undone or has the only copy of an output. From such a run, removes only the
/// stored diffs and merged files, which can be made again, and the originals that no diff and no undo needs.
fn evict_run(run: &Path) -> io::Result<()> {
    let Some(_lock) = lock(run)? else { return Ok(()) };
    if !run.join(RECORD).exists() {
        return remove_locked(run);
    }
    let record = RunRecord::load(&run.join(RECORD)).map_err(io::Error::other)?;
    let journal = Journal::load(&run.join(APPLIED)).map_err(io::Error::other)?;
    if journal.done().next().is_none() && !record.outputs.iter().any(is_only_in_the_store) {
        return remove_locked(run);
    }
    let _ = fs::remove_file(run.join(DIFFS));
    let _ = fs::remove_dir_all(run.join(MERGED));
    let changed = record.outputs.iter().map(|output| record.input_path_for(&output.name));
    let compared = record.pairs.iter().flatten().map(|pair| pair.input.as_str());
    let replaced = journal.files.iter().flat_map(|change| &change.input).map(|input| input.name.as_str());
    let needed: HashSet<_> = changed.chain(compared).chain(replaced).collect();
    for input in record.inputs.iter().filter(|input| !needed.contains(input.name.as_str())) {
        let _ = fs::remove_file(run.join(ORIGINALS).join(&input.name));
    }
    Ok(())
}

fn is_only_in_the_store(output: &StoredFile) -> bool {
    let is_delivered = || output.delivered_to.as_ref().is_some_and(|copy| open_verified(copy, &output.sha256).is_ok());
    !(is_cache(&output.name) || is_delivered())
}

/// The space that a file or a directory tree takes.
fn disk_usage(path: &Path) -> u64 {
    let entries = WalkDir::new(path).into_iter().flatten().filter_map(|entry| entry.path().symlink_metadata().ok());
    entries.map(|metadata| metadata.len().max(metadata.blocks() * 512)).sum()
}
