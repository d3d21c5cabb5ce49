//! A sheet and its cells. Only non-empty cells are stored, so memory use follows the content and not the sheet's
//! extent.

use rustc_hash::FxHashMap as HashMap;

use super::{Address, Area, CellType, CellValue, StoredValue};
use crate::{
    error::ReadError,
    hash::hash,
    limits::{MAX_CELLS, MAX_COLUMNS, MAX_ROWS, MAX_TEXT_BYTES},
};

/// How many non-empty rows are searched for the header.
const HEADER_SEARCH_ROWS: usize = 20;
const TOTAL_WORDS: [&str; 9] = ["total", "totals", "subtotal", "sum", "average", "summe", "gesamt", "totale", "totaal"];

#[derive(Clone, Default)]
pub struct Sheet {
    /// Empty for CSV.
    pub name: String,
    pub is_hidden: bool,
    pub has_decimal_comma: bool,
    pub has_formulas: bool,
    /// The number of rows up to the last one in use. In CSV this includes trailing rows that hold only delimiters.
    pub height: u32,
    pub width: u32,
    /// The last cell that the file says is in use. openpyxl counts cells that were cleared, but not those removed.
    pub stated_end: Option<Address>,
    /// The empty cells that have a style of their own, with that style.
    pub blanks: HashMap<Address, u32>,
    /// The style of the other empty cells, by row or else by column.
    pub row_styles: HashMap<u32, u32>,
    pub column_styles: Vec<u32>,
    /// The serial number of each date, which is what formulas calculate with. Only xlsx files have these.
    pub serials: HashMap<Address, f64>,
    /// The styles that the file gives to the cells of merged ranges. `style` gives what those cells show.
    pub styles_under_merges: HashMap<Address, u32>,
    /// The cells of array formulas and data tables. The one that holds the formula has its range, and the others have
    /// `None`.
    pub array_cells: HashMap<Address, Option<Area>>,
    rows: Vec<StoredRow>,
    cells: Vec<StoredCell>,
    /// Each cell's value followed by its formula, all in one string to avoid an allocation per cell.
    text: String,
    is_out_of_order: bool,
}

/// A row that has cells.
#[derive(Clone, Copy)]
struct StoredRow {
    number: u32,
    /// An index into `Sheet::cells`.
    first_cell: u32,
}

#[derive(Clone)]
struct StoredCell {
    /// Where the cell's text ends in `Sheet::text`. It starts where the previous cell's text ends.
    end: u32,
    formula_bytes: u32,
    column: u16,
    style: u32,
    kind: CellType,
}

/// A view of one cell of a sheet.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub at: Address,
    pub value: CellValue<'a>,
    /// The formula without its `=`. Empty if the cell has none.
    pub formula: &'a str,
    pub style: u32,
}

impl<'a> Cell<'a> {
    pub fn new(at: Address, kind: CellType, text: &'a str) -> Self {
        Self { at, value: CellValue { kind, text, has_decimal_comma: false }, formula: "", style: 0 }
    }

    pub fn empty(at: Address) -> Self {
        Self::new(at, CellType::Empty, "")
    }

    /// For a formula: true if its result is the empty string, and false if the file stores no result at all.
    fn has_empty_result(&self) -> bool {
        self.value.text.is_empty() && self.value.kind == CellType::Text
    }

    /// For a formula: whether the file stores a result.
    pub fn has_result(&self) -> bool {
        !self.value.text.is_empty() || self.has_empty_result()
    }

    pub fn is_empty(&self) -> bool {
        self.value.text.is_empty() && self.formula.is_empty()
    }

    /// A hash of the formula without its digits. It stays the same when the formula is filled down or moved down.
    pub fn formula_shape(&self) -> u64 {
        self.formula.bytes().filter(|byte| !byte.is_ascii_digit()).fold(0, |so_far, byte| hash((so_far, byte)))
    }
}

/// Counts the cells and text of a workbook while it is read, to enforce the limits across all its sheets.
#[derive(Clone, Copy, Default)]
pub struct CellBudget {
    cells: usize,
    text_bytes: usize,
}

impl CellBudget {
    /// Counts a sheet that was read against a copy of this budget.
    pub fn add_sheet(&mut self, sheet: &Sheet) -> Result<(), ReadError> {
        self.add(sheet.cells.len(), sheet.text.len())
    }

    #[inline]
    fn add(&mut self, cells: usize, text_bytes: usize) -> Result<(), ReadError> {
        self.cells += cells;
        self.text_bytes += text_bytes;
        if self.cells > MAX_CELLS {
            Err(ReadError::TooManyCells)
        } else if self.text_bytes > MAX_TEXT_BYTES {
            Err(ReadError::TooMuchText)
        } else {
            Ok(())
        }
    }
}

impl Sheet {
    pub fn named(name: &str, is_hidden: bool) -> Self {
        Self { name: name.to_owned(), is_hidden, ..Self::default() }
    }

    /// Adds a cell, unless it is empty. Fails if that takes the workbook over a limit.
    #[inline]
    pub fn push(&mut self, cell: Cell, budget: &mut CellBudget) -> Result<(), ReadError> {
        if cell.is_empty() {
            return Ok(());
        }
        budget.add(1, cell.value.text.len() + cell.formula.len())?;
        if cell.at.column >= MAX_COLUMNS {
            Err(ReadError::TooManyColumns)
        } else if cell.at.row >= MAX_ROWS {
            Err(ReadError::damaged("a cell lies beyond the last row"))
        } else {
            self.append(cell);
            Ok(())
        }
    }

    #[inline]
    fn append(&mut self, Cell { at, value, formula, style }: Cell) {
        let last = self.rows.last().zip(self.cells.last()).map(|(row, cell)| (row.number, u32::from(cell.column)));
        self.is_out_of_order |= last >= Some((at.row, at.column));
        if last.map(|(row, _)| row) != Some(at.row) {
            self.rows.push(StoredRow { number: at.row, first_cell: self.cells.len() as u32 });
        }
        self.text.push_str(value.text);
        self.text.push_str(formula);
        let end = self.text.len() as u32;
        let formula_bytes = formula.len() as u32;
        self.cells.push(StoredCell { end, formula_bytes, column: at.column as u16, style, kind: value.kind });
        self.has_formulas |= !formula.is_empty();
        self.height = self.height.max(at.row + 1);
        self.width = self.width.max(at.column + 1);
    }

    /// Sorts the cells. Some programs write cells out of order, or write a cell twice, in which case the later one
    /// wins.
    pub fn into_sorted(self) -> Self {
        if !self.is_out_of_order {
            return self;
        }
        let mut cells: Vec<_> = self.cells().collect();
        cells.reverse();
        cells.sort_by_key(|cell| (cell.at.row, cell.at.column));
        cells.dedup_by_key(|cell| cell.at);
        let Self { rows, cells, text, .. } = Self::of_cells(cells);
        Self { rows, cells, text, is_out_of_order: false, ..self }
    }

    /// Removes the cells that `keeps` rejects.
    pub fn retain(&mut self, keeps: impl FnMut(&Cell) -> bool) {
        let Self { rows, cells, text, .. } = Self::of_cells(self.cells().filter(keeps));
        (self.rows, self.cells, self.text) = (rows, cells, text);
    }

    fn of_cells<'a>(cells: impl IntoIterator<Item = Cell<'a>>) -> Self {
        let mut sheet = Self::default();
        cells.into_iter().for_each(|cell| sheet.append(cell));
        sheet
    }

    /// Changes the style of a cell, which may be empty.
    pub fn set_style(&mut self, at: Address, style: u32) {
        match self.row(at.row).index_of(at.column) {
            Some(index) => self.cells[index].style = style,
            None => self.blanks.extend([(at, style)]),
        }
    }

    /// The style of a cell, which may be empty.
    pub fn style(&self, at: Address) -> u32 {
        let stored = self.row(at.row).index_of(at.column).map(|index| self.cells[index].style);
        stored.or_else(|| self.blanks.get(&at).copied()).unwrap_or_else(|| self.inherited_style(at))
    }

    /// The style that the file gives to a cell, even if a merged range shows another.
    pub fn stored_style(&self, at: Address) -> u32 {
        self.styles_under_merges.get(&at).copied().unwrap_or_else(|| self.style(at))
    }

    /// The style that an empty cell takes from its row or its column.
    pub fn inherited_style(&self, at: Address) -> u32 {
        self.row_styles.get(&at.row).or(self.column_styles.get(at.column as usize)).copied().unwrap_or_default()
    }

    /// The constant in one of this sheet's cells, or its formula's result.
    pub fn stored_value<'a>(&self, cell: &Cell<'a>) -> StoredValue<'a> {
        let CellValue { kind, text, .. } = cell.value;
        let number = match kind {
            CellType::Empty => return StoredValue::Empty,
            CellType::Boolean => return StoredValue::Boolean(text == "TRUE"),
            CellType::Error => return StoredValue::Error(text.into()),
            CellType::Number => text.parse().ok(),
            CellType::Date => self.serials.get(&cell.at).copied(),
            CellType::Text | CellType::Untyped => None,
        };
        number.map_or(StoredValue::Text(text.into()), StoredValue::Number)
    }

    /// Whether an array formula in another cell fills this one.
    pub fn is_filled(&self, cell: &Cell) -> bool {
        !cell.formula.is_empty() && self.array_cells.get(&cell.at) == Some(&None)
    }

    /// The formula that the file has in this very cell.
    pub fn own_formula<'a>(&self, cell: &Cell<'a>) -> &'a str {
        if self.is_filled(cell) { "" } else { cell.formula }
    }

    pub fn cell(&self, at: Address) -> Cell<'_> {
        self.row(at.row).cell(at.column)
    }

    /// The rows that have at least one cell.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> + Clone {
        (0..self.rows.len()).map(|index| self.row_at(index))
    }

    pub fn row(&self, number: u32) -> Row<'_> {
        // In a sheet with no gaps, the number gives the row's index.
        match self.rows.get(number as usize) {
            Some(row) if row.number == number => self.row_at(number as usize),
            _ => self.cursor()(number),
        }
    }

    /// Returns a function that looks rows up as `row` does, but without a search when the rows are asked for in order.
    pub fn cursor<'a>(&'a self) -> impl FnMut(u32) -> Row<'a> {
        let mut next = 0;
        move |number| {
            if self.rows.get(next).is_none_or(|row| row.number != number) {
                next = self.rows.partition_point(|row| row.number < number);
            }
            let is_used = self.rows.get(next).is_some_and(|row| row.number == number);
            next += usize::from(is_used);
            if is_used { self.row_at(next - 1) } else { Row { sheet: self, number, start: 0, end: 0 } }
        }
    }

    fn row_at(&self, index: usize) -> Row<'_> {
        let StoredRow { number, first_cell: start } = self.rows[index];
        Row {
            sheet: self,
            number,
            start,
            end: self.rows.get(index + 1).map_or(self.cells.len() as u32, |row| row.first_cell),
        }
    }

    /// Where the text of the cell with this index starts.
    #[inline]
    fn text_start(&self, index: usize) -> u32 {
        index.checked_sub(1).map_or(0, |previous| self.cells[previous].end)
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        self.rows().flat_map(Row::cells)
    }

    pub fn cell_count(&self) -> usize {
        self.cells.len()
    }

    /// How many cells each column holds.
    pub fn column_sizes(&self) -> Vec<u32> {
        let mut sizes = vec![0; self.width as usize];
        for cell in &self.cells {
            sizes[usize::from(cell.column)] += 1;
        }
        sizes
    }

    /// The columns that have at least one cell.
    pub fn used_columns(&self) -> Vec<u32> {
        (0..).zip(self.column_sizes()).filter(|(_, size)| *size > 0).map(|(column, _)| column).collect()
    }

    /// Guesses the header: the first row that has more than two thirds as many words as the wordiest row near the top.
    /// This skips titles, which have few cells.
    pub fn header(&self) -> Option<Row<'_>> {
        let is_word = |cell: &Cell| cell.formula.is_empty() && cell.value.is_word();
        let word_counts: Vec<_> =
            self.rows().take(HEADER_SEARCH_ROWS).map(|row| row.cells().filter(is_word).count()).collect();
        let max_words = *word_counts.iter().max()?;
        let index = word_counts.iter().position(|count| count * 3 > max_words * 2)?;
        // A word such as "n/a" below rows of plain numbers is data, in a table that has no header.
        let is_among_numbers = index >= 2
            && word_counts[..index].iter().all(|count| *count == 0)
            && word_counts[index] <= self.row_at(index - 1).cells().len().div_ceil(2);
        (!is_among_numbers).then(|| self.row_at(index))
    }
}

/// A view of one row of a sheet. `start..end` is its range in `Sheet::cells`.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    sheet: &'a Sheet,
    pub number: u32,
    start: u32,
    end: u32,
}

impl<'a> Row<'a> {
    pub fn cells(self) -> impl ExactSizeIterator<Item = Cell<'a>> {
        (self.start as usize..self.end as usize).map(move |index| self.cell_at(index))
    }

    pub fn cell(self, column: u32) -> Cell<'a> {
        self.index_of(column).map_or(Cell::empty(Address { column, row: self.number }), |index| self.cell_at(index))
    }

    fn index_of(self, column: u32) -> Option<usize> {
        let cells = &self.sheet.cells[self.start as usize..self.end as usize];
        // In a row with no gaps, the column gives the cell's index.
        let index = match cells.get(column as usize) {
            Some(cell) if u32::from(cell.column) == column => column as usize,
            _ => cells.binary_search_by_key(&column, |cell| cell.column.into()).ok()?,
        };
        Some(self.start as usize + index)
    }

    /// Whether two rows have the same text in the same columns.
    pub fn has_same_text(self, other: Self) -> bool {
        let [(text, ends), (other_text, other_ends)] = [self, other].map(|Self { sheet, start, end, .. }| {
            let [from, to] = [start, end].map(|index| sheet.text_start(index as usize));
            let cells = &sheet.cells[start as usize..end as usize];
            (&sheet.text[from as usize..to as usize], cells.iter().map(move |cell| (cell.column, cell.end - from)))
        });
        text == other_text && ends.eq(other_ends)
    }

    /// Whether the row begins with a label such as "Total", and so is not a row of data.
    pub fn is_labelled_total(self) -> bool {
        let is_label = |cell: Cell| {
            let mut words = cell.value.text.trim().trim_end_matches(':').split_ascii_whitespace();
            let is_total = |word: &str| TOTAL_WORDS.iter().any(|total| total.eq_ignore_ascii_case(word));
            words.next().is_some_and(is_total) || words.next_back().is_some_and(is_total)
        };
        // A customer can be called "Total Energies", but a row of data seldom leaves its other labels empty.
        self.cells().next().is_some_and(is_label) && self.cells().skip(1).all(|cell| !cell.value.is_word())
    }

    #[inline(always)]
    fn cell_at(self, index: usize) -> Cell<'a> {
        let Sheet { cells, text, has_decimal_comma, .. } = self.sheet;
        let StoredCell { end, formula_bytes, column, style, kind } = cells[index];
        let start = self.sheet.text_start(index);
        let (text, formula) = text[start as usize..end as usize].split_at((end - start - formula_bytes) as usize);
        let value = CellValue { kind, text, has_decimal_comma: *has_decimal_comma };
        Cell { at: Address { column: column.into(), row: self.number }, value, formula, style }
    }
}

impl From<Cell<'_>> for anvil_protocol::Cell {
    fn from(cell: Cell) -> Self {
        Self {
            address: cell.at.to_string(),
            r#type: cell.value.kind.name().to_owned(),
            value: cell.value.text.to_owned(),
            formula: if cell.formula.is_empty() { String::new() } else { format!("={}", cell.formula) },
            format: String::new(),
        }
    }
}
