//! Workbooks, sheets, cells and values in memory. A CSV file is a workbook with one unnamed sheet.

mod address;
mod diff_fields;
mod file_kind;
mod number;
mod parts;
mod preview;
mod sheet;
mod style;
mod value;
mod workbook;

pub use address::{Address, column_index, column_letters, join_into_ranges};
pub use diff_fields::{CellType, Change, EditKind, FileFormat, WarningKind};
pub use file_kind::{FileKind, extension, is_table};
pub use number::Number;
pub use parts::{PartContent, PartKind, Parts};
pub use preview::{Preview, PreviewLimits, SheetPreview};
pub use sheet::{Cell, CellBudget, Row, Sheet};
pub use style::{Style, StyleAspects};
pub use value::{CellValue, format_duration, normalize_date};
pub use workbook::Workbook;
