//! Reads CSV and TSV. Rows are numbered as a spreadsheet program would number them.

use anvil_protocol::Dialect;

use super::text::{DecodedText, LineEnds, TextFormat, describe_change};
use crate::{
    error::ReadError,
    model::{Address, Cell, CellBudget, CellType, CellValue, FileFormat, Number, Parts, Sheet, Workbook},
};

/// The delimiters that may be guessed. The sniffer also suggests spaces and slashes, but those would split a single
/// column of names or dates.
const DELIMITERS: &[u8] = b",;\t|";
const SNIFFED_BYTES: usize = 64 * 1024;
/// How many cells are examined to guess the decimal mark.
const DECIMAL_SAMPLE_CELLS: usize = 20_000;
const LINE_ENDS: [(&[u8], LineEnds); 3] = [(b"\r\n", LineEnds::CrLf), (b"\n", LineEnds::Lf), (b"\r", LineEnds::Cr)];

/// How a CSV file is written, as far as that was named or could be detected.
pub struct CsvDialect {
    pub text_format: TextFormat,
    pub delimiter: u8,
    /// False if the file has a single column, and so does not show its delimiter.
    has_columns: bool,
    /// `None` if no number in the file shows the decimal mark.
    has_decimal_comma: Option<bool>,
}

/// `dialect` holds what the user named. The rest is detected.
pub fn read(text: DecodedText, dialect: &Dialect, default_delimiter: u8) -> Result<(Workbook, CsvDialect), ReadError> {
    let DecodedText { content, format: mut text_format } = text;
    let sample = &content[..content.floor_char_boundary(SNIFFED_BYTES)];
    if sample.matches('\0').count() * 5 > sample.len() {
        return Err(ReadError::NotText);
    }
    let (declared, content) = split_declaration(content.as_bytes());
    let delimiter = (dialect.delimiter.bytes().next())
        .or(declared)
        .or_else(|| is_one_column_of_numbers(sample).then_some(b';'))
        .or_else(|| guess_delimiter(sample, default_delimiter))
        .unwrap_or(default_delimiter);
    let (sheet, line_ends) = parse_records(content, delimiter)?;
    text_format.line_ends = line_ends;
    let has_decimal_comma =
        if dialect.decimal.is_empty() { guess_decimal_comma(&sheet) } else { Some(dialect.decimal == ",") };
    let csv_dialect = CsvDialect { text_format, delimiter, has_columns: sheet.width > 1, has_decimal_comma };
    Ok((Workbook::new(FileFormat::Csv, vec![sheet], Parts::default()), csv_dialect))
}

/// Excel treats a first line such as `sep=;` as a declaration of the delimiter, and shows no row for it. Returns that
/// delimiter, and the rest of the file.
pub fn split_declaration(content: &[u8]) -> (Option<u8>, &[u8]) {
    match content {
        [b's', b'e', b'p', b'=', delimiter, b'\r', b'\n', rest @ ..]
        | [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', rest @ ..] => (Some(*delimiter), rest),
        all => (None, all),
    }
}

/// True if the header has no delimiter, and every comma below it is part of a number. Where the decimal mark is a
/// comma, spreadsheet programs save a single column like this: they separate by semicolons, so they quote no comma.
fn is_one_column_of_numbers(sample: &str) -> bool {
    let mut lines = sample.split(['\r', '\n']).filter(|line| !line.is_empty());
    let has_delimiter = |line: &&str| line.bytes().any(|byte| DELIMITERS.contains(&byte));
    let is_number = |text| CellValue { kind: CellType::Untyped, text, has_decimal_comma: true }.amount().is_some();
    sample.contains(',')
        && lines.next().is_some_and(|header| !has_delimiter(&header))
        && lines.filter(has_delimiter).all(|line| is_number(line.trim_end_matches(['%', ',', ' '])))
}

fn guess_delimiter(sample: &str, default_delimiter: u8) -> Option<u8> {
    let present: Vec<_> =
        DELIMITERS.iter().copied().filter(|delimiter| sample.as_bytes().contains(delimiter)).collect();
    // The sniffer takes 20 ms to start, so skip it when no other delimiter occurs in the sample.
    if present.iter().all(|delimiter| *delimiter == default_delimiter) {
        return None;
    }
    let sniffed = csv_nose::Sniffer::new().sniff_bytes(sample.as_bytes()).ok()?;
    Some(sniffed.dialect.delimiter).filter(|delimiter| present.contains(delimiter))
}

/// Returns the cells, and the line ends between records. Line breaks inside cells are not counted, because they often
/// differ from those between records.
fn parse_records(content: &[u8], delimiter: u8) -> Result<(Sheet, Option<LineEnds>), ReadError> {
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(content);
    let mut sheet = Sheet::default();
    let mut budget = CellBudget::default();
    let mut record = csv::StringRecord::new();
    let mut row = 0;
    let mut line_ends = None;
    loop {
        // The csv crate skips blank lines, but a spreadsheet program shows a row for each, so count the line ends here.
        // After a record, the reader's position is one byte into the line end.
        let position = reader.position().byte() as usize;
        let mut rest = &content[position.saturating_sub(1)..];
        if position > 0 && !matches!(rest.first(), Some(b'\r' | b'\n')) {
            rest = &[];
        }
        while let Some(&(bytes, kind)) = LINE_ENDS.iter().find(|(bytes, _)| rest.starts_with(bytes)) {
            line_ends = Some(if line_ends.is_none_or(|seen| seen == kind) { kind } else { LineEnds::Mixed });
            rest = &rest[bytes.len()..];
            row += 1;
        }
        if !reader.read_record(&mut record).map_err(ReadError::damaged)? {
            return Ok((sheet, line_ends));
        }
        for (column, field) in (0..).zip(&record) {
            sheet.push(Cell::new(Address { column, row }, CellType::Untyped, field), &mut budget)?;
        }
        sheet.height = row + 1;
    }
}

/// Whether the decimal mark is a comma, by a majority of the unambiguous numbers. `1,5` is unambiguous, and `1,500` is
/// not.
fn guess_decimal_comma(sheet: &Sheet) -> Option<bool> {
    let marked = sheet.cells().take(DECIMAL_SAMPLE_CELLS).filter(|cell| cell.value.text.contains([',', '.']));
    let parses =
        |cell: &Cell, has_decimal_comma| i32::from(Number::parse(cell.value.text, has_decimal_comma).is_some());
    let comma_lead: i32 = marked.map(|cell| parses(&cell, true) - parses(&cell, false)).sum();
    (comma_lead != 0).then_some(comma_lead > 0)
}

/// Tells a CSV file's sheet which decimal mark it uses. If the file's own numbers do not show it, use the other file's
/// mark, provided that both have the same delimiter. Failing that, semicolons imply a decimal comma.
pub fn set_decimal_mark(workbook: &mut Workbook, csv_dialect: &CsvDialect, other: Option<&CsvDialect>) {
    let other =
        other.filter(|other| other.delimiter == csv_dialect.delimiter).and_then(|other| other.has_decimal_comma);
    let has_decimal_comma = csv_dialect.has_decimal_comma.or(other).unwrap_or(csv_dialect.delimiter == b';');
    for sheet in &mut workbook.sheets {
        sheet.has_decimal_comma = has_decimal_comma;
    }
}

impl CsvDialect {
    fn delimiter_name(&self) -> Option<String> {
        self.has_columns.then(|| match self.delimiter {
            b',' => "comma".to_owned(),
            b';' => "semicolon".to_owned(),
            b'\t' => "tab".to_owned(),
            other => format!("'{}'", other.escape_ascii()),
        })
    }

    fn decimal_name(&self) -> Option<&'static str> {
        self.has_decimal_comma.map(|is_comma| if is_comma { "comma" } else { "point" })
    }

    pub fn describe(&self) -> String {
        let delimiter = self.delimiter_name().map_or("one column".to_owned(), |name| format!("{name}-separated"));
        let decimal = self.decimal_name().map(|name| format!(", decimal {name}")).unwrap_or_default();
        format!("{delimiter}{decimal}, {}", self.text_format.describe())
    }

    /// A phrase for each way in which `new` is written differently.
    pub fn changes(&self, new: &Self) -> Vec<String> {
        let delimiter = describe_change("delimiter", self.delimiter_name(), new.delimiter_name());
        let decimal = describe_change("decimal mark", self.decimal_name(), new.decimal_name());
        delimiter.into_iter().chain(decimal).chain(self.text_format.changes(&new.text_format)).collect()
    }
}
