//! Tells what kind of file some bytes are, and hands them to the right parser.

use std::{
    borrow::Cow,
    panic::{AssertUnwindSafe, catch_unwind},
};

use anvil_protocol::{Dialect, DiffFile};
use encoding_rs::Encoding;

use super::{
    biff,
    delimited::{self, CsvDialect},
    excel, ods,
    package::Package,
    text::{DecodedText, DetectedEncoding, TextFormat},
    xlsx::{self, CommonSheets},
};
use crate::{
    error::ReadError,
    model::{FileFormat, FileKind, Workbook, extension, is_table},
};

const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";
/// The container of xls files, and of encrypted xlsx files.
const COMPOUND_FILE_SIGNATURE: &[u8] = b"\xd0\xcf\x11\xe0";

/// The content of a parsed file.
pub enum Document {
    /// A workbook, or a CSV file with its dialect.
    Table(Workbook, Option<CsvDialect>),
    Text(DecodedText<'static>),
    /// Neither a table nor text. Only its size and hash can be compared.
    Bytes,
}

impl Document {
    /// The `format` and `dialect` fields of a `DiffFile`.
    fn describe(&self) -> (FileFormat, String) {
        match self {
            Self::Table(workbook, dialect) => {
                (workbook.format, dialect.as_ref().map(CsvDialect::describe).unwrap_or_default())
            }
            Self::Text(text) => (FileFormat::Text, text.format.describe()),
            Self::Bytes => (FileFormat::Bytes, String::new()),
        }
    }
}

/// A file that is ready to be parsed. If it is text, its encoding has been detected.
pub struct RawFile<'a> {
    info: &'a DiffFile,
    /// `None` if the file is larger than `MAX_FILE_BYTES`.
    bytes: Option<Cow<'a, [u8]>>,
    dialect: &'a Dialect,
    /// The name whose extension decides how the file is parsed.
    name: &'a str,
    /// `None` if the file will not be decoded as text.
    encoding: Option<DetectedEncoding>,
}

pub struct ParsedFile {
    /// What the caller said about the file, with `format` and `dialect` filled in.
    pub info: DiffFile,
    /// The error is a sentence that begins with the file's name.
    pub document: Result<Document, String>,
}

impl<'a> RawFile<'a> {
    /// `partner` is the file that this one will be compared with.
    pub fn new(info: &'a DiffFile, partner: &DiffFile, bytes: Option<Cow<'a, [u8]>>, dialect: &'a Dialect) -> Self {
        // A pipe or a backup (`orders.csv.bak`) has no useful extension. If its partner is a table, assume that this
        // file is a table too.
        let name = if !is_table(&info.name) && is_table(&partner.name) { "table.csv" } else { &info.name };
        let is_text = |bytes: &&[u8]| match expected_kind(name, dialect) {
            FileKind::Workbook => false,
            FileKind::Delimited => !has_workbook_signature(bytes),
            FileKind::Other => true,
        };
        let encoding = bytes.as_deref().filter(is_text).map(|bytes| DetectedEncoding::of(bytes, &dialect.encoding));
        Self { info, bytes, dialect, name, encoding }
    }

    /// The encoding in which to parse this file for a comparison with `old`. `None` if this file is not text.
    pub fn encoding_to_match(&self, old: &ParsedFile) -> Option<&'static Encoding> {
        self.encoding.map(|detected| detected.resolve(old.text_format()))
    }

    /// Parses the file, in its own encoding if it is text.
    pub fn parse(&self) -> ParsedFile {
        self.parse_in(self.encoding.map(|detected| detected.resolve(None)))
    }

    /// Parses this file and an `old` one side by side. Returns the old file first.
    pub fn parse_with(&self, old: &Self) -> [ParsedFile; 2] {
        let common = CommonSheets::of([old, self].map(|file| file.bytes.as_deref().unwrap_or_default()));
        let [old_encoding, likely] = [old, self].map(|file| file.encoding.map(|detected| detected.resolve(None)));
        let (old, new) =
            rayon::join(|| old.parse_sharing(old_encoding, &common), || self.parse_sharing(likely, &common));
        // The old file's code page can decide the new file's.
        let encoding = self.encoding_to_match(&old);
        [old, if encoding == likely { new } else { self.parse_in(encoding) }]
    }

    /// Empty if the file was too large to be sent.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes.unwrap_or_default().into_owned()
    }

    /// Parses the file in an encoding that `encoding_to_match` gave.
    pub fn parse_in(&self, encoding: Option<&'static Encoding>) -> ParsedFile {
        self.parse_sharing(encoding, &CommonSheets::default())
    }

    fn parse_sharing(&self, encoding: Option<&'static Encoding>, common: &CommonSheets) -> ParsedFile {
        let document = match &self.bytes {
            None if is_table(self.name) => Err(ReadError::TooLarge),
            None => Ok(Document::Bytes),
            // The libraries that parse workbooks panic on some damaged files.
            Some(bytes) => catch_unwind(AssertUnwindSafe(|| self.read_document(bytes, encoding, common)))
                .unwrap_or_else(|_| Err(ReadError::damaged("it is malformed"))),
        };
        let (format, dialect) = document.as_ref().unwrap_or(&Document::Bytes).describe();
        ParsedFile {
            info: DiffFile { format: format.name().to_owned(), dialect, ..self.info.clone() },
            document: document.map_err(|error| format!("{} {error}", self.info.name)),
        }
    }

    fn read_document(
        &self,
        bytes: &[u8],
        encoding: Option<&'static Encoding>,
        common: &CommonSheets,
    ) -> Result<Document, ReadError> {
        let Some(encoding) = encoding else {
            return Ok(Document::Table(read_workbook(bytes, self.name, common)?, None));
        };
        let text = DecodedText::decode(bytes, encoding);
        if expected_kind(self.name, self.dialect) == FileKind::Delimited {
            let default_delimiter = if ["tsv", "tab"].contains(&extension(self.name).as_str()) { b'\t' } else { b',' };
            let (workbook, dialect) = delimited::read(text?, self.dialect, default_delimiter)?;
            return Ok(Document::Table(workbook, Some(dialect)));
        }
        match text {
            Ok(text) if !text.content.contains('\0') => Ok(Document::Text(text.into_owned())),
            // The user named an encoding, so the file was meant to be text.
            Err(error) if !self.dialect.encoding.is_empty() => Err(error),
            _ => Ok(Document::Bytes),
        }
    }
}

impl ParsedFile {
    /// If this is a CSV file, settles its decimal mark, with help from the file that it is compared with.
    pub fn set_decimal_mark(&mut self, other: &Self) {
        if let Ok(Document::Table(workbook, Some(dialect))) = &mut self.document {
            delimited::set_decimal_mark(workbook, dialect, other.table().and_then(|(_, dialect)| dialect));
        }
    }

    pub fn table(&self) -> Option<(&Workbook, Option<&CsvDialect>)> {
        match &self.document {
            Ok(Document::Table(workbook, dialect)) => Some((workbook, dialect.as_ref())),
            _ => None,
        }
    }

    fn text_format(&self) -> Option<&TextFormat> {
        match self.document.as_ref().ok()? {
            Document::Table(_, dialect) => dialect.as_ref().map(|dialect| &dialect.text_format),
            Document::Text(text) => Some(&text.format),
            Document::Bytes => None,
        }
    }
}

/// What a file is meant to be. Naming a delimiter makes any file a delimited one.
fn expected_kind(name: &str, dialect: &Dialect) -> FileKind {
    if dialect.delimiter.is_empty() { FileKind::of(name) } else { FileKind::Delimited }
}

fn has_workbook_signature(bytes: &[u8]) -> bool {
    bytes.starts_with(ZIP_SIGNATURE) || bytes.starts_with(COMPOUND_FILE_SIGNATURE)
}

/// A workbook's format is told from its content, whatever its extension says.
fn read_workbook(bytes: &[u8], name: &str, common: &CommonSheets) -> Result<Workbook, ReadError> {
    if !has_workbook_signature(bytes) {
        return Err(match bytes {
            [] => ReadError::Empty,
            _ if !bytes.contains(&0) => ReadError::TextAsWorkbook,
            _ => ReadError::damaged("it does not begin as any workbook does"),
        });
    }
    if bytes.starts_with(COMPOUND_FILE_SIGNATURE) {
        let parts = biff::count_parts(bytes)?;
        return excel::read_xls(bytes, parts);
    }
    let package = Package::open(bytes)?;
    if package.has("content.xml") {
        return ods::read(&package);
    }
    let main_part = xlsx::main_part(&package)?;
    if main_part.ends_with(".bin") {
        excel::read_xlsb(bytes, xlsx::read_parts_of_xlsb(&package)?)
    } else {
        xlsx::read(&package, &main_part, &extension(name), common)
    }
}
