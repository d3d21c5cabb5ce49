//! What differs between two files. The field names are the keys of `--json`, and the proto describes each.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::BadInput;

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Diff {
    pub old: DiffFile,
    pub new: DiffFile,
    pub same: bool,
    pub summary: DiffSummary,
    pub warnings: Vec<DiffWarning>,
    pub notes: Vec<String>,
    pub not_compared: Vec<String>,
    pub sheets: Vec<SheetDiff>,
    pub lines: Vec<LineChange>,
    pub truncated: bool,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub error: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub paired_by: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct DiffFile {
    pub name: String,
    pub format: String,
    pub dialect: String,
    pub size: u64,
    pub sha256: String,
}

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct DiffSummary {
    pub cells_changed: u64,
    pub rows_added: u64,
    pub rows_removed: u64,
    pub rows_moved: u64,
    pub columns_added: u64,
    pub columns_removed: u64,
    pub columns_moved: u64,
    pub formats_changed: u64,
    pub formulas_adjusted: u64,
    pub sheets_added: u64,
    pub sheets_removed: u64,
    pub sheets_renamed: u64,
    pub lines_added: u64,
    pub lines_removed: u64,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct DiffWarning {
    pub kind: String,
    pub message: String,
    pub sheet: String,
    pub count: u64,
    pub cells: Vec<String>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct SheetDiff {
    pub name: String,
    pub old_name: String,
    pub change: String,
    pub notes: Vec<String>,
    pub rows_added: u64,
    pub rows_removed: u64,
    pub columns: Vec<ColumnChange>,
    pub rows: Vec<RowChange>,
    pub moves: Vec<RowMove>,
    pub edits: Vec<EditGroup>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct ColumnChange {
    pub change: String,
    pub old: String,
    pub new: String,
    pub count: u32,
    pub header: String,
    pub cell_count: u64,
    pub cells: Vec<Cell>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct RowChange {
    pub change: String,
    pub row: u32,
    pub count: u32,
    pub cells: Vec<Cell>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct RowMove {
    pub old: u32,
    pub new: u32,
    pub count: u32,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct EditGroup {
    pub column: String,
    pub header: String,
    pub kind: String,
    pub description: String,
    pub count: u64,
    pub odd: bool,
    pub cells: Vec<CellChange>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct CellChange {
    pub old: Cell,
    pub new: Cell,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Cell {
    pub address: String,
    pub r#type: String,
    pub value: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub formula: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub format: String,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct LineChange {
    pub change: String,
    pub old: Option<u32>,
    pub new: Option<u32>,
    pub text: String,
}

/// Overrides what is guessed about a text file. An empty field overrides nothing.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Dialect {
    pub delimiter: String,
    pub encoding: String,
    pub decimal: String,
}

/// How a run's outputs are compared with its inputs.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct DiffOptions {
    /// The input for an output. The key "" stands for every output of the input's kind.
    pub against: BTreeMap<String, String>,
    pub old: Dialect,
    pub new: Dialect,
    /// The profile sets it, not the caller. See `RunResult::output_directory`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output_directory: String,
}

impl DiffOptions {
    /// Where an output belongs among the inputs: `artifacts/b.csv` stands for `b.csv`, if that is the output directory.
    pub fn stands_for<'a>(&self, output: &'a str) -> &'a str {
        output.strip_prefix(&self.output_directory).and_then(|rest| rest.strip_prefix('/')).unwrap_or(output)
    }

    pub fn check<'a>(&self, inputs: impl IntoIterator<Item = &'a str>) -> Result<(), BadInput> {
        for Dialect { delimiter, encoding, decimal } in [&self.old, &self.new] {
            let wrong = |what, given: &String, wanted| Err(BadInput::Dialect { what, given: given.clone(), wanted });
            if delimiter.len() > 1 || delimiter.contains(['"', '\r', '\n']) {
                return wrong("delimiter", delimiter, "one ASCII character");
            }
            if !encoding.is_empty() && encoding_rs::Encoding::for_label_no_replacement(encoding.as_bytes()).is_none() {
                return wrong("encoding", encoding, "a name such as utf-8, utf-16le, latin1 or windows-1252");
            }
            if !["", ".", ","].contains(&decimal.as_str()) {
                return wrong("decimal mark", decimal, "a point or a comma");
            }
        }
        let inputs: BTreeSet<_> = inputs.into_iter().collect();
        let unknown = self.against.values().find(|input| !inputs.contains(input.as_str()));
        unknown.map_or(Ok(()), |input| Err(BadInput::NoSuchInput(input.clone())))
    }
}
