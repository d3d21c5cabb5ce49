//! What the store knows of a run. These are stored files' contents: a later release must still read them.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, BufReader, BufWriter, Write},
    path::{Path, PathBuf},
};

use anvil_protocol::{DiffOptions, Outcome, mirrors::RunResult};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{ClientError, origins::Origins};

#[derive(Deserialize, Serialize)]
pub struct Record {
    pub format: u32,
    pub run_id: String,
    /// RFC 3339.
    pub created: String,
    pub script_name: String,
    pub args: Vec<String>,
    pub profile: String,
    pub inputs: Vec<StoredFile>,
    pub outputs: Vec<StoredFile>,
    pub diff_options: StoredDiffOptions,
    /// The diffs that were shown. `None` if none were made.
    pub pairs: Option<Vec<Pair>>,
    #[serde(default = "Origins::unrecorded")]
    pub origins: Origins,
    /// The outputs and deletions of code that did not end well.
    #[serde(default)]
    pub unfinished: BTreeSet<String>,
    /// The file holds the result as `--json` printed it, but for the diffs. Its output can be large, and is not read.
    #[serde(skip_serializing)]
    pub result: Ending,
}

#[derive(Deserialize, Serialize)]
pub struct StoredDiffOptions {
    #[serde(flatten)]
    pub requested: DiffOptions,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output_directory: String,
}

impl StoredDiffOptions {
    pub fn stands_for<'a>(&self, output: &'a str) -> &'a str {
        anvil_sheets::stands_for(output, &self.output_directory)
    }
}

#[derive(Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    #[serde(default)]
    pub artifacts: Vec<Saved>,
    #[serde(default)]
    pub deleted: Vec<String>,
}

#[derive(Deserialize)]
pub struct Saved {
    pub path: String,
    pub saved_to: Option<PathBuf>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct StoredFile {
    pub name: String,
    pub size: u64,
    pub sha256: String,
    /// The user's file that an input was read from, with links resolved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<PathBuf>,
    /// The copy of an output that `--out` got.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivered_to: Option<PathBuf>,
}

#[derive(Deserialize, Serialize)]
pub struct Pair {
    pub input: String,
    pub output: String,
    pub paired_by: String,
}

impl StoredFile {
    pub fn new(name: &str, (size, sha256): (u64, String)) -> Self {
        Self { name: name.to_owned(), size, sha256, origin: None, delivered_to: None }
    }
}

impl Record {
    pub const FORMAT: u32 = 1;

    pub fn load(path: &Path) -> Result<Self, ClientError> {
        let mut record = load(path, Self::FORMAT, |record: &Self| record.format)?;
        if record.origins.are_inferred {
            record.complete();
        }
        Ok(record)
    }

    pub fn save(&self, path: &Path, result: &RunResult) -> io::Result<()> {
        #[derive(Serialize)]
        struct Whole<'a> {
            #[serde(flatten)]
            record: &'a Record,
            result: &'a RunResult,
        }
        save(path, &Whole { record: self, result }, false)
    }

    /// Works out the fields that version 0.1.0 did not write. The file stays as it is.
    fn complete(&mut self) {
        self.origins = Origins::inferred_from(&self.inputs);
        if self.profile == "strict" {
            "artifacts".clone_into(&mut self.diff_options.output_directory);
        }
        if self.result.outcome != Outcome::Ok {
            let outputs = self.outputs.iter().map(|output| output.name.clone());
            self.unfinished = outputs.chain(self.result.deleted.clone()).collect();
        }
        for (output, saved) in self.outputs.iter_mut().zip(&self.result.artifacts) {
            let in_store = Path::new(&self.run_id).join(super::store::OUTPUTS).join(&output.name);
            output.delivered_to =
                saved.saved_to.clone().filter(|to| saved.path == output.name && !to.ends_with(in_store));
        }
    }
}

/// Reads a file whose format is at most `newest`.
pub fn load<T: DeserializeOwned>(path: &Path, newest: u32, format_of: fn(&T) -> u32) -> Result<T, ClientError> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let content = read::<T>(path);
    let format = content.as_ref().map(format_of).or_else(|_| read(path).map(|Version { format }| format));
    let is_newer = format.is_ok_and(|format| format > newest);
    let content = if is_newer { Err(io::Error::other("a newer Anvil wrote it")) } else { content };
    content.map_err(|cause| ClientError::Stored { path: path.to_owned(), cause })
}

/// What `T` has no field for takes no memory.
pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_reader(BufReader::new(File::open(path)?))?)
}

/// The file appears whole or not at all. Only what `is_durable` outlasts a power cut.
pub fn save(path: &Path, content: &impl Serialize, is_durable: bool) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    let file = tempfile::NamedTempFile::new_in(directory)?;
    let mut writer = BufWriter::new(file.as_file());
    serde_json::to_writer(&mut writer, content)?;
    writer.flush()?;
    drop(writer);
    if is_durable {
        file.as_file().sync_all()?;
    }
    file.persist(path)?;
    if is_durable { File::open(directory)?.sync_all() } else { Ok(()) }
}
