//! Runs the old file's half of a job beside the new file's.

/// With fewer rows or cells than this, waking another thread takes longer than the job.
const MIN_ITEMS: usize = 4096;

/// `items` is how many rows or cells each half has.
pub fn side_by_side<T: Send>(items: usize, old: impl FnOnce() -> T + Send, new: impl FnOnce() -> T + Send) -> (T, T) {
    if items < MIN_ITEMS { (old(), new()) } else { rayon::join(old, new) }
}
