//! A whole workbook or CSV file.

use super::{FileFormat, Parts, Sheet, Style};

pub struct Workbook {
    pub format: FileFormat,
    pub sheets: Vec<Sheet>,
    /// Indexed by `Cell::style`. Empty if styles are not read from this file format.
    pub styles: Vec<Style>,
    pub parts: Parts,
}
