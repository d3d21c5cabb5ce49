//! Reads and atomically writes the store's JSON files, each of which has a `format` number.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Write},
    path::Path,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::ClientError;

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// The file survives a power cut.
    Synced,
    Unsynced,
}

/// Reads a file whose format is at most `newest_format`. A newer file is reported as such, even if it fails to parse.
pub fn load<T: DeserializeOwned>(path: &Path, newest_format: u32, format_of: fn(&T) -> u32) -> Result<T, ClientError> {
    #[derive(Deserialize)]
    struct OnlyFormat {
        format: u32,
    }
    let content = read::<T>(path);
    let format = content.as_ref().map(format_of).or_else(|_| read(path).map(|OnlyFormat { format }| format));
    let is_newer = format.is_ok_and(|format| format > newest_format);
    let content = if is_newer { Err(io::Error::other("a newer Anvil wrote it")) } else { content };
    content.map_err(|cause| ClientError::Stored { path: path.to_owned(), cause })
}

/// Streams the file, so a large value that `T` has no field for is never held in memory.
pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_reader(BufReader::new(File::open(path)?))?)
}

/// Writes a temporary file with mode 0600 and renames it, so a reader sees either all the content or none.
pub fn save(path: &Path, content: &impl Serialize, durability: Durability) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    let file = tempfile::NamedTempFile::new_in(directory)?;
    let mut writer = BufWriter::new(file.as_file());
    serde_json::to_writer(&mut writer, content)?;
    writer.flush()?;
    drop(writer);
    if durability == Durability::Synced {
        file.as_file().sync_all()?;
    }
    file.persist(path)?;
    if durability == Durability::Synced {
        File::open(directory)?.sync_all()?;
    }
    Ok(())
}
