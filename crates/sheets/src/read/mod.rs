//! Parses a file's bytes into a workbook or into text. `document` is the entry point, and picks the parser.

mod biff;
mod delimited;
mod document;
mod excel;
mod ods;
pub mod package;
mod preview;
mod text;
pub mod xlsx;
pub mod xml;

pub use delimited::{CsvDialect, set_decimal_mark, split_declaration};
pub use document::{Document, ParsedFile, RawFile};
pub use preview::preview;
pub use text::TextFormat;
pub use xlsx::default_value;
