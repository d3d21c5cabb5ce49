//! A workbook's values in the engine's types, and the outcome of each formula once it is settled.

use std::{
    cell::{Cell, OnceCell},
    collections::{HashMap, HashSet},
    time::Instant,
};

use xlsx_calc::{Expr, parse_formula};
use xlsx_model::{CellRange, DefinedName, ErrorValue, SheetId};

use super::{Outcome, Value, cell_ref, shortcuts::Caches};
use crate::{
    calculate::{Reason, formulas::Formulas},
    formula::references,
    limits::MAX_RESULT_TEXT_BYTES,
    model::{Address, CellType, CellValue, PartKind, Workbook},
};

pub struct Grid<'a> {
    pub workbook: &'a Workbook,
    pub formulas: Formulas<'a>,
    pub(super) deadline: Instant,
    outcomes: Vec<OnceCell<Outcome>>,
    text_bytes: Cell<usize>,
    /// For each sheet, its columns. They are built when the sheet is first read.
    columns: Vec<OnceCell<Vec<Column>>>,
    pub(super) names: HashMap<(Option<usize>, String), DefinedName>,
    pub(super) tables: HashMap<String, xlsx_model::Table>,
    /// Each as a sheet's index and a row.
    pub(super) hidden_rows: HashSet<(usize, u32)>,
    pub(super) caches: Caches,
    /// See `is_exhausted`.
    pub(super) probe: Option<Expr>,
}

/// The used cells of a column with their rows, in order.
pub type Column = Vec<(u32, Slot)>;

pub enum Slot {
    Constant(Value),
    /// The index of the formula that fills the cell.
    Formula(usize),
}

impl<'a> Grid<'a> {
    pub fn new(workbook: &'a Workbook, deadline: Instant) -> Self {
        let formulas = Formulas::of(workbook);
        let names = formulas.definitions.names.iter().map(|(key, part)| {
            let (name, formula) = (part.label.clone(), part.content.text.clone());
            let local_sheet = part.sheet.map(|sheet| SheetId(sheet as u32));
            (key.clone(), DefinedName { name, formula, local_sheet, hidden: false })
        });
        let tables = formulas.definitions.tables.iter().map(|(key, table)| {
            let rows = |count, default| table.part.content.get(count).parse().unwrap_or(default);
            let converted = xlsx_model::Table {
                name: table.part.label.clone(),
                sheet: SheetId(table.sheet as u32),
                range: CellRange::new(cell_ref(table.area.first), cell_ref(table.area.last)),
                header_rows: rows("headerRowCount", 1),
                totals_rows: rows("totalsRowCount", 0),
                columns: table.columns.iter().map(|name| (*name).to_owned()).collect(),
            };
            (key.clone(), converted)
        });
        let hidden_rows = workbook.parts.of(PartKind::HiddenRow).iter();
        let hidden_rows =
            hidden_rows.filter_map(|part| Some((part.sheet?, references(&part.anchor).next()?.area().first.row)));
        Self {
            workbook,
            deadline,
            outcomes: formulas.list.iter().map(|_| OnceCell::new()).collect(),
            text_bytes: Cell::new(0),
            columns: workbook.sheets.iter().map(|_| OnceCell::new()).collect(),
            names: names.collect(),
            tables: tables.collect(),
            hidden_rows: hidden_rows.collect(),
            caches: Caches::default(),
            probe: parse_formula("_xlfn.MAKEARRAY(1,1,_xlfn.LAMBDA(row,column,TRUE))").ok(),
            formulas,
        }
    }

    /// `None` until the formula is settled.
    pub fn outcome(&self, index: usize) -> Option<&Outcome> {
        self.outcomes[index].get()
    }

    /// Records what other formulas will read from this one. Only the first call for a formula has any effect.
    pub fn settle(&self, index: usize, outcome: Outcome) -> &Outcome {
        let length = |value: &Value| if let Value::Text { value } = value { value.len() } else { 0 };
        self.text_bytes.update(|bytes| bytes + outcome.iter().flatten().map(length).sum::<usize>());
        self.outcomes[index]
            .get_or_init(|| if self.text_bytes.get() > MAX_RESULT_TEXT_BYTES { Err(Reason::TooLarge) } else { outcome })
    }

    /// The result that the file stores for a formula, if it has one.
    pub fn stored(&self, index: usize) -> Option<Vec<Value>> {
        let formula = &self.formulas.list[index];
        let has_result = self.workbook.sheets[formula.sheet].cell(formula.area.first).has_result();
        (has_result && !self.workbook.has_placeholder_results)
            .then(|| formula.area.addresses().map(|at| self.stored_value(formula.sheet, at)).collect())
    }

    /// What the file stores in a cell: a constant, or a formula's result.
    pub fn stored_value(&self, sheet: usize, at: Address) -> Value {
        let sheet = &self.workbook.sheets[sheet];
        convert(sheet.cell(at).value, || sheet.serials.get(&at).copied())
    }

    /// The value of a cell that a formula fills. `None` until that formula is settled.
    pub fn result_at(&self, index: usize, at: Address) -> Option<Result<&Value, &Reason>> {
        let area = self.formulas.list[index].area;
        let offset =
            (at.row - area.first.row) as usize * area.width() as usize + (at.column - area.first.column) as usize;
        Some(self.outcome(index)?.as_ref().map(|values| &values[offset]))
    }

    pub(super) fn columns(&self, sheet: usize) -> &[Column] {
        self.columns[sheet].get_or_init(|| {
            let (cells, filled) = (&self.workbook.sheets[sheet], &self.formulas.by_cell[sheet]);
            let width = filled.last_key_value().map_or(0, |(at, _)| at.column + 1).max(cells.width);
            let mut columns: Vec<Column> = (0..width).map(|_| Vec::new()).collect();
            for (at, &index) in filled {
                columns[at.column as usize].push((at.row, Slot::Formula(index)));
            }
            for cell in cells.cells().filter(|cell| cell.formula.is_empty()) {
                let value = convert(cell.value, || cells.serials.get(&cell.at).copied());
                columns[cell.at.column as usize].push((cell.at.row, Slot::Constant(value)));
            }
            for column in &mut columns {
                column.sort_by_key(|(row, _)| *row);
                column.dedup_by_key(|(row, _)| *row);
            }
            columns
        })
    }

    pub(super) fn slot(&self, sheet: usize, at: Address) -> Option<&Slot> {
        let column = self.columns(sheet).get(at.column as usize)?;
        // Most columns have no gaps after their first few rows, and then no search is needed.
        let guess = column.len().checked_sub(column.last()?.0.checked_sub(at.row)? as usize + 1);
        let index = guess.filter(|index| column[*index].0 == at.row);
        Some(&column[index.or_else(|| column.binary_search_by_key(&at.row, |(row, _)| *row).ok())?].1)
    }
}

fn convert(CellValue { kind, text, .. }: CellValue, serial: impl FnOnce() -> Option<f64>) -> Value {
    use ErrorValue::{Calc, Div0, NA, Name, Null, Num, Ref, Spill};
    let number = match kind {
        CellType::Empty => return Value::Empty,
        CellType::Boolean => return Value::Bool { value: text == "TRUE" },
        CellType::Error => {
            let known = [Div0, NA, Name, Null, Num, Ref, Spill, Calc].into_iter().find(|error| error.as_str() == text);
            return Value::Error { value: known.unwrap_or(ErrorValue::Value) };
        }
        CellType::Number | CellType::Untyped => text.parse().ok(),
        CellType::Date => serial(),
        CellType::Text => None,
    };
    number.map_or_else(|| Value::Text { value: text.to_owned() }, |value| Value::Number { value })
}
