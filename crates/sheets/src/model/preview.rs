//! The beginning of a file, for showing to a person or a model.

use anvil_protocol::DiffFile;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How much a preview may hold.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct PreviewLimits {
    pub sheets: usize,
    /// Rows of each sheet, or lines of a text file.
    pub rows: usize,
    pub columns: u32,
    /// Cells over all sheets.
    pub cells: usize,
    /// Characters of each cell or line.
    pub characters: usize,
}

/// The beginning of a file: `sheets` if it is a table, and `lines` if it is text.
#[derive(Default, Deserialize, Serialize)]
pub struct Preview {
    pub file: DiffFile,
    /// Why the file could not be read. Empty if it could.
    pub error: String,
    /// How many sheets the file has, including those that the preview leaves out.
    pub sheet_count: usize,
    pub sheets: Vec<SheetPreview>,
    pub lines: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct SheetPreview {
    pub name: String,
    pub height: u32,
    pub width: u32,
    /// The range that `rows` covers, such as `A1:F10`. Empty if there are no rows.
    pub range: String,
    /// The number of the row that names the columns, counting from 1.
    pub header_row: Option<u32>,
    /// The non-empty rows, each with its number counting from 1.
    pub rows: Vec<(u32, Vec<Value>)>,
}
