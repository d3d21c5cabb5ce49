//! A whole workbook or CSV file.

use super::{FileFormat, Parts, Sheet, Style};

pub struct Workbook {
    pub format: FileFormat,
    pub sheets: Vec<Sheet>,
    /// Indexed by `Cell::style`. Empty if styles are not read from this file format.
    pub styles: Vec<Style>,
    pub parts: Parts,
    /// Whether dates count from 1904, and not from 1900.
    pub is_1904: bool,
    /// True if the program that saved the file did not calculate, and stored 0 as the result of every formula.
    pub has_placeholder_results: bool,
    pub defects: Vec<Defect>,
}

/// Something that Excel objects to when it opens the file. Each holds a sentence that says what.
#[derive(PartialEq, Eq, Hash)]
pub enum Defect {
    /// Excel refuses the file, or drops content to open it.
    Invalid(String),
    /// Excel offers to repair the file, and keeps its cells.
    Repairable(String),
}

impl Workbook {
    pub fn new(format: FileFormat, sheets: Vec<Sheet>, parts: Parts) -> Self {
        let (styles, defects) = Default::default();
        Self { format, sheets, styles, parts, is_1904: false, has_placeholder_results: false, defects }
    }

    /// The style with this index. Excel shows a cell whose style does not exist in the first style.
    pub fn style(&self, index: u32) -> Option<&Style> {
        self.styles.get(index as usize).or(self.styles.first())
    }
}
