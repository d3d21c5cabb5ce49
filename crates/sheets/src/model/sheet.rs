//! A workbook or a CSV file in memory. Only cells that hold something are kept, so size follows content.

use crate::{
    address::Address,
    parts::Parts,
    read::{Format, Problem},
    style::Style,
    value::{Kind, Value},
};

pub const MAX_CELLS: usize = 20_000_000;
pub const MAX_TEXT_BYTES: usize = 1 << 30;
pub const MAX_COLUMNS: u32 = 65_535;
pub const MAX_SHEETS: usize = 4096;
const MAX_ROWS: u32 = 1 << 30;
/// How far down a header is looked for.
const HEADER_WITHIN: usize = 20;

pub struct Book {
    pub format: Format,
    pub sheets: Vec<Sheet>,
    /// By a cell's style number. Empty when this format's styles are not read.
    pub styles: Vec<Style>,
    pub parts: Parts,
}

#[derive(Default)]
pub struct Sheet {
    /// Empty for CSV.
    pub name: String,
    pub is_hidden: bool,
    pub has_decimal_comma: bool,
    pub has_formulas: bool,
    /// In CSV this includes rows of bare delimiters at the end.
    pub height: u32,
    pub width: u32,
    /// Each row's number, and the index of its first cell.
    rows: Vec<(u32, u32)>,
    cells: Vec<Stored>,
    /// Each cell's value and then its formula, end to end.
    text: String,
    is_out_of_order: bool,
}

struct Stored {
    end: u32,
    formula_bytes: u32,
    column: u16,
    style: u16,
    kind: Kind,
}

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub at: Address,
    pub value: Value<'a>,
    /// Without its `=`. Empty when there is none.
    pub formula: &'a str,
    pub style: u16,
}

impl<'a> Cell<'a> {
    pub fn new(at: Address, kind: Kind, text: &'a str) -> Self {
        Self { at, value: Value { kind, text, has_decimal_comma: false }, formula: "", style: 0 }
    }

    pub fn empty(at: Address) -> Self {
        Self::new(at, Kind::Empty, "")
    }

    /// A formula that gave "", unlike one whose result was not stored.
    pub fn has_empty_result(&self) -> bool {
        self.value.text.is_empty() && self.value.kind == Kind::Text
    }

    pub fn is_empty(&self) -> bool {
        self.value.text.is_empty() && self.formula.is_empty()
    }
}

/// How much of the limits a book has used.
#[derive(Default)]
pub struct Usage {
    cells: usize,
    text_bytes: usize,
}

impl Sheet {
    pub fn named(name: &str, is_hidden: bool) -> Self {
        Self { name: name.to_owned(), is_hidden, ..Self::default() }
    }

    pub fn push(&mut self, cell: Cell, usage: &mut Usage) -> Result<(), Problem> {
        if cell.is_empty() {
            return Ok(());
        }
        usage.cells += 1;
        usage.text_bytes += cell.value.text.len() + cell.formula.len();
        if usage.cells > MAX_CELLS {
            Err(Problem::TooManyCells)
        } else if usage.text_bytes > MAX_TEXT_BYTES {
            Err(Problem::TooMuchText)
        } else if cell.at.column >= MAX_COLUMNS {
            Err(Problem::TooManyColumns)
        } else if cell.at.row >= MAX_ROWS {
            Err(Problem::damaged("a cell lies beyond the last row"))
        } else {
            self.append(cell);
            Ok(())
        }
    }

    fn append(&mut self, Cell { at, value, formula, style }: Cell) {
        let last = self.rows.last().zip(self.cells.last()).map(|(row, cell)| (row.0, u32::from(cell.column)));
        self.is_out_of_order |= last >= Some((at.row, at.column));
        if last.map(|(row, _)| row) != Some(at.row) {
            self.rows.push((at.row, self.cells.len() as u32));
        }
        self.text.push_str(value.text);
        self.text.push_str(formula);
        let (end, formula_bytes) = (self.text.len() as u32, formula.len() as u32);
        self.cells.push(Stored { end, formula_bytes, column: at.column as u16, style, kind: value.kind });
        self.has_formulas |= !formula.is_empty();
        (self.height, self.width) = (self.height.max(at.row + 1), self.width.max(at.column + 1));
    }

    /// Some programs write cells out of order, or twice. The later one counts.
    pub fn in_order(self) -> Self {
        if !self.is_out_of_order {
            return self;
        }
        let mut cells: Vec<_> = self.cells().collect();
        cells.reverse();
        cells.sort_by_key(|cell| (cell.at.row, cell.at.column));
        cells.dedup_by_key(|cell| cell.at);
        let mut sheet = Self::named(&self.name, self.is_hidden);
        cells.into_iter().for_each(|cell| sheet.append(cell));
        sheet
    }

    /// The rows that hold something.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> + Clone {
        (0..self.rows.len()).map(|index| self.row_at(index))
    }

    pub fn row(&self, number: u32) -> Row<'_> {
        self.cursor()(number)
    }

    /// Looks rows up as `row` does, and faster when each follows the last.
    pub fn cursor<'a>(&'a self) -> impl FnMut(u32) -> Row<'a> {
        let mut next = 0;
        move |number| {
            if self.rows.get(next).is_none_or(|row| row.0 != number) {
                next = self.rows.partition_point(|row| row.0 < number);
            }
            let is_used = self.rows.get(next).is_some_and(|row| row.0 == number);
            next += usize::from(is_used);
            if is_used { self.row_at(next - 1) } else { Row { sheet: self, number, start: 0, end: 0 } }
        }
    }

    fn row_at(&self, index: usize) -> Row<'_> {
        let (number, start) = self.rows[index];
        Row { sheet: self, number, start, end: self.rows.get(index + 1).map_or(self.cells.len() as u32, |row| row.1) }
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
        self.cells.iter().for_each(|cell| sizes[usize::from(cell.column)] += 1);
        sizes
    }

    /// The first row with about as many words as any near the top, which passes over titles.
    pub fn header(&self) -> Option<Row<'_>> {
        let is_word = |cell: &Cell| cell.formula.is_empty() && cell.value.is_word();
        let words: Vec<_> = self.rows().take(HEADER_WITHIN).map(|row| row.cells().filter(is_word).count()).collect();
        let most = *words.iter().max()?;
        words.iter().position(|count| count * 3 > most * 2).map(|index| self.row_at(index))
    }
}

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
        let cells = &self.sheet.cells[self.start as usize..self.end as usize];
        let found = cells.binary_search_by_key(&column, |cell| cell.column.into());
        found.map_or(Cell::empty(Address { column, row: self.number }), |at| self.cell_at(self.start as usize + at))
    }

    #[inline]
    fn cell_at(self, index: usize) -> Cell<'a> {
        let Sheet { cells, text, has_decimal_comma, .. } = self.sheet;
        let Stored { end, formula_bytes, column, style, kind } = cells[index];
        let start = index.checked_sub(1).map_or(0, |previous| cells[previous].end);
        let (text, formula) = text[start as usize..end as usize].split_at((end - start - formula_bytes) as usize);
        let value = Value { kind, text, has_decimal_comma: *has_decimal_comma };
        Cell { at: Address { column: column.into(), row: self.number }, value, formula, style }
    }
}
