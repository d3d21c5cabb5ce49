//! Reads the cells of xlsx, xlsb and xls files, through calamine.

use std::{borrow::Cow, collections::BTreeMap, io::Cursor};

use calamine::{Data, DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xls, XlsError, Xlsb, Xlsx, XlsxError};

use super::{package::Package, package_scan::PackageScan};
use crate::{
    error::ReadError,
    limits::MAX_SHEETS,
    model::{
        Address, Cell, CellBudget, CellType, FileFormat, Parts, Sheet, Style, Workbook, format_duration, normalize_date,
    },
};

/// The serial number of the first day of the year 10000. Excel shows no later date and no negative one, and calamine
/// would clamp them, so they are read as numbers.
const DATES_END: f64 = 2_958_466.0;

type Source<'a> = Cursor<&'a [u8]>;
/// A sheet's formulas, by row and column.
type Formulas = BTreeMap<(u32, u32), String>;

pub fn read_xlsx(bytes: &[u8], mut package: Package, mut scan: PackageScan) -> Result<Workbook, ReadError> {
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(ReadError::damaged)?;
    let mut styles = Vec::new();
    let sheets = read_sheets(&mut workbook, |workbook, sheet, budget| {
        // Scan the sheet before calamine reads it. The scan stops at the part's declared size, and calamine does not.
        let mut scanned = scan.scan_sheet(&mut package, &sheet.name)?;
        let mut reader = match workbook.worksheet_cells_reader(&sheet.name) {
            Err(XlsxError::NotAWorksheet(_)) => return Ok(()),
            reader => reader.map_err(ReadError::damaged)?,
        };
        if styles.is_empty() {
            styles = reader.styles().iter().map(Style::from).collect();
        }
        for index in 0.. {
            let Some(record) = reader.next_cell_with_formula().map_err(ReadError::damaged)? else { break };
            let value = scanned.untrimmed.remove(&index).map_or(record.value, DataRef::String);
            let style = scanned.styles.get(index).copied().unwrap_or_default();
            push_cell(sheet, budget, record.pos, &value, record.formula.as_deref().unwrap_or_default(), style)?;
        }
        Ok(())
    })?;
    if styles.is_empty() {
        styles.push(Style::from(&calamine::Style::default()));
    }
    Ok(Workbook { format: FileFormat::Xlsx, sheets, styles, parts: scan.parts })
}

pub fn read_xlsb(bytes: &[u8], parts: Parts) -> Result<Workbook, ReadError> {
    let mut workbook = Xlsb::new(Cursor::new(bytes)).map_err(ReadError::damaged)?;
    let sheets = read_sheets(&mut workbook, |workbook, sheet, budget| {
        let formulas = workbook.worksheet_cells_reader(&sheet.name).and_then(|mut reader| reader.formulas());
        let formulas = formulas.map_err(ReadError::damaged)?.into_iter();
        let mut formulas: Formulas = formulas.map(|cell| (cell.get_position(), cell.get_value().clone())).collect();
        let mut reader = workbook.worksheet_cells_reader(&sheet.name).map_err(ReadError::damaged)?;
        while let Some(cell) = reader.next_cell().map_err(ReadError::damaged)? {
            let formula = formulas.remove(&cell.get_position()).unwrap_or_default();
            push_cell(sheet, budget, cell.get_position(), cell.get_value(), &formula, 0)?;
        }
        push_uncalculated(sheet, budget, formulas)
    })?;
    Ok(Workbook { format: FileFormat::Xlsb, sheets, styles: Vec::new(), parts })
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
            push_cell(sheet, budget, at, &as_data_ref(value), &formulas.remove(&at).unwrap_or_default(), 0)?;
        }
        push_uncalculated(sheet, budget, formulas)
    })?;
    Ok(Workbook { format: FileFormat::Xls, sheets, styles: Vec::new(), parts })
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
    formulas.into_iter().try_for_each(|(at, formula)| push_cell(sheet, budget, at, &DataRef::Empty, &formula, 0))
}

fn push_cell(
    sheet: &mut Sheet,
    budget: &mut CellBudget,
    (row, column): (u32, u32),
    value: &DataRef,
    formula: &str,
    style: u16,
) -> Result<(), ReadError> {
    let (kind, text): (_, Cow<str>) = match value {
        DataRef::Int(number) => (CellType::Number, number.to_string().into()),
        DataRef::Float(number) => (CellType::Number, format_number(*number).into()),
        DataRef::String(text) => (CellType::Text, text.into()),
        DataRef::SharedString(text) => (CellType::Text, (*text).into()),
        DataRef::Bool(boolean) => (CellType::Boolean, if *boolean { "TRUE" } else { "FALSE" }.into()),
        DataRef::DateTime(date) => match format_date(date) {
            Some(text) => (CellType::Date, text.into()),
            None => (CellType::Number, format_number(date.as_f64()).into()),
        },
        DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => (CellType::Date, normalize_date(text)),
        DataRef::Error(error) => (CellType::Error, error.to_string().into()),
        DataRef::Empty => (CellType::Empty, "".into()),
    };
    sheet.push(Cell { formula, style, ..Cell::new(Address { column, row }, kind, &text) }, budget)
}

/// The shortest text that parses back to the same number.
pub fn format_number(number: f64) -> String {
    if number == 0.0 || (1e-9..1e17).contains(&number.abs()) {
        // Adding zero turns -0 into 0.
        (number + 0.0).to_string()
    } else {
        format!("{number:E}")
    }
}

/// A date in ISO 8601, or a time or duration as `hh:mm:ss`. `None` if Excel could not show the value as a date.
fn format_date(date: &ExcelDateTime) -> Option<String> {
    let days = date.as_f64();
    if (date.is_duration() && days.abs() < DATES_END) || (0.0..1.0).contains(&days) {
        return Some(format_duration(days * 86_400.0));
    }
    let (year, month, day, hour, minute, second, millisecond) = date.to_ymd_hms_milli();
    let iso = format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{millisecond:03}");
    (1.0..DATES_END).contains(&days).then(|| normalize_date(&iso).into_owned())
}
