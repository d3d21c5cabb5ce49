//! Reads the rows and cells of a sheet, in one pass over its XML.

use std::{borrow::Cow, collections::HashMap, mem, sync::Arc};

use super::{
    normal_form::{self, TreeBuilder},
    splitting::{PartSplitter, column_range},
    strings::{CellText, StringReader, unescape},
};
use crate::{
    error::ReadError,
    formula::shifted,
    model::{
        Address, Area, Attributes, Cell, CellBudget, CellType, Element, NumberKind, PartKind, Sheet, WrittenDate,
        format_serial, is_shortest_form, normalize_date,
    },
    read::xml::{Node, Tag},
};

const CELL_TYPES: [&str; 7] = ["s", "n", "str", "inlineStr", "b", "e", "d"];

/// What a sheet needs from its workbook, and what it adds to that.
pub struct SharedState<'a> {
    pub strings: &'a [CellText],
    pub is_1904: bool,
    pub budget: CellBudget,
    /// Set if a cell names a shared string that does not exist.
    pub lacks_strings: bool,
}

/// A cell whose end has not been seen yet.
#[derive(Clone, Default)]
struct OpenCell {
    row: u32,
    column: u32,
    style: u32,
    /// The `t` attribute.
    kind: String,
    value: String,
    has_value: bool,
    formula: String,
    has_formula: bool,
    /// The `si` attribute of a shared formula.
    shared_index: Option<String>,
    /// The attributes of an array formula or a data table.
    formula_attributes: Attributes,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Inside {
    #[default]
    Nothing,
    Value,
    Formula,
    InlineString,
}

/// Takes the nodes inside `<sheetData>`.
pub struct CellReader<'a, 's> {
    sheet: Sheet,
    shared: &'a mut SharedState<'s>,
    splitter: &'a mut PartSplitter,
    /// Where the next row and the next cell are, if they do not say.
    next_row: u32,
    next_column: u32,
    cell: OpenCell,
    inside: Inside,
    inline_string: StringReader,
    inline_text: Option<CellText>,
    /// The text of each shared formula, with the cell that it was written for.
    shared_formulas: HashMap<String, (String, Address)>,
    /// Cells that came before the text of the formula that they share.
    waiting: Vec<OpenCell>,
    /// For each column, the latest array formula that fills cells of it.
    arrays: HashMap<u32, Arc<(Area, String)>>,
    /// Elements that are neither rows nor cells.
    others: TreeBuilder,
}

impl<'a, 's> CellReader<'a, 's> {
    pub fn new(sheet: Sheet, shared: &'a mut SharedState<'s>, splitter: &'a mut PartSplitter) -> Self {
        let (cell, inside, inline_string, shared_formulas, waiting, arrays, others) = Default::default();
        Self {
            sheet,
            shared,
            splitter,
            next_row: 0,
            next_column: 0,
            cell,
            inside,
            inline_string,
            inline_text: None,
            shared_formulas,
            waiting,
            arrays,
            others,
        }
    }

    /// Takes a `<col>`, which comes before the cells.
    pub fn set_column_style(&mut self, tag: Tag) {
        let range = column_range(["min", "max"].map(|name| tag.number(name)));
        if let Some(((first, last), style)) = range.zip(tag.number("style")) {
            let styles = &mut self.sheet.column_styles;
            styles.resize(styles.len().max(last as usize + 1), 0);
            styles[first as usize..=last as usize].fill(style);
        }
    }

    pub fn visit(&mut self, node: &Node) -> Result<(), ReadError> {
        match (node, self.inside) {
            (Node::Close("is"), Inside::InlineString) => {
                self.inline_text = Some(self.inline_string.finish());
                self.inside = Inside::Nothing;
            }
            (_, Inside::InlineString) => self.inline_string.visit(node)?,
            _ if self.others.depth() > 0 => self.others.visit(node)?,
            (Node::Open("row", tag), _) => self.open_row(*tag)?,
            (Node::Open("c", tag), _) => self.open_cell(*tag)?,
            (Node::Open("v", _), _) => (self.inside, self.cell.has_value) = (Inside::Value, true),
            (Node::Open("f", tag), _) => self.open_formula(*tag)?,
            (Node::Open("is", _), _) => self.inside = Inside::InlineString,
            (Node::Open(..), _) => self.others.visit(node)?,
            (Node::Text(text), Inside::Value) => self.cell.value.push_str(text),
            (Node::Text(text), Inside::Formula) => self.cell.formula.push_str(text),
            (Node::Text(_), _) => {}
            (Node::Close("c"), _) => self.close_cell()?,
            (Node::Close(_), _) => self.inside = Inside::Nothing,
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sheet, ReadError> {
        for mut cell in mem::take(&mut self.waiting) {
            self.fill_in_shared_formula(&mut cell);
            self.store(&cell)?;
        }
        for element in &self.others.finished {
            self.splitter.split(element, "", PartKind::Other);
        }
        Ok(self.sheet.into_sorted())
    }

    fn open_row(&mut self, tag: Tag) -> Result<(), ReadError> {
        let row = tag.number::<u32>("r").map_or(self.next_row, |number| number.saturating_sub(1));
        (self.cell.row, self.next_row, self.next_column) = (row, row.saturating_add(1), 0);
        let mut attributes = normal_form::attributes("sheetData", "row", tag, &["r", "spans"])?;
        // A row's style applies only if `customFormat` says so.
        let is_formatted = attributes.extract_if(.., |(name, _)| name == "customFormat").count() > 0;
        attributes.retain(|(name, _)| is_formatted || name != "s");
        self.sheet.row_styles.extend(is_formatted.then(|| (row, tag.number("s").unwrap_or_default())));
        if !attributes.is_empty() {
            self.splitter.add_attributes("row", &attributes, &format!("{0}:{0}", self.next_row));
        }
        Ok(())
    }

    fn open_cell(&mut self, tag: Tag) -> Result<(), ReadError> {
        let cell = &mut self.cell;
        (cell.column, cell.style, cell.has_value, cell.has_formula) = (self.next_column, 0, false, false);
        cell.shared_index = None;
        [&mut cell.kind, &mut cell.value, &mut cell.formula].into_iter().for_each(String::clear);
        let mut has_others = false;
        for attribute in tag.attributes() {
            match attribute? {
                (_, "r", text) => {
                    let at = Address::parse(&text).ok_or_else(|| ReadError::damaged("a cell has no valid address"))?;
                    (cell.row, cell.column) = (at.row, at.column);
                }
                (_, "s", index) => cell.style = index.parse().unwrap_or_default(),
                (_, "t", kind) if CELL_TYPES.contains(&&*kind) => cell.kind.push_str(&kind),
                _ => has_others = true,
            }
        }
        self.next_column = cell.column.saturating_add(1);
        if has_others {
            let known: &[&str] = if cell.kind.is_empty() { &["r", "s"] } else { &["r", "s", "t"] };
            let attributes = normal_form::attributes("row", "c", tag, known)?;
            self.splitter.add_attributes("c", &attributes, &cell.address().to_string());
        }
        Ok(())
    }

    fn open_formula(&mut self, tag: Tag) -> Result<(), ReadError> {
        (self.inside, self.cell.has_formula) = (Inside::Formula, true);
        let is_shared = tag.is("t", "shared");
        self.cell.shared_index = is_shared.then(|| tag.text("si"));
        let known: &[&str] = if is_shared { &["t", "si", "ref"] } else { &[] };
        self.cell.formula_attributes = normal_form::attributes("c", "f", tag, known)?;
        Ok(())
    }

    fn close_cell(&mut self) -> Result<(), ReadError> {
        let mut cell = mem::take(&mut self.cell);
        if !cell.formula_attributes.is_empty() {
            self.record_array(&mut cell);
        }
        if self.fill_in_shared_formula(&mut cell) {
            // Excel shows an array formula in each cell that it fills. The file has only results there.
            let array = self.arrays.get(&cell.column).filter(|array| array.0.contains(cell.address()));
            let is_used = cell.has_formula || !cell.value.is_empty() || self.inline_text.is_some();
            if let Some(array) = array.filter(|_| is_used && cell.formula.is_empty()) {
                cell.formula.push_str(&array.1);
                self.sheet.array_cells.insert(cell.address(), None);
            }
            self.store(&cell)?;
        } else {
            self.waiting.push(cell.clone());
        }
        // Keep the strings' buffers for the next cell.
        self.cell = cell;
        Ok(())
    }

    /// Records an array formula or a data table, which fills a range of cells.
    fn record_array(&mut self, cell: &mut OpenCell) {
        let element = Element::leaf("f", mem::take(&mut cell.formula_attributes));
        let area = Area::parse(element.get("ref")).unwrap_or(cell.address().into());
        let kind = match element.get("t") {
            "array" => PartKind::ArrayFormula,
            "dataTable" => {
                cell.formula = format!("TABLE({},{})", element.get("r1"), element.get("r2"));
                PartKind::DataTable
            }
            _ => return self.splitter.add_attributes("f", &element.attributes, &cell.address().to_string()),
        };
        self.splitter.add(kind, &area.to_string(), "", element.without(&["t", "ref"]));
        self.sheet.array_cells.insert(cell.address(), Some(area));
        let array = Arc::new((area, cell.formula.clone()));
        self.arrays.extend(area.columns().map(|column| (column, array.clone())));
    }

    /// A shared formula is written in one cell, and copied from there to the others. Returns false if this cell shares
    /// a formula that has not been seen yet.
    fn fill_in_shared_formula(&mut self, cell: &mut OpenCell) -> bool {
        let Some(index) = &cell.shared_index else { return true };
        if !cell.formula.is_empty() {
            self.shared_formulas.insert(index.clone(), (cell.formula.clone(), cell.address()));
        } else if let Some((formula, origin)) = self.shared_formulas.get(index) {
            cell.formula = shifted(formula, *origin, cell.address());
        }
        !cell.formula.is_empty()
    }

    fn store(&mut self, cell: &OpenCell) -> Result<(), ReadError> {
        let (at, strings) = (cell.address(), self.shared.strings);
        let inline_text = self.inline_text.take();
        let string = match cell.kind.as_str() {
            "s" if !cell.value.trim().is_empty() => {
                let string = cell.value.trim().parse().ok().and_then(|index: usize| strings.get(index));
                self.shared.lacks_strings |= string.is_none();
                string
            }
            _ => inline_text.as_ref(),
        };
        for (kind, content) in string.iter().flat_map(|string| &string.extras) {
            self.splitter.add(*kind, &at.to_string(), "", content.clone());
        }
        let (kind, text) = string.map_or_else(|| self.value_of(cell), |string| (CellType::Text, (&string.text).into()));
        let stored = Cell { formula: &cell.formula, style: cell.style, ..Cell::new(at, kind, &text) };
        if stored.is_empty() && cell.style != self.sheet.inherited_style(at) {
            self.sheet.blanks.insert(at, cell.style);
        }
        self.sheet.push(stored, &mut self.shared.budget)
    }

    /// The type and the text of a cell's `<v>`. Also records the serial number of a date.
    fn value_of<'c>(&mut self, cell: &'c OpenCell) -> (CellType, Cow<'c, str>) {
        let value = cell.value.trim();
        match cell.kind.as_str() {
            "str" | "inlineStr" if cell.has_value => (CellType::Text, unescape(&cell.value)),
            _ if value.is_empty() || cell.kind == "s" => (CellType::Empty, "".into()),
            "b" => (CellType::Boolean, if matches!(value, "0" | "false") { "FALSE" } else { "TRUE" }.into()),
            "e" => (CellType::Error, value.into()),
            "d" => {
                let serial = serial_of_iso_date(value, self.shared.is_1904);
                self.sheet.serials.extend(serial.map(|serial| (cell.address(), serial)));
                (CellType::Date, normalize_date(value))
            }
            _ => {
                let Some(number) = value.parse::<f64>().ok().filter(|number| number.is_finite()) else {
                    return (CellType::Text, value.into());
                };
                let number_kind = self.splitter.styles.of_cell(cell.style).number_kind;
                if number_kind != NumberKind::Number {
                    self.sheet.serials.insert(cell.address(), number);
                }
                if number_kind == NumberKind::Number && is_shortest_form(value) {
                    return (CellType::Number, value.into());
                }
                let (kind, text) = format_serial(number, number_kind, self.shared.is_1904);
                (kind, text.into())
            }
        }
    }
}

impl OpenCell {
    fn address(&self) -> Address {
        Address { column: self.column, row: self.row }
    }
}

/// Days since the workbook's epoch. A time without a date is a fraction of a day.
fn serial_of_iso_date(iso: &str, is_1904: bool) -> Option<f64> {
    let time = || WrittenDate::parse(&format!("1904-01-01T{iso}"))?.serial(true);
    WrittenDate::parse(iso.trim_end_matches('Z')).and_then(|date| date.serial(is_1904)).or_else(time)
}
