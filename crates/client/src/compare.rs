//! Compares and merges files with the user's own rights and no daemon. The inspector does the work.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read, Seek},
    panic::resume_unwind,
    path::Path,
    sync::OnceLock,
    thread,
};

use anvil_inspector::{Differ, FileSource, Merging, check_diff_options, check_selection};
use anvil_jail::JailUser;
use anvil_policy::{Fingerprint, MB, Megabytes};
use anvil_protocol::{Diff, DiffFile, DiffOptions};
use anvil_sheets::{MAX_FILE_BYTES, Selection};

use crate::ClientError;

/// Enough to list about a million changed cells.
const MAX_LISTED_BYTES: usize = 200 * MB as usize;

/// The differ for every comparison that the client makes.
pub fn differ(options: &DiffOptions) -> Result<Differ<'_>, ClientError> {
    Ok(Differ::new(JailUser::choose(None)?, options, MAX_LISTED_BYTES))
}

/// Compares two files. Either may be a pipe.
pub async fn diff_files(old: &Path, new: &Path, options: &DiffOptions) -> Result<Diff, ClientError> {
    check_diff_options(options, [])?;
    let [old, new] = open_inputs(old, new)?;
    Ok(differ(options)?.compare_pair(&old, &new).await)
}

/// Merges the edits of one file into its original. Returns the diff, and the file that this describes: the merged one,
/// or else the edited one as it is. That file is empty if the diff has an `error`.
pub async fn merge_files(
    original: &Path,
    edited: &Path,
    options: &DiffOptions,
    selection: Selection,
) -> Result<(Diff, Vec<u8>), ClientError> {
    check_diff_options(options, [])?;
    let [old, new] = open_inputs(original, edited)?;
    let merged = OnceLock::new();
    let save = &|_: &DiffFile, bytes| merged.set(bytes).map_err(|_| io::Error::other("it came twice"));
    let merging = Merging { selection, baselines: HashMap::new(), guessed: Default::default(), save };
    let diff = differ(options)?.merging(&merging).compare_pair(&old, &new).await;
    if !diff.error.is_empty() {
        return Ok((diff, Vec::new()));
    }
    check_selection(&merging.selection, std::slice::from_ref(&diff))?;
    drop(merging);
    let as_written = || new.read().map_err(|cause| ClientError::Input { path: edited.to_owned(), cause });
    Ok((diff, merged.into_inner().map_or_else(as_written, Ok)?))
}

/// Hashes the two files side by side.
fn open_inputs(old: &Path, new: &Path) -> Result<[FileSource<'static>; 2], ClientError> {
    let open = |path: &Path| open_source(path).map_err(|cause| ClientError::Input { path: path.to_owned(), cause });
    thread::scope(|scope| {
        let new = scope.spawn(|| open(new));
        Ok([open(old)?, new.join().unwrap_or_else(|panic| resume_unwind(panic))?])
    })
}

fn open_source(path: &Path) -> io::Result<FileSource<'static>> {
    let name = path.to_string_lossy();
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    let too_large = || io::Error::other(format!("it is larger than the limit of {}", Megabytes(MAX_FILE_BYTES)));
    let fingerprint = if metadata.is_file() {
        // A large file that is not a table can still be compared by its hash.
        if metadata.len() > MAX_FILE_BYTES && anvil_sheets::is_table(&name) {
            return Err(too_large());
        }
        Fingerprint::of(&file)?
    } else {
        // A pipe can be read only once, so copy it to a temporary file while hashing it.
        let copy = tempfile::tempfile()?;
        let fingerprint = Fingerprint::of_copy(file.take(MAX_FILE_BYTES + 1), &copy)?;
        if fingerprint.size > MAX_FILE_BYTES {
            return Err(too_large());
        }
        file = copy;
        fingerprint
    };
    Ok(FileSource::new(&name, fingerprint.finish(), move || {
        let mut file = file.try_clone()?;
        file.rewind()?;
        Ok(file)
    }))
}
