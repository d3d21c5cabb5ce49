//! Reads OpenDocument spreadsheets. calamine would allocate every cell between A1 and the last one.

use std::{collections::HashSet, mem};

use super::{
    Format, Problem, check_sheet_count,
    excel::spell_number,
    package::Package,
    xml::{Element, Node},
};
use crate::{
    address::Address,
    book::{Book, Cell, MAX_CELLS, Sheet, Usage},
    parts::{Part, Parts},
    value::{Kind, clock, tidy_date},
};

const MAX_SPACES: usize = 32_767;
const SHAPES: [&str; 9] =
    ["custom-shape", "text-box", "line", "rect", "ellipse", "polygon", "polyline", "path", "connector"];

struct Pending {
    column: u32,
    repeats: u32,
    kind: Kind,
    /// `None` when the paragraphs are the value.
    stated: Option<String>,
    paragraphs: Vec<String>,
    formula: String,
}

#[derive(Default)]
struct Reader {
    sheets: Vec<Sheet>,
    parts: Parts,
    usage: Usage,
    style_name: String,
    hidden_styles: HashSet<String>,
    row: u32,
    row_repeats: u32,
    column: u32,
    cells: Vec<Pending>,
    is_in_cell: bool,
    is_in_paragraph: bool,
    /// How deep within a comment or a drawing, whose text is not the cell's.
    aside_depth: u32,
    /// A chart's frame also holds a picture of it.
    frame_has_content: bool,
}

pub fn read(package: &mut Package) -> Result<Book, Problem> {
    let mut reader = Reader::default();
    package.walk("META-INF/manifest.xml", |node| match node {
        Node::Open("encryption-data", _) => Err(Problem::Encrypted),
        Node::Open("file-entry", entry) if entry.text("full-path") == "Basic/script-lc.xml" => {
            reader.parts.count(Part::Macros);
            Ok(())
        }
        _ => Ok(()),
    })?;
    package.walk("content.xml", |node| reader.see(node))?;
    if reader.sheets.is_empty() {
        return Err(Problem::damaged("it has no sheets"));
    }
    Ok(Book { format: Format::Ods, sheets: reader.sheets, styles: Vec::new(), parts: reader.parts })
}

impl Reader {
    fn see(&mut self, node: Node) -> Result<(), Problem> {
        if let Node::Open(name, element) = node {
            self.count_part(name, element);
        }
        match node {
            Node::Open(name, element) if self.aside_depth > 0 || name == "annotation" || element.has_prefix("draw") => {
                self.aside_depth += 1;
            }
            Node::Close(_) if self.aside_depth > 0 => self.aside_depth -= 1,
            Node::Text(_) if self.aside_depth > 0 => {}
            Node::Open(name, element) => self.open(name, element),
            Node::Text(text) => self.write(text),
            Node::Close("p") => self.is_in_paragraph = false,
            Node::Close("table-cell" | "covered-table-cell") => self.close_cell()?,
            Node::Close("table-row") => self.close_row()?,
            Node::Close(_) => {}
        }
        check_sheet_count(self.sheets.len())
    }

    fn count_part(&mut self, name: &str, element: Element) {
        let spans = |attribute| element.number::<u32>(attribute) > Some(1);
        self.parts.count(match name {
            "frame" => return self.frame_has_content = false,
            "object" | "image" if mem::replace(&mut self.frame_has_content, true) => return,
            "object" => Part::Chart,
            "image" => Part::Image,
            "annotation" => Part::Comment,
            "content-validation" => Part::Validation,
            "a" => Part::Hyperlink,
            "table-cell" if spans("number-columns-spanned") || spans("number-rows-spanned") => Part::Merge,
            _ if SHAPES.contains(&name) && element.has_prefix("draw") => Part::Shape,
            _ => return,
        });
    }

    fn open(&mut self, name: &str, element: Element) {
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
            "table-row" => (self.column, self.row_repeats) = (0, element.number("number-rows-repeated").unwrap_or(1)),
            "table-cell" | "covered-table-cell" => {
                let (repeats, (kind, stated)) =
                    (element.number("number-columns-repeated").unwrap_or(1), value(element));
                let formula = element.get("formula").map(|formula| in_excel_syntax(&formula)).unwrap_or_default();
                self.cells.push(Pending {
                    column: self.column,
                    repeats,
                    kind,
                    stated,
                    paragraphs: Vec::new(),
                    formula,
                });
                (self.column, self.is_in_cell) = (self.column.saturating_add(repeats), true);
            }
            "p" if self.is_in_cell => {
                self.cells.last_mut().into_iter().for_each(|cell| cell.paragraphs.push(String::new()));
                self.is_in_paragraph = true;
            }
            "s" => self.write(&" ".repeat(element.number("c").unwrap_or(1).min(MAX_SPACES))),
            "tab" => self.write("\t"),
            "line-break" => self.write("\n"),
            _ => {}
        }
    }

    fn write(&mut self, text: &str) {
        if let Some(paragraph) = self.cells.last_mut().and_then(|cell| cell.paragraphs.last_mut())
            && self.is_in_paragraph
        {
            paragraph.push_str(text);
        }
    }

    fn close_cell(&mut self) -> Result<(), Problem> {
        self.is_in_cell = false;
        let mut cell = self.cells.pop().ok_or_else(|| Problem::damaged("a cell lies within another"))?;
        let text = cell.stated.get_or_insert_with(|| cell.paragraphs.join("\n"));
        if !(text.is_empty() && cell.formula.is_empty()) {
            self.cells.push(cell);
        }
        Ok(())
    }

    fn close_row(&mut self) -> Result<(), Problem> {
        let (cells, first) = (mem::take(&mut self.cells), self.row);
        self.row = first.saturating_add(self.row_repeats);
        let width: u64 = cells.iter().map(|cell| u64::from(cell.repeats)).sum();
        if width.saturating_mul(self.row_repeats.into()) > MAX_CELLS as u64 {
            return Err(Problem::TooManyCells);
        }
        let Some(sheet) = self.sheets.last_mut().filter(|_| width > 0) else { return Ok(()) };
        for row in first..self.row {
            for Pending { column, repeats, kind, stated, formula, .. } in &cells {
                for column in *column..column.saturating_add(*repeats) {
                    let cell = Cell::new(Address { column, row }, *kind, stated.as_deref().unwrap_or_default());
                    sheet.push(Cell { formula, ..cell }, &mut self.usage)?;
                }
            }
        }
        Ok(())
    }
}

fn value(cell: Element) -> (Kind, Option<String>) {
    // LibreOffice states the type twice, and only the second says "error".
    if cell.all("value-type").any(|kind| kind == "error") {
        (Kind::Error, None)
    } else if let Some(number) = cell.number("value") {
        (Kind::Number, Some(spell_number(number)))
    } else if let Some(date) = cell.get("date-value") {
        (Kind::Date, Some(tidy_date(&date).into_owned()))
    } else if let Some(time) = cell.get("time-value") {
        let duration = time.parse::<jiff::SignedDuration>();
        (Kind::Date, Some(duration.map_or_else(|_| time.to_string(), |duration| clock(duration.as_secs_f64()))))
    } else if let Some(truth) = cell.get("boolean-value") {
        (Kind::Boolean, Some(truth.to_uppercase()))
    } else {
        let kind =
            if cell.get("value-type").is_some() || cell.get("formula").is_none() { Kind::Text } else { Kind::Empty };
        (kind, cell.get("string-value").map(Into::into))
    }
}

/// `of:=SUM([$Data.A1:.B2];1)` becomes `SUM(Data!A1:B2,1)`.
fn in_excel_syntax(formula: &str) -> String {
    let (mut excel, mut quote, mut is_in_reference, mut previous) = (String::new(), None, false, ' ');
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
