//! Compares files with the user's own rights and no daemon. The inspector does the work.

use std::{
    fs::File,
    io::{self, Read, Seek},
    path::Path,
};

use anvil_inspector::{Differ, FileSource, check_diff_options};
use anvil_jail::JailUser;
use anvil_policy::{Fingerprint, MB, Megabytes};
use anvil_protocol::{Diff, DiffOptions};
use anvil_sheets::MAX_FILE_BYTES;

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
    let [old, new] =
        [old, new].map(|path| open_source(path).map_err(|cause| ClientError::Input { path: path.to_owned(), cause }));
    Ok(differ(options)?.compare_pair(&old?, &new?).await)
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
