//! Reads OpenDocument spreadsheets. calamine is not used, because it allocates every cell between A1 and the last one.

use std::{collections::HashSet, mem};

use super::{
    package::Package,
    xml::{Node, Tag},
};
use crate::{
    error::ReadError,
    limits::{MAX_CELLS, MAX_SHEETS},
    model::{
        Address, Cell, CellBudget, CellType, FileFormat, PartKind, Parts, Sheet, Workbook, format_duration,
        format_number, normalize_date,
    },
};

/// The longest run of spaces that one `<text:s>` element may stand for.
const MAX_SPACES: usize = 32_767;
const SHAPES: [&str; 9] =
    ["custom-shape", "text-box", "line", "rect", "ellipse", "polygon", "polyline", "path", "connector"];

/// A cell of the row that is being read. Cells are stored when the row ends, because a row can be repeated.
struct PendingCell {
    column: u32,
    repeats: u32,
    kind: CellType,
    /// The value from the cell's attributes. `None` if the cell's paragraphs are its value.
    value: Option<String>,
    paragraphs: Vec<String>,
    formula: String,
}

#[derive(Default)]
struct OdsReader {
    sheets: Vec<Sheet>,
    parts: Parts,
    budget: CellBudget,
    /// The name of the style that is being read.
    style_name: String,
    /// The names of the table styles that hide a sheet.
    hidden_styles: HashSet<String>,
    row: u32,
    row_repeats: u32,
    column: u32,
    cells: Vec<PendingCell>,
    is_in_cell: bool,
    is_in_paragraph: bool,
    /// The nesting depth inside a comment or a drawing. Text in there is not part of the cell's value.
    skipped_depth: u32,
    /// A chart's frame also holds a picture of the chart, so only the first object or image in a frame is counted.
    frame_has_content: bool,
}

pub fn read(package: &Package) -> Result<Workbook, ReadError> {
    let mut reader = OdsReader::default();
    package.walk("META-INF/manifest.xml", |node| match node {
        Node::Open("encryption-data", _) => Err(ReadError::Encrypted),
        Node::Open("file-entry", entry) if entry.text("full-path") == "Basic/script-lc.xml" => {
            reader.parts.add_one(PartKind::Macros);
            Ok(())
        }
        _ => Ok(()),
    })?;
    package.walk("content.xml", |node| reader.visit(node))?;
    if reader.sheets.is_empty() {
        return Err(ReadError::damaged("it has no sheets"));
    }
    Ok(Workbook::new(FileFormat::Ods, reader.sheets, reader.parts))
}

impl OdsReader {
    fn visit(&mut self, node: Node) -> Result<(), ReadError> {
        if let Node::Open(name, element) = node {
            self.count_part(name, element);
        }
        match node {
            Node::Open(name, element)
                if self.skipped_depth > 0 || name == "annotation" || element.has_prefix("draw") =>
            {
                self.skipped_depth += 1;
            }
            Node::Close(_) if self.skipped_depth > 0 => self.skipped_depth -= 1,
            Node::Text(_) if self.skipped_depth > 0 => {}
            Node::Open(name, element) => self.open(name, element),
            Node::Text(text) => self.append_text(text),
            Node::Close("p") => self.is_in_paragraph = false,
            Node::Close("table-cell" | "covered-table-cell") => self.close_cell()?,
            Node::Close("table-row") => self.close_row()?,
            Node::Close(_) => {}
        }
        if self.sheets.len() > MAX_SHEETS { Err(ReadError::TooManySheets) } else { Ok(()) }
    }

    fn count_part(&mut self, name: &str, element: Tag) {
        let spans = |attribute| element.number::<u32>(attribute) > Some(1);
        match name {
            "frame" => self.frame_has_content = false,
            "object" | "image" if self.frame_has_content => return,
            "object" | "image" => self.frame_has_content = true,
            _ => {}
        }
        self.parts.add_one(match name {
            "object" => PartKind::Chart,
            "image" => PartKind::Image,
            "annotation" => PartKind::Comment,
            "content-validation" => PartKind::Validation,
            "a" => PartKind::Hyperlink,
            "table-cell" if spans("number-columns-spanned") || spans("number-rows-spanned") => PartKind::Merge,
            _ if SHAPES.contains(&name) && element.has_prefix("draw") => PartKind::Shape,
            _ => return,
        });
    }

    fn open(&mut self, name: &str, element: Tag) {
        match name {
            "style" => self.style_name = element.text("name"),
            "table-properties" if element.is("display", "false") => {
                self.hidden_styles.insert(self.style_name.clone());
            }
            "table" => {
                let is_hidden = self.hidden_styles.contains(&element.text("style-name"));
                self.sheets.push(Sheet::named(&element.text("name"), is_hidden));
                self.row = 0;
            }
            "table-row" => {
                self.column = 0;
                self.row_repeats = element.number("number-rows-repeated").unwrap_or(1);
            }
            "table-cell" | "covered-table-cell" => {
                let repeats = element.number("number-columns-repeated").unwrap_or(1);
                let (kind, value) = typed_value(element);
                let formula = element.get("formula").map(|formula| in_excel_syntax(&formula)).unwrap_or_default();
                self.cells.push(PendingCell {
                    column: self.column,
                    repeats,
                    kind,
                    value,
                    paragraphs: Vec::new(),
                    formula,
                });
                self.column = self.column.saturating_add(repeats);
                self.is_in_cell = true;
            }
            "p" if self.is_in_cell => {
                if let Some(cell) = self.cells.last_mut() {
                    cell.paragraphs.push(String::new());
                }
                self.is_in_paragraph = true;
            }
            "s" => self.append_text(&" ".repeat(element.number("c").unwrap_or(1).min(MAX_SPACES))),
            "tab" => self.append_text("\t"),
            "line-break" => self.append_text("\n"),
            _ => {}
        }
    }

    fn append_text(&mut self, text: &str) {
        if let Some(paragraph) = self.cells.last_mut().and_then(|cell| cell.paragraphs.last_mut())
            && self.is_in_paragraph
        {
            paragraph.push_str(text);
        }
    }

    fn close_cell(&mut self) -> Result<(), ReadError> {
        self.is_in_cell = false;
        let mut cell = self.cells.pop().ok_or_else(|| ReadError::damaged("a cell lies within another"))?;
        let text = cell.value.get_or_insert_with(|| cell.paragraphs.join("\n"));
        if !(text.is_empty() && cell.formula.is_empty()) {
            self.cells.push(cell);
        }
        Ok(())
    }

    fn close_row(&mut self) -> Result<(), ReadError> {
        let cells = mem::take(&mut self.cells);
        let first = self.row;
        self.row = first.saturating_add(self.row_repeats);
        let width: u64 = cells.iter().map(|cell| u64::from(cell.repeats)).sum();
        if width.saturating_mul(self.row_repeats.into()) > MAX_CELLS as u64 {
            return Err(ReadError::TooManyCells);
        }
        let Some(sheet) = self.sheets.last_mut().filter(|_| width > 0) else { return Ok(()) };
        for row in first..self.row {
            for PendingCell { column, repeats, kind, value, formula, .. } in &cells {
                for column in *column..column.saturating_add(*repeats) {
                    let cell = Cell::new(Address { column, row }, *kind, value.as_deref().unwrap_or_default());
                    sheet.push(Cell { formula, ..cell }, &mut self.budget)?;
                }
            }
        }
        Ok(())
    }
}

/// A cell's type, and its value if that is given in an attribute.
fn typed_value(cell: Tag) -> (CellType, Option<String>) {
    // LibreOffice writes two `value-type` attributes, and only the second one says "error".
    if cell.all("value-type").any(|kind| kind == "error") {
        (CellType::Error, None)
    } else if let Some(number) = cell.number("value") {
        (CellType::Number, Some(format_number(number)))
    } else if let Some(date) = cell.get("date-value") {
        (CellType::Date, Some(normalize_date(&date).into_owned()))
    } else if let Some(time) = cell.get("time-value") {
        let duration = time.parse::<jiff::SignedDuration>();
        (
            CellType::Date,
            Some(duration.map_or_else(|_| time.to_string(), |duration| format_duration(duration.as_secs_f64()))),
        )
    } else if let Some(boolean) = cell.get("boolean-value") {
        (CellType::Boolean, Some(boolean.to_uppercase()))
    } else {
        let kind = if cell.get("value-type").is_some() || cell.get("formula").is_none() {
            CellType::Text
        } else {
            CellType::Empty
        };
        (kind, cell.get("string-value").map(Into::into))
    }
}

/// Translates a formula: `of:=SUM([$Data.A1:.B2];1)` becomes `SUM(Data!A1:B2,1)`.
fn in_excel_syntax(formula: &str) -> String {
    let mut excel = String::new();
    let mut quote = None;
    let mut is_in_reference = false;
    let mut previous = ' ';
    for character in formula.split_once('=').map_or(formula, |(_, formula)| formula).chars() {
        match character {
            _ if quote.is_some() => {
                quote = quote.filter(|quote| *quote != character);
                excel.push(character);
            }
            '[' | ']' => is_in_reference = character == '[',
            '$' | '.' if is_in_reference && matches!(previous, '[' | ':') => {}
            '.' if is_in_reference => excel.push('!'),
            ';' => excel.push(','),
            _ => {
                quote = matches!(character, '"' | '\'').then_some(character);
                excel.push(character);
            }
        }
        previous = character;
    }
    excel
}
