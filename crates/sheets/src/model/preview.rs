//! The beginning of a file, for showing to a person or a model.

use anvil_protocol::DiffFile;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Address, column_letters};

/// How much a preview may hold.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct PreviewLimits {
    pub sheets: usize,
    /// Rows of each sheet, or lines of a text file.
    pub rows: usize,
    /// Also the limit on each of the lists of formulas, tables and names.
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
    /// The defined names, each with what it refers to.
    pub names: Vec<(String, String)>,
}

#[derive(Deserialize, Serialize)]
pub struct SheetPreview {
    pub name: String,
    pub height: u32,
    pub width: u32,
    /// The number of the row that names the columns, counting from 1.
    pub header_row: Option<u32>,
    /// The non-empty rows, each with its number counting from 1.
    pub rows: Vec<(u32, Vec<Value>)>,
    /// The formulas anywhere in the sheet.
    pub formulas: Vec<FormulaPreview>,
    /// The Excel tables, each with its range.
    pub tables: Vec<(String, String)>,
}

/// A formula, and the cells below it that it was filled into.
#[derive(Deserialize, Serialize)]
pub struct FormulaPreview {
    pub cells: String,
    /// The first cell's formula.
    pub formula: String,
    /// The first cell's stored result.
    pub result: Value,
}

impl Preview {
    /// Cuts the preview down to `limits`, apart from their `cells`.
    pub fn truncate(&mut self, limits: PreviewLimits) {
        let shorten = |text: &mut String| *text = shortened(text, limits.characters);
        let count = limits.columns as usize;
        self.lines.truncate(limits.rows);
        self.names.truncate(count);
        self.sheets.truncate(limits.sheets);
        self.lines.iter_mut().chain(self.names.iter_mut().map(|(_, formula)| formula)).for_each(shorten);
        for SheetPreview { rows, formulas, tables, .. } in &mut self.sheets {
            rows.truncate(limits.rows);
            rows.iter_mut().for_each(|(_, values)| values.truncate(count));
            // Otherwise a sheet of many formulas would have to give up nearly all its rows.
            formulas.truncate(count.min(limits.rows.saturating_mul(2)));
            formulas.iter_mut().for_each(|each| shorten(&mut each.formula));
            tables.truncate(count);
            let results = formulas.iter_mut().map(|each| &mut each.result);
            for value in rows.iter_mut().flat_map(|(_, values)| values).chain(results) {
                if let Value::String(text) = value {
                    shorten(text);
                }
            }
        }
    }
}

impl SheetPreview {
    /// The cells of the header row that are among `rows`, each with its column's letters.
    pub fn headings(&self) -> impl Iterator<Item = (String, &Value)> {
        let header = self.rows.iter().filter(|(number, _)| Some(*number) == self.header_row);
        let cells = header.flat_map(|(_, values)| (0..).zip(values)).filter(|(_, value)| !value.is_null());
        cells.map(|(column, value)| (column_letters(column), value))
    }

    /// The range that `rows` covers, such as `A1:F10`.
    pub fn range(&self) -> Option<String> {
        let ((first, values), (last, _)) = self.rows.first().zip(self.rows.last())?;
        let end = Address { column: (values.len() as u32).checked_sub(1)?, row: last.checked_sub(1)? };
        Some(format!("A{first}:{end}"))
    }
}

/// The first `characters` of `text`, with an ellipsis if there are more.
pub fn shortened(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
