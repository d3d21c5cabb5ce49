//! Reads the cells of xlsb and xls files, through calamine.

use std::{borrow::Cow, collections::BTreeMap, io::Cursor};

use calamine::{Data, DataRef, ExcelDateTime, ExcelDateTimeType, Reader, SheetType, SheetVisible, Xls, XlsError, Xlsb};

use crate::{
    error::ReadError,
    limits::MAX_SHEETS,
    model::{
        Address, Cell, CellBudget, CellType, FileFormat, NumberKind, Parts, Sheet, Workbook, format_number,
        format_serial, normalize_date,
    },
};

type Source<'a> = Cursor<&'a [u8]>;
/// A sheet's formulas, by row and column.
type Formulas = BTreeMap<(u32, u32), String>;

pub fn read_xlsb(bytes: &[u8], parts: Parts) -> Result<Workbook, ReadError> {
    let mut workbook = Xlsb::new(Cursor::new(bytes)).map_err(ReadError::damaged)?;
    let sheets = read_sheets(&mut workbook, |workbook, sheet, budget| {
        let formulas = workbook.worksheet_cells_reader(&sheet.name).and_then(|mut reader| reader.formulas());
        let formulas = formulas.map_err(ReadError::damaged)?.into_iter();
        let mut formulas: Formulas = formulas.map(|cell| (cell.get_position(), cell.get_value().clone())).collect();
        let mut reader = workbook.worksheet_cells_reader(&sheet.name).map_err(ReadError::damaged)?;
        while let Some(cell) = reader.next_cell().map_err(ReadError::damaged)? {
            let formula = formulas.remove(&cell.get_position()).unwrap_or_default();
            push_cell(sheet, budget, cell.get_position(), cell.get_value(), &formula)?;
        }
        push_uncalculated(sheet, budget, formulas)
    })?;
    Ok(Workbook::new(FileFormat::Xlsb, sheets, parts))
}

pub fn read_xls(bytes: &[u8], parts: Parts) -> Result<Workbook, ReadError> {
    let mut workbook = Xls::new(Cursor::new(bytes)).map_err(|error| match error {
        XlsError::Password => ReadError::Encrypted,
        other => ReadError::damaged(other),
    })?;
    let sheets = read_sheets(&mut workbook, |workbook, sheet, budget| {
        let range = workbook.worksheet_formula(&sheet.name).map_err(ReadError::damaged)?;
        let mut formulas: Formulas = used_cells(&range).map(|(at, formula)| (at, formula.clone())).collect();
        for (at, value) in used_cells(&workbook.worksheet_range(&sheet.name).map_err(ReadError::damaged)?) {
            push_cell(sheet, budget, at, &as_data_ref(value), &formulas.remove(&at).unwrap_or_default())?;
        }
        push_uncalculated(sheet, budget, formulas)
    })?;
    Ok(Workbook::new(FileFormat::Xls, sheets, parts))
}

/// Builds the workbook's sheets, calling `fill` to read the cells of each.
fn read_sheets<'a, R: Reader<Source<'a>>>(
    workbook: &mut R,
    mut fill: impl FnMut(&mut R, &mut Sheet, &mut CellBudget) -> Result<(), ReadError>,
) -> Result<Vec<Sheet>, ReadError> {
    let metadata = workbook.sheets_metadata().to_vec();
    if metadata.len() > MAX_SHEETS {
        return Err(ReadError::TooManySheets);
    }
    if metadata.is_empty() {
        return Err(ReadError::damaged("it has no sheets"));
    }
    let mut budget = CellBudget::default();
    let read = |metadata: calamine::Sheet| {
        let mut sheet = Sheet::named(&metadata.name, metadata.visible != SheetVisible::Visible);
        if metadata.typ != SheetType::ChartSheet {
            fill(workbook, &mut sheet, &mut budget)?;
        }
        Ok(sheet.into_sorted())
    };
    metadata.into_iter().map(read).collect()
}

/// The non-empty cells of a range, each with its row and column in the sheet.
fn used_cells<T: calamine::CellType>(range: &calamine::Range<T>) -> impl Iterator<Item = ((u32, u32), &T)> {
    let (top, left) = range.start().unwrap_or_default();
    range.used_cells().map(move |(row, column, value)| ((top + row as u32, left + column as u32), value))
}

fn as_data_ref(value: &Data) -> DataRef<'_> {
    match value {
        Data::Int(number) => DataRef::Int(*number),
        Data::Float(number) => DataRef::Float(*number),
        Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => DataRef::SharedString(text),
        Data::Bool(boolean) => DataRef::Bool(*boolean),
        Data::DateTime(date) => DataRef::DateTime(*date),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::Empty => DataRef::Empty,
    }
}

/// Adds the formulas that have no cached result, and so were not met among the values.
fn push_uncalculated(sheet: &mut Sheet, budget: &mut CellBudget, formulas: Formulas) -> Result<(), ReadError> {
    formulas.into_iter().try_for_each(|(at, formula)| push_cell(sheet, budget, at, &DataRef::Empty, &formula))
}

fn push_cell(
    sheet: &mut Sheet,
    budget: &mut CellBudget,
    (row, column): (u32, u32),
    value: &DataRef,
    formula: &str,
) -> Result<(), ReadError> {
    let (kind, text): (_, Cow<str>) = match value {
        DataRef::Int(number) => (CellType::Number, number.to_string().into()),
        DataRef::Float(number) => (CellType::Number, format_number(*number).into()),
        DataRef::String(text) => (CellType::Text, text.into()),
        DataRef::SharedString(text) => (CellType::Text, (*text).into()),
        DataRef::Bool(boolean) => (CellType::Boolean, if *boolean { "TRUE" } else { "FALSE" }.into()),
        DataRef::DateTime(date) => {
            let kind = if date.is_duration() { NumberKind::Duration } else { NumberKind::Date };
            // calamine has no getter for a date's epoch.
            let is_1904 = *date == ExcelDateTime::new(date.as_f64(), ExcelDateTimeType::DateTime, true);
            let (kind, text) = format_serial(date.as_f64(), kind, is_1904);
            (kind, text.into())
        }
        DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => (CellType::Date, normalize_date(text)),
        DataRef::Error(error) => (CellType::Error, error.to_string().into()),
        DataRef::Empty => (CellType::Empty, "".into()),
    };
    sheet.push(Cell { formula, ..Cell::new(Address { column, row }, kind, &text) }, budget)
}
