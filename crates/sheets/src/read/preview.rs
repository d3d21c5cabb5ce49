//! Reads the beginning of a file, with the same parsers that a comparison uses.

use anvil_protocol::{Dialect, DiffFile};
use serde_json::Value;

use super::document::{Document, ParsedFile, RawFile};
use crate::model::{
    Address, Area, Cell, CellType, FormulaPreview, Part, PartKind, Preview, PreviewLimits, Row, Sheet, SheetPreview,
    shortened,
};

/// Previews a file. `bytes` is `None` if the file is larger than `MAX_FILE_BYTES`.
pub fn preview(file: &DiffFile, bytes: Option<&[u8]>, mut limits: PreviewLimits) -> Preview {
    let ParsedFile { info, document } = RawFile::new(file, file, bytes.map(Into::into), &Dialect::default()).parse();
    let mut preview = Preview { file: info, ..Preview::default() };
    match document {
        Err(error) => preview.error = error,
        Ok(Document::Bytes) => {}
        Ok(Document::Text(text)) => {
            preview.lines =
                text.content.lines().take(limits.rows).map(|line| shortened(line, limits.characters)).collect();
        }
        Ok(Document::Table(workbook, _)) => {
            preview.sheet_count = workbook.sheets.len();
            preview.names = labelled(workbook.parts.of(PartKind::Name), limits, |name| &name.content.text);
            for (index, sheet) in workbook.sheets.iter().enumerate().take(limits.sheets) {
                let tables = workbook.parts.on_sheet(PartKind::Table, Some(index));
                preview.sheets.push(preview_sheet(sheet, tables, &mut limits));
            }
        }
    }
    preview
}

/// Takes the cells that it uses out of `limits.cells`.
fn preview_sheet(sheet: &Sheet, tables: &[Part], limits: &mut PreviewLimits) -> SheetPreview {
    let columns = sheet.width.min(limits.columns).max(1);
    let values = |row: Row| (0..columns).map(|column| json_value(row.cell(column), limits.characters)).collect();
    let rows = sheet.rows().take(limits.rows.min(limits.cells / columns as usize));
    let rows: Vec<_> = rows.map(|row| (row.number + 1, values(row))).collect();
    limits.cells -= rows.len() * columns as usize;
    SheetPreview {
        name: shortened(&sheet.name, limits.characters),
        height: sheet.height,
        width: sheet.width,
        header_row: sheet.header().map(|row| row.number + 1),
        rows,
        formulas: formulas(sheet, *limits),
        tables: labelled(tables, *limits, |table| &table.anchor),
    }
}

/// The first `limits.columns` formulas. A formula that was filled down counts once.
fn formulas(sheet: &Sheet, limits: PreviewLimits) -> Vec<FormulaPreview> {
    // The first cell of each run of like formulas, and its last row.
    let mut runs = Vec::<(Cell, u32)>::new();
    for cell in sheet.cells().filter(|cell| !cell.formula.is_empty()) {
        let is_above = |(first, last_row): &&mut (Cell, u32)| {
            first.at.column == cell.at.column
                && last_row + 1 == cell.at.row
                && first.formula_shape() == cell.formula_shape()
        };
        if let Some((_, last_row)) = runs.iter_mut().find(is_above) {
            *last_row = cell.at.row;
        } else if runs.len() < limits.columns as usize {
            runs.push((cell, cell.at.row));
        }
    }
    let preview = |(first, row): (Cell, u32)| FormulaPreview {
        cells: Area { first: first.at, last: Address { row, ..first.at } }.to_string(),
        formula: format!("={}", shortened(first.formula, limits.characters)),
        result: json_value(Cell { formula: "", ..first }, limits.characters),
    };
    runs.into_iter().map(preview).collect()
}

/// The label of each part, with what `detail` says of it.
fn labelled(parts: &[Part], limits: PreviewLimits, detail: fn(&Part) -> &str) -> Vec<(String, String)> {
    let pair = |part: &Part| (shortened(&part.label, limits.characters), shortened(detail(part), limits.characters));
    parts.iter().take(limits.columns as usize).map(pair).collect()
}

fn json_value(cell: Cell, characters: usize) -> Value {
    let text = || shortened(cell.value.text, characters).into();
    match cell.value.kind {
        _ if !cell.formula.is_empty() => format!("={}", shortened(cell.formula, characters)).into(),
        CellType::Empty => Value::Null,
        CellType::Number => cell.value.text.parse().map_or_else(|_| text(), Value::Number),
        _ => text(),
    }
}
