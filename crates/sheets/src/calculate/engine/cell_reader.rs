//! Hands cells to the engine during one evaluation, and notes any read that makes the result worthless.

use std::{
    borrow::Cow,
    cell::{Cell, RefCell},
    rc::Rc,
};

use xlsx_model::{CellProvider, CellRange, CellRef, DefinedName, ErrorValue, SheetId, Table};

use super::{
    Outcome, Value, cell_ref,
    grid::{Grid, Slot},
    text_values::{LOCAL_TEXT, is_convertible},
};
use crate::{
    calculate::{
        Reason,
        formulas::{Formula, FormulaKind},
    },
    model::Address,
};

/// Excel allows no sheet to have this character in its name. It begins the name of a `Selection`.
const SELECTION_MARK: char = '*';

/// Some rows of a sheet, from `first_row` on. The engine sees them as a sheet of their own.
pub struct Selection {
    pub sheet: usize,
    pub first_row: u32,
    pub rows: SelectedRows,
}

pub enum SelectedRows {
    /// These rows, counted from `first_row`, without the rows in between.
    Listed(Rc<[u32]>),
    /// All rows. This column shows each row's number in place of its own cells.
    NumberedIn(u32),
}

pub struct CellReader<'g> {
    pub grid: &'g Grid<'g>,
    is_subtotal: bool,
    selections: RefCell<Vec<Selection>>,
    /// The first unsettled formula that was read. Later reads may follow from its missing value, so they do not count.
    unsettled: Cell<Option<usize>>,
    obstacle: RefCell<Option<Reason>>,
    /// Each text that was read.
    texts: RefCell<Vec<&'g str>>,
}

impl<'g> CellReader<'g> {
    pub fn new(grid: &'g Grid<'g>, is_subtotal: bool) -> Self {
        let (selections, unsettled, obstacle, texts) = Default::default();
        Self { grid, is_subtotal, selections, unsettled, obstacle, texts }
    }

    /// Returns the name under which the engine finds the selection.
    pub fn select(&self, selection: Selection) -> String {
        let mut selections = self.selections.borrow_mut();
        selections.push(selection);
        format!("{SELECTION_MARK}{}", selections.len() - 1)
    }

    /// Records that the result cannot be trusted.
    pub fn object(&self, reason: Reason) {
        if self.is_sound() {
            self.obstacle.replace(Some(reason));
        }
    }

    /// Whether all that was read so far had a value that Anvil vouches for.
    pub fn is_sound(&self) -> bool {
        self.unsettled.get().is_none() && self.obstacle.borrow().is_none()
    }

    /// Corrects the engine's outcome by what was read. The error is a formula that must be settled first.
    pub fn judge(self, outcome: Outcome) -> Result<Outcome, usize> {
        if let Some(needed) = self.unsettled.get() {
            return Err(needed);
        }
        // `text_values` looks at single values. This catches such text inside a range.
        let has_failed = outcome.iter().flatten().any(|value| *value == Value::Error { value: ErrorValue::Value });
        if has_failed && self.texts.borrow().iter().any(|text| is_convertible(text)) {
            self.object(Reason::unsupported(LOCAL_TEXT));
        }
        Ok(self.obstacle.into_inner().map_or(outcome, Err))
    }

    fn read(&self, sheet: usize, at: Address) -> Option<&'g Value> {
        let slot = self.grid.slot(sheet, at)?;
        // Excel leaves hidden rows and other subtotals out of a subtotal. The engine does not.
        let is_subtotal = |index: usize| self.grid.formulas.list[index].precedents.is_subtotal;
        if self.is_subtotal
            && (self.grid.hidden_rows.contains(&(sheet, at.row))
                || matches!(slot, Slot::Formula(index) if is_subtotal(*index)))
        {
            self.object(Reason::unsupported("a subtotal over hidden rows or other subtotals"));
        }
        let index = match slot {
            Slot::Constant(value) => return Some(value),
            Slot::Formula(index) => *index,
        };
        match self.grid.result_at(index, at) {
            Some(Ok(value)) => return Some(value),
            Some(Err(reason @ Reason::OutOfTime)) => self.object(reason.clone()),
            Some(Err(_)) => self.object(Reason::Dependent),
            None if self.is_sound() => self.unsettled.set(Some(index)),
            None => {}
        }
        None
    }

    fn formula_at(&self, SheetId(sheet): SheetId, cell: CellRef) -> Option<&Formula<'g>> {
        let index =
            self.grid.formulas.by_cell.get(sheet as usize)?.get(&Address { column: cell.col, row: cell.row })?;
        Some(&self.grid.formulas.list[*index])
    }
}

impl CellProvider for CellReader<'_> {
    fn value(&self, sheet: SheetId, at: CellRef) -> Value {
        self.value_cow(sheet, at).into_owned()
    }

    fn value_cow(&self, SheetId(id): SheetId, cell: CellRef) -> Cow<'_, Value> {
        let (sheet, row) = match (id as usize).checked_sub(self.grid.workbook.sheets.len()) {
            None => (id as usize, Some(cell.row)),
            Some(index) => match &self.selections.borrow()[index] {
                Selection { rows: SelectedRows::NumberedIn(column), .. } if *column == cell.col => {
                    return Cow::Owned(Value::Number { value: f64::from(cell.row + 1) });
                }
                Selection { sheet, first_row, rows: SelectedRows::NumberedIn(_) } => {
                    (*sheet, Some(first_row + cell.row))
                }
                Selection { sheet, first_row, rows: SelectedRows::Listed(rows) } => {
                    (*sheet, rows.get(cell.row as usize).map(|row| first_row + row))
                }
            },
        };
        let value = row.and_then(|row| self.read(sheet, Address { column: cell.col, row }));
        if let Some(Value::Text { value }) = value {
            self.texts.borrow_mut().push(value);
        }
        value.map_or(Cow::Owned(Value::Empty), Cow::Borrowed)
    }

    fn formula(&self, sheet: SheetId, at: CellRef) -> Option<&str> {
        self.formula_at(sheet, at).map(|formula| formula.text)
    }

    fn sheet_id(&self, name: &str) -> Option<SheetId> {
        let selection = name.strip_prefix(SELECTION_MARK).and_then(|index| index.parse::<usize>().ok());
        let index = match selection.filter(|index| *index < self.selections.borrow().len()) {
            Some(index) => self.grid.workbook.sheets.len() + index,
            None => *self.grid.formulas.definitions.sheets.get(&name.to_lowercase())?,
        };
        Some(SheetId(index as u32))
    }

    fn defined_name(&self, SheetId(sheet): SheetId, name: &str) -> Option<&DefinedName> {
        [Some(sheet as usize), None].into_iter().find_map(|scope| self.grid.names.get(&(scope, name.to_lowercase())))
    }

    fn table(&self, name: &str) -> Option<&Table> {
        self.grid.tables.get(&name.to_lowercase())
    }

    fn used_rows(&self, SheetId(sheet): SheetId) -> u32 {
        let ends = self.grid.columns(sheet as usize).iter().filter_map(|column| column.last());
        ends.map(|(row, _)| row + 1).max().unwrap_or_default()
    }

    fn used_cols(&self, SheetId(sheet): SheetId) -> u32 {
        self.grid.columns(sheet as usize).len() as u32
    }

    fn spill_range(&self, sheet: SheetId, at: CellRef) -> Option<CellRange> {
        let area = self.formula_at(sheet, at).filter(|formula| formula.kind != FormulaKind::Plain)?.area;
        Some(CellRange::new(cell_ref(area.first), cell_ref(area.last)))
    }
}
