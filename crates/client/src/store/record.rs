//! The format of `record.json`, which describes a run. Every later release must still be able to read it.

use std::{
    collections::BTreeSet,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anvil_inspector::FileSource;
use anvil_protocol::{Diff, DiffFile, DiffOptions, Outcome};
use serde::{Deserialize, Serialize};

use super::{
    directory::OUTPUTS,
    json_file::{self, Durability},
};
use crate::{ClientError, RunReport, origins::Origins};

#[derive(Deserialize, Serialize)]
pub struct RunRecord {
    pub format: u32,
    pub run_id: String,
    /// A time in RFC 3339 format.
    pub created: String,
    pub script_name: String,
    pub args: Vec<String>,
    pub profile: String,
    pub inputs: Vec<StoredFile>,
    pub outputs: Vec<StoredFile>,
    pub diff_options: StoredDiffOptions,
    /// The pairs of files that were compared when the run was recorded. `None` if no comparison was made then.
    pub pairs: Option<Vec<DiffPair>>,
    #[serde(default = "Origins::unrecorded")]
    pub origins: Origins,
    /// The files that were last written or deleted by code that failed or was stopped.
    #[serde(default)]
    pub unfinished: BTreeSet<String>,
    /// Under this key, `save` writes the whole `RunReport`. Only a few of its fields are read back, because the
    /// script's output can be large.
    #[serde(skip_serializing)]
    pub result: ResultSummary,
}

#[derive(Deserialize, Serialize)]
pub struct StoredDiffOptions {
    #[serde(flatten)]
    pub requested: DiffOptions,
    /// The one directory that the profile let the code write in. Empty if the code could write anywhere.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output_directory: String,
}

/// The fields of the stored result that are loaded with every record.
#[derive(Deserialize)]
pub struct ResultSummary {
    pub outcome: Outcome,
    #[serde(default)]
    pub artifacts: Vec<SavedArtifact>,
    #[serde(default)]
    pub deleted: Vec<String>,
}

#[derive(Deserialize)]
pub struct SavedArtifact {
    pub path: String,
    pub saved_to: Option<PathBuf>,
}

/// An input or an output of a run.
#[derive(Clone, Deserialize, Serialize)]
pub struct StoredFile {
    /// The file's path in the jail's working directory.
    pub name: String,
    pub size: u64,
    pub sha256: String,
    /// For an input: the user's file that it was read from, with links resolved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<PathBuf>,
    /// For an output: its copy in the `--out` directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivered_to: Option<PathBuf>,
}

/// An output, and the input that it was compared with.
#[derive(Deserialize, Serialize)]
pub struct DiffPair {
    pub input: String,
    pub output: String,
    /// As in `Diff`.
    pub paired_by: String,
}

impl DiffPair {
    pub fn of(diff: &Diff) -> Self {
        Self { input: diff.old.name.clone(), output: diff.new.name.clone(), paired_by: diff.paired_by.clone() }
    }
}

impl StoredFile {
    pub fn new(name: &str, (size, sha256): (u64, String)) -> Self {
        Self { name: name.to_owned(), size, sha256, origin: None, delivered_to: None }
    }

    pub fn of(file: &DiffFile) -> Self {
        Self::new(&file.name, (file.size, file.sha256.clone()))
    }

    /// This file as something to send to an inspector.
    pub(super) fn source<'a>(&self, open: impl Fn() -> io::Result<File> + Send + Sync + 'a) -> FileSource<'a> {
        FileSource::new(&self.name, (self.size, self.sha256.clone()), open)
    }
}

impl RunRecord {
    pub const FORMAT: u32 = 1;

    pub(super) fn load(path: &Path) -> Result<Self, ClientError> {
        let mut record = json_file::load(path, Self::FORMAT, |record: &Self| record.format)?;
        if record.origins.are_inferred {
            record.infer_missing_fields();
        }
        Ok(record)
    }

    pub(super) fn save(&self, path: &Path, report: &RunReport) -> io::Result<()> {
        #[derive(Serialize)]
        struct WithResult<'a> {
            #[serde(flatten)]
            record: &'a RunRecord,
            result: &'a RunReport,
        }
        json_file::save(path, &WithResult { record: self, result: report }, Durability::Unsynced)
    }

    /// Whether the script wrote or deleted any file.
    pub fn has_changed_files(&self) -> bool {
        !self.outputs.is_empty() || !self.result.deleted.is_empty()
    }

    pub(super) fn has_files_to_compare(&self) -> bool {
        !self.inputs.is_empty() && !self.outputs.is_empty()
    }

    /// The input path that an output stands for. Under `strict`, `artifacts/b.csv` stands for `b.csv`.
    pub fn input_path_for<'a>(&self, output: &'a str) -> &'a str {
        anvil_sheets::stands_for(output, &self.diff_options.output_directory)
    }

    /// Fills in the fields that version 0.1.0 did not write. The file on disk stays as it is.
    fn infer_missing_fields(&mut self) {
        let origins = self.inputs.iter().filter_map(|input| Some((input.name.as_str(), input.origin.as_deref()?)));
        self.origins = Origins::inferred_from(origins);
        if self.profile == "strict" {
            "artifacts".clone_into(&mut self.diff_options.output_directory);
        }
        if self.result.outcome != Outcome::Ok {
            let outputs = self.outputs.iter().map(|output| output.name.clone());
            self.unfinished = outputs.chain(self.result.deleted.clone()).collect();
        }
        for (output, artifact) in self.outputs.iter_mut().zip(&self.result.artifacts) {
            let in_store = Path::new(&self.run_id).join(OUTPUTS).join(&output.name);
            output.delivered_to =
                artifact.saved_to.clone().filter(|path| artifact.path == output.name && !path.ends_with(in_store));
        }
    }
}
