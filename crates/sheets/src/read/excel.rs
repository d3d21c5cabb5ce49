//! Reads the cells of Excel's three formats, through calamine.

use std::{borrow::Cow, collections::BTreeMap, io::Cursor};

use calamine::{Data, DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xls, XlsError, Xlsb, Xlsx, XlsxError};

use super::{Format, Problem, check_sheet_count, package::Package, survey::Survey};
use crate::{
    address::Address,
    book::{Book, Cell, Sheet, Usage},
    parts::Parts,
    style::Style,
    value::{Kind, clock, tidy_date},
};

/// The serial number of the year 10000. Excel shows no later date and no negative one, and calamine clamps them.
const DATES_END: f64 = 2_958_466.0;

type Source<'a> = Cursor<&'a [u8]>;
type Formulas = BTreeMap<(u32, u32), String>;

pub fn read_xlsx(bytes: &[u8], mut package: Package, mut survey: Survey) -> Result<Book, Problem> {
    let (mut workbook, mut styles) = (Xlsx::new(Cursor::new(bytes)).map_err(Problem::damaged)?, Vec::new());
    let sheets = each_sheet(&mut workbook, |workbook, sheet, usage| {
        // This comes first, since it stops at a part's stated size.
        let mut facts = survey.read_sheet(&mut package, &sheet.name)?;
        let mut reader = match workbook.worksheet_cells_reader(&sheet.name) {
            Err(XlsxError::NotAWorksheet(_)) => return Ok(()),
            reader => reader.map_err(Problem::damaged)?,
        };
        if styles.is_empty() {
            styles = reader.styles().iter().map(Style::from).collect();
        }
        for index in 0.. {
            let Some(record) = reader.next_cell_with_formula().map_err(Problem::damaged)? else { break };
            let value = facts.untrimmed.remove(&index).map_or(record.value, DataRef::String);
            let style = facts.styles.get(index).copied().unwrap_or_default();
            push(sheet, usage, record.pos, &value, record.formula.as_deref().unwrap_or_default(), style)?;
        }
        Ok(())
    })?;
    if styles.is_empty() {
        styles.push(Style::from(&calamine::Style::default()));
    }
    Ok(Book { format: Format::Xlsx, sheets, styles, parts: survey.parts })
}

pub fn read_xlsb(bytes: &[u8], parts: Parts) -> Result<Book, Problem> {
    let mut workbook = Xlsb::new(Cursor::new(bytes)).map_err(Problem::damaged)?;
    let sheets = each_sheet(&mut workbook, |workbook, sheet, usage| {
        let formulas = workbook.worksheet_cells_reader(&sheet.name).and_then(|mut reader| reader.formulas());
        let formulas = formulas.map_err(Problem::damaged)?.into_iter();
        let mut formulas: Formulas = formulas.map(|cell| (cell.get_position(), cell.get_value().clone())).collect();
        let mut reader = workbook.worksheet_cells_reader(&sheet.name).map_err(Problem::damaged)?;
        while let Some(cell) = reader.next_cell().map_err(Problem::damaged)? {
            let formula = formulas.remove(&cell.get_position()).unwrap_or_default();
            push(sheet, usage, cell.get_position(), cell.get_value(), &formula, 0)?;
        }
        push_rest(sheet, usage, formulas)
    })?;
    Ok(Book { format: Format::Xlsb, sheets, styles: Vec::new(), parts })
}

pub fn read_xls(bytes: &[u8], parts: Parts) -> Result<Book, Problem> {
    let mut workbook = Xls::new(Cursor::new(bytes)).map_err(|error| match error {
        XlsError::Password => Problem::Encrypted,
        other => Problem::damaged(other),
    })?;
    let sheets = each_sheet(&mut workbook, |workbook, sheet, usage| {
        let range = workbook.worksheet_formula(&sheet.name).map_err(Problem::damaged)?;
        let mut formulas: Formulas = used(&range).map(|(at, formula)| (at, formula.clone())).collect();
        for (at, value) in used(&workbook.worksheet_range(&sheet.name).map_err(Problem::damaged)?) {
            push(sheet, usage, at, &borrowed(value), &formulas.remove(&at).unwrap_or_default(), 0)?;
        }
        push_rest(sheet, usage, formulas)
    })?;
    Ok(Book { format: Format::Xls, sheets, styles: Vec::new(), parts })
}

fn each_sheet<'a, R: Reader<Source<'a>>>(
    workbook: &mut R,
    mut fill: impl FnMut(&mut R, &mut Sheet, &mut Usage) -> Result<(), Problem>,
) -> Result<Vec<Sheet>, Problem> {
    let (listed, mut usage) = (workbook.sheets_metadata().to_vec(), Usage::default());
    check_sheet_count(listed.len())?;
    if listed.is_empty() {
        return Err(Problem::damaged("it has no sheets"));
    }
    let read = |listed: calamine::Sheet| {
        let mut sheet = Sheet::named(&listed.name, listed.visible != SheetVisible::Visible);
        if listed.typ != SheetType::ChartSheet {
            fill(workbook, &mut sheet, &mut usage)?;
        }
        Ok(sheet.in_order())
    };
    listed.into_iter().map(read).collect()
}

fn used<T: calamine::CellType>(range: &calamine::Range<T>) -> impl Iterator<Item = ((u32, u32), &T)> {
    let (top, left) = range.start().unwrap_or_default();
    range.used_cells().map(move |(row, column, value)| ((top + row as u32, left + column as u32), value))
}

fn borrowed(value: &Data) -> DataRef<'_> {
    match value {
        Data::Int(number) => DataRef::Int(*number),
        Data::Float(number) => DataRef::Float(*number),
        Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => DataRef::SharedString(text),
        Data::Bool(truth) => DataRef::Bool(*truth),
        Data::DateTime(date) => DataRef::DateTime(*date),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::Empty => DataRef::Empty,
    }
}

/// Formulas that had no cached result.
fn push_rest(sheet: &mut Sheet, usage: &mut Usage, formulas: Formulas) -> Result<(), Problem> {
    formulas.into_iter().try_for_each(|(at, formula)| push(sheet, usage, at, &DataRef::Empty, &formula, 0))
}

fn push(
    sheet: &mut Sheet,
    usage: &mut Usage,
    (row, column): (u32, u32),
    value: &DataRef,
    formula: &str,
    style: u16,
) -> Result<(), Problem> {
    let (kind, text): (_, Cow<str>) = match value {
        DataRef::Int(number) => (Kind::Number, number.to_string().into()),
        DataRef::Float(number) => (Kind::Number, spell_number(*number).into()),
        DataRef::String(text) => (Kind::Text, text.into()),
        DataRef::SharedString(text) => (Kind::Text, (*text).into()),
        DataRef::Bool(truth) => (Kind::Boolean, if *truth { "TRUE" } else { "FALSE" }.into()),
        DataRef::DateTime(date) => match spell_date(date) {
            Some(text) => (Kind::Date, text.into()),
            None => (Kind::Number, spell_number(date.as_f64()).into()),
        },
        DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => (Kind::Date, tidy_date(text)),
        DataRef::Error(error) => (Kind::Error, error.to_string().into()),
        DataRef::Empty => (Kind::Empty, "".into()),
    };
    sheet.push(Cell { formula, style, ..Cell::new(Address { column, row }, kind, &text) }, usage)
}

/// The shortest spelling that reads back as the same number.
pub fn spell_number(number: f64) -> String {
    if number == 0.0 || (1e-9..1e17).contains(&number.abs()) {
        (number + 0.0).to_string()
    } else {
        format!("{number:E}")
    }
}

fn spell_date(date: &ExcelDateTime) -> Option<String> {
    let days = date.as_f64();
    if (date.is_duration() && days.abs() < DATES_END) || (0.0..1.0).contains(&days) {
        return Some(clock(days * 86_400.0));
    }
    let (year, month, day, hour, minute, second, millisecond) = date.to_ymd_hms_milli();
    let iso = format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{millisecond:03}");
    (1.0..DATES_END).contains(&days).then(|| tidy_date(&iso).into_owned())
}
