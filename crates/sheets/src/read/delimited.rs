//! Reads CSV and TSV, numbering rows as a spreadsheet program does.

use anvil_protocol::Dialect;

use super::{
    Format, Problem,
    text::{Storage, Text, change},
};
use crate::{
    address::Address,
    book::{Book, Cell, Sheet, Usage},
    number::Number,
    parts::Parts,
    value::Kind,
};

/// The sniffer also offers spaces and slashes, which would split a single column of names or dates.
const DELIMITERS: &[u8] = b",;\t|";
const SNIFFED_BYTES: usize = 64 * 1024;
const CELLS_THAT_VOTE: usize = 20_000;

/// How a table was written down.
pub struct Notation {
    pub storage: Storage,
    delimiter: u8,
    has_columns: bool,
    /// `None` when no number shows it.
    has_decimal_comma: Option<bool>,
}

pub fn read(text: Text, dialect: &Dialect, usual_delimiter: u8) -> Result<(Book, Notation), Problem> {
    let Text { content, mut storage } = text;
    let sample = &content[..content.floor_char_boundary(SNIFFED_BYTES)];
    if sample.matches('\0').count() * 5 > sample.len() {
        return Err(Problem::NotText);
    }
    // Excel takes a first line such as `sep=;` for an instruction, and shows no row for it.
    let (declared, content) = match content.as_bytes() {
        [b's', b'e', b'p', b'=', delimiter, b'\r', b'\n', rest @ ..]
        | [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', rest @ ..] => (Some(*delimiter), rest),
        all => (None, all),
    };
    let delimiter = dialect
        .delimiter
        .bytes()
        .next()
        .or(declared)
        .or_else(|| guess(sample, usual_delimiter))
        .unwrap_or(usual_delimiter);
    let (sheet, line_ends) = parse(content, delimiter)?;
    storage.line_ends = line_ends;
    let has_decimal_comma = if dialect.decimal.is_empty() { vote(&sheet) } else { Some(dialect.decimal == ",") };
    let notation = Notation { storage, delimiter, has_columns: sheet.width > 1, has_decimal_comma };
    Ok((Book { format: Format::Csv, sheets: vec![sheet], styles: Vec::new(), parts: Parts::default() }, notation))
}

fn guess(sample: &str, usual: u8) -> Option<u8> {
    let present: Vec<_> =
        DELIMITERS.iter().copied().filter(|delimiter| sample.as_bytes().contains(delimiter)).collect();
    // The sniffer takes 20 ms to start, and here it could not change the answer.
    if present.iter().all(|delimiter| *delimiter == usual) {
        return None;
    }
    let sniffed = csv_nose::Sniffer::new().sniff_bytes(sample.as_bytes()).ok()?;
    Some(sniffed.dialect.delimiter).filter(|delimiter| present.contains(delimiter))
}

/// The cells, and what ends the rows. Line breaks within cells often differ from that.
fn parse(content: &[u8], delimiter: u8) -> Result<(Sheet, Option<&'static str>), Problem> {
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(content);
    let (mut sheet, mut usage, mut record) = (Sheet::default(), Usage::default(), csv::StringRecord::new());
    let (mut row, mut line_ends) = (0, None);
    loop {
        // The reader passes over blank lines, but each is a row. Its position is just past the first byte of a line end.
        let position = reader.position().byte() as usize;
        let mut rest = &content[position.saturating_sub(1)..];
        if position > 0 && !matches!(rest.first(), Some(b'\r' | b'\n')) {
            rest = &[];
        }
        while let Some(end) =
            [("\r\n", "CRLF"), ("\n", "LF"), ("\r", "CR")].iter().find(|end| rest.starts_with(end.0.as_bytes()))
        {
            line_ends = Some(if line_ends.is_none_or(|seen| seen == end.1) { end.1 } else { "mixed" });
            (rest, row) = (&rest[end.0.len()..], row + 1);
        }
        if !reader.read_record(&mut record).map_err(Problem::damaged)? {
            return Ok((sheet, line_ends));
        }
        for (column, field) in (0..).zip(&record) {
            sheet.push(Cell::new(Address { column, row }, Kind::Untyped, field), &mut usage)?;
        }
        sheet.height = row + 1;
    }
}

/// Only numbers that can be read in just one way have a say: 1,5 does and 1,500 does not.
fn vote(sheet: &Sheet) -> Option<bool> {
    let marked = sheet.cells().take(CELLS_THAT_VOTE).filter(|cell| cell.value.text.contains([',', '.']));
    let reads = |cell: &Cell, has_decimal_comma| i32::from(Number::parse(cell.value.text, has_decimal_comma).is_some());
    let lead: i32 = marked.map(|cell| reads(&cell, true) - reads(&cell, false)).sum();
    (lead != 0).then_some(lead > 0)
}

/// A file whose numbers do not show its decimal mark has the other's, if their delimiters agree, or else the usual one.
pub fn agree_on_decimals(book: &mut Book, notation: &Notation, other: Option<&Notation>) {
    let other = other.filter(|other| other.delimiter == notation.delimiter).and_then(|other| other.has_decimal_comma);
    let has_decimal_comma = notation.has_decimal_comma.or(other).unwrap_or(notation.delimiter == b';');
    book.sheets.iter_mut().for_each(|sheet| sheet.has_decimal_comma = has_decimal_comma);
}

impl Notation {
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
        format!("{delimiter}{decimal}, {}", self.storage.describe())
    }

    pub fn changes(&self, new: &Self) -> Vec<String> {
        let delimiter = change("delimiter", self.delimiter_name().zip(new.delimiter_name()));
        let decimal = change("decimal mark", self.decimal_name().zip(new.decimal_name()));
        delimiter.into_iter().chain(decimal).chain(self.storage.changes(&new.storage)).collect()
    }
}
