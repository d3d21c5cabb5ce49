//! Parses a file's bytes into a workbook or into text. `document` is the entry point, and picks the parser.

mod biff;
mod delimited;
mod document;
mod excel;
mod ods;
mod package;
mod package_scan;
mod preview;
mod text;
mod xml;

pub use delimited::set_decimal_mark;
pub use document::{Document, ParsedFile, RawFile};
pub use preview::preview;
