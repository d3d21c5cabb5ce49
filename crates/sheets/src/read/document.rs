//! Turns a file's bytes into a book or into text.

mod biff;
mod delimited;
mod excel;
mod ods;
mod package;
mod survey;
mod text;
mod xml;

use std::fmt::Display;

use anvil_policy::Megabytes;
use anvil_protocol::Dialect;

use crate::{
    MAX_FILE_BYTES,
    book::{Book, MAX_CELLS, MAX_COLUMNS, MAX_SHEETS, MAX_TEXT_BYTES},
    names::{Family, extension, family},
    render::Thousands,
};

pub use delimited::{Notation, agree_on_decimals};
pub use text::{Storage, Text};

const ZIP: &[u8] = b"PK\x03\x04";
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Xlsx,
    Xlsb,
    Xls,
    Ods,
    Csv,
}

/// Why a file cannot be compared. Each follows the file's name.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("is damaged, or is not a workbook: {0:.300}")]
    Damaged(String),
    #[error("is encrypted; save a copy without a password")]
    Encrypted,
    #[error("is empty, so it is not a workbook")]
    Empty,
    #[error("holds text, not a workbook; if that is CSV, give it a name that ends in .csv")]
    TextAsWorkbook,
    #[error("is not text; if it is UTF-16 without a byte-order mark, say so with --encoding utf-16le")]
    NotText,
    #[error("is not valid {0}; name its encoding with --encoding")]
    Encoding(&'static str),
    #[error("is larger than the limit of {}", Megabytes(MAX_FILE_BYTES))]
    TooLarge,
    #[error("unpacks to more than the limit of {}", Megabytes(package::MAX_UNPACKED_BYTES))]
    TooLargeUnpacked,
    #[error("has more than the limit of {} cells", Thousands(MAX_CELLS as u64))]
    TooManyCells,
    #[error("has more than the limit of {} of text in its cells", Megabytes(MAX_TEXT_BYTES as u64))]
    TooMuchText,
    #[error("has more than the limit of {} columns", Thousands(MAX_COLUMNS.into()))]
    TooManyColumns,
    #[error("has more than the limit of {} sheets", Thousands(MAX_SHEETS as u64))]
    TooManySheets,
}

impl Problem {
    pub fn damaged(cause: impl Display) -> Self {
        Self::Damaged(cause.to_string())
    }
}

pub enum Document {
    /// A CSV file has a notation.
    Table(Book, Option<Notation>),
    Text(Text<'static>),
    Bytes,
}

/// `name` says what the file is meant to be. A workbook's own format is told by its content.
pub fn read(name: &str, bytes: &[u8], dialect: &Dialect, like: Option<&Storage>) -> Result<Document, Problem> {
    let family = if dialect.delimiter.is_empty() { family(name) } else { Family::Delimited };
    let is_workbook = bytes.starts_with(ZIP) || bytes.starts_with(COMPOUND_FILE);
    match family {
        Family::Workbook | Family::Delimited if is_workbook => Ok(Document::Table(workbook(bytes)?, None)),
        Family::Workbook if bytes.is_empty() => Err(Problem::Empty),
        Family::Workbook if !bytes.contains(&0) => Err(Problem::TextAsWorkbook),
        Family::Workbook => Err(Problem::damaged("it does not begin as any workbook does")),
        Family::Delimited => {
            let text = Text::decode(bytes, &dialect.encoding, like)?;
            let usual_delimiter = if ["tsv", "tab"].contains(&extension(name).as_str()) { b'\t' } else { b',' };
            let (book, notation) = delimited::read(text, dialect, usual_delimiter)?;
            Ok(Document::Table(book, Some(notation)))
        }
        Family::Other => match Text::decode(bytes, &dialect.encoding, like) {
            Ok(text) if !text.content.contains('\0') => Ok(Document::Text(text.into_owned())),
            Err(problem) if !dialect.encoding.is_empty() => Err(problem),
            _ => Ok(Document::Bytes),
        },
    }
}

fn workbook(bytes: &[u8]) -> Result<Book, Problem> {
    if bytes.starts_with(COMPOUND_FILE) {
        let parts = biff::parts(bytes)?;
        return excel::read_xls(bytes, parts);
    }
    let mut package = package::Package::open(bytes)?;
    if package.has("content.xml") {
        return ods::read(&mut package);
    }
    let survey = survey::Survey::of(&mut package)?;
    if survey.is_binary { excel::read_xlsb(bytes, survey.parts) } else { excel::read_xlsx(bytes, package, survey) }
}

fn check_sheet_count(count: usize) -> Result<(), Problem> {
    if count > MAX_SHEETS { Err(Problem::TooManySheets) } else { Ok(()) }
}
