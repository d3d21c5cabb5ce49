//! What the store knows of a run. These are stored files' contents: a later release must still read them.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::ClientError;
use crate::policy::DiffOptions;

const FORMAT: u32 = 1;

#[derive(Deserialize, Serialize)]
pub struct Record {
    pub run_id: String,
    /// RFC 3339.
    pub created: String,
    pub script_name: String,
    pub args: Vec<String>,
    pub profile: String,
    pub inputs: Vec<StoredFile>,
    pub outputs: Vec<StoredFile>,
    pub diff_options: DiffOptions,
    /// The diffs that were shown. `None` if none were asked for.
    pub pairs: Option<Vec<Pair>>,
    /// As `--json` printed it, but for the diffs.
    pub result: serde_json::Value,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct StoredFile {
    pub name: String,
    pub size: u64,
    pub sha256: String,
    /// The user's file that an input was read from, with links resolved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<PathBuf>,
}

#[derive(Deserialize, Serialize)]
pub struct Pair {
    pub input: String,
    pub output: String,
    pub paired_by: String,
}

/// Written before any file is replaced, so that a crash at any point can be undone.
#[derive(Default, Deserialize, Serialize)]
pub struct Applied {
    pub files: Vec<Replacement>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Replacement {
    pub target: PathBuf,
    pub input: StoredFile,
    pub output: StoredFile,
}

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<T, ClientError> {
    let unreadable = |cause| ClientError::Stored { path: path.to_owned(), cause };
    let json = fs::read(path).map_err(unreadable)?;
    match serde_json::from_slice::<Version>(&json) {
        Ok(Version { format }) if format > FORMAT => Err(unreadable(io::Error::other("a newer Anvil wrote it"))),
        _ => serde_json::from_slice(&json).map_err(|error| unreadable(error.into())),
    }
}

/// The file appears whole or not at all. Only what `is_durable` outlasts a power cut.
pub fn save(path: &Path, content: &impl Serialize, is_durable: bool) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(&serde_json::to_vec(&Versioned { format: FORMAT, content })?)?;
    if is_durable {
        file.as_file().sync_all()?;
    }
    file.persist(path)?;
    if is_durable { File::open(directory)?.sync_all() } else { Ok(()) }
}
