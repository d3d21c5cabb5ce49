//! Parses a file's bytes into a workbook or into text. `document` is the entry point, and picks the parser.

mod biff;
mod delimited;
mod document;
mod excel;
mod ods;
mod package;
mod preview;
mod text;
mod xlsx;
mod xml;

pub use delimited::set_decimal_mark;
pub use document::{Document, ParsedFile, RawFile};
pub use preview::preview;
pub use xlsx::default_value;
