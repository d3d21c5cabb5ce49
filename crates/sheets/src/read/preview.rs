//! The beginning of a file, read as a diff would read it.

use anvil_protocol::{Dialect, DiffFile};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Opened,
    address::Address,
    book::{Cell, Row, Sheet},
    read::Document,
    value::Kind,
};

/// The most that a preview holds.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct PreviewLimits {
    pub sheets: usize,
    /// Of each sheet, or lines of a text.
    pub rows: usize,
    pub columns: u32,
    /// Over all sheets.
    pub cells: usize,
    /// Of each cell or line.
    pub characters: usize,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Preview {
    pub file: DiffFile,
    pub error: String,
    pub sheet_count: usize,
    pub sheets: Vec<SheetPreview>,
    pub lines: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct SheetPreview {
    pub name: String,
    pub height: u32,
    pub width: u32,
    /// What `rows` covers, such as `A1:F10`. Empty if there are none.
    pub range: String,
    /// The number of the row that names the columns.
    pub header_row: Option<u32>,
    /// Those that hold something, each with its number as a spreadsheet program shows it.
    pub rows: Vec<(u32, Vec<Value>)>,
}

pub fn preview(file: &DiffFile, bytes: Option<&[u8]>, mut extent: PreviewLimits) -> Preview {
    let Opened { facts, document } = Opened::new(file, file, bytes, &Dialect::default(), None);
    let mut preview = Preview { file: facts, ..Preview::default() };
    match document {
        Err(error) => preview.error = error,
        Ok(Document::Bytes) => {}
        Ok(Document::Text(text)) => {
            preview.lines = text.content.lines().take(extent.rows).map(|line| cut(line, extent.characters)).collect();
        }
        Ok(Document::Table(book, _)) => {
            preview.sheet_count = book.sheets.len();
            preview.sheets = book.sheets.iter().take(extent.sheets).map(|each| sheet(each, &mut extent)).collect();
        }
    }
    preview
}

fn sheet(sheet: &Sheet, extent: &mut PreviewLimits) -> SheetPreview {
    let columns = sheet.width.min(extent.columns).max(1);
    let values = |row: Row| (0..columns).map(|column| value(row.cell(column), extent.characters)).collect();
    let rows = sheet.rows().take(extent.rows.min(extent.cells / columns as usize));
    let rows: Vec<_> = rows.map(|row| (row.number + 1, values(row))).collect();
    extent.cells -= rows.len() * columns as usize;
    let corners = rows.first().zip(rows.last());
    let range =
        corners.map(|(first, last)| format!("A{}:{}", first.0, Address { column: columns - 1, row: last.0 - 1 }));
    SheetPreview {
        name: cut(&sheet.name, extent.characters),
        height: sheet.height,
        width: sheet.width,
        range: range.unwrap_or_default(),
        header_row: sheet.header().map(|row| row.number + 1),
        rows,
    }
}

fn value(cell: Cell, characters: usize) -> Value {
    let text = || cut(cell.value.text, characters).into();
    match cell.value.kind {
        _ if !cell.formula.is_empty() => format!("={}", cut(cell.formula, characters)).into(),
        Kind::Empty => Value::Null,
        Kind::Number => cell.value.text.parse().map_or_else(|_| text(), Value::Number),
        _ => text(),
    }
}

fn cut(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
