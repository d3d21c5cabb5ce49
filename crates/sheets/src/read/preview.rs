//! Reads the beginning of a file, with the same parsers that a comparison uses.

use anvil_protocol::{Dialect, DiffFile};
use serde_json::Value;

use super::document::{Document, ParsedFile, RawFile};
use crate::model::{Address, Cell, CellType, Preview, PreviewLimits, Row, Sheet, SheetPreview};

/// Previews a file. `bytes` is `None` if the file is larger than `MAX_FILE_BYTES`.
pub fn preview(file: &DiffFile, bytes: Option<&[u8]>, mut limits: PreviewLimits) -> Preview {
    let ParsedFile { info, document } = RawFile::new(file, file, bytes.map(Into::into), &Dialect::default()).parse();
    let mut preview = Preview { file: info, ..Preview::default() };
    match document {
        Err(error) => preview.error = error,
        Ok(Document::Bytes) => {}
        Ok(Document::Text(text)) => {
            preview.lines =
                text.content.lines().take(limits.rows).map(|line| truncate(line, limits.characters)).collect();
        }
        Ok(Document::Table(workbook, _)) => {
            preview.sheet_count = workbook.sheets.len();
            preview.sheets =
                workbook.sheets.iter().take(limits.sheets).map(|sheet| preview_sheet(sheet, &mut limits)).collect();
        }
    }
    preview
}

/// Takes the cells that it uses out of `limits.cells`.
fn preview_sheet(sheet: &Sheet, limits: &mut PreviewLimits) -> SheetPreview {
    let columns = sheet.width.min(limits.columns).max(1);
    let values = |row: Row| (0..columns).map(|column| json_value(row.cell(column), limits.characters)).collect();
    let rows = sheet.rows().take(limits.rows.min(limits.cells / columns as usize));
    let rows: Vec<_> = rows.map(|row| (row.number + 1, values(row))).collect();
    limits.cells -= rows.len() * columns as usize;
    let corners = rows.first().zip(rows.last());
    let range =
        corners.map(|(first, last)| format!("A{}:{}", first.0, Address { column: columns - 1, row: last.0 - 1 }));
    SheetPreview {
        name: truncate(&sheet.name, limits.characters),
        height: sheet.height,
        width: sheet.width,
        range: range.unwrap_or_default(),
        header_row: sheet.header().map(|row| row.number + 1),
        rows,
    }
}

fn json_value(cell: Cell, characters: usize) -> Value {
    let text = || truncate(cell.value.text, characters).into();
    match cell.value.kind {
        _ if !cell.formula.is_empty() => format!("={}", truncate(cell.formula, characters)).into(),
        CellType::Empty => Value::Null,
        CellType::Number => cell.value.text.parse().map_or_else(|_| text(), Value::Number),
        _ => text(),
    }
}

fn truncate(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
