//! Workbooks, sheets, cells and values in memory. A CSV file is a workbook with one unnamed sheet.

mod address;
mod date;
mod diff_fields;
mod element;
mod file_kind;
mod number;
mod part_kind;
mod parts;
mod preview;
mod sheet;
mod style;
mod value;
mod workbook;

pub use address::{Address, Area, LAST_COLUMN, LAST_ROW, column_index, column_letters, join_into_ranges};
pub use date::{DateOrder, WrittenDate};
pub use diff_fields::{CellType, Change, EditKind, FileFormat, WarningKind};
pub use element::{Attributes, Element};
pub use file_kind::{FileKind, extension, is_table};
pub use number::Number;
pub use part_kind::{Importance, PartKind};
pub use parts::{Part, Parts};
pub use preview::{FormulaPreview, Preview, PreviewLimits, SheetPreview, shortened};
pub use sheet::{Cell, CellBudget, Row, Sheet};
pub use style::{NumberKind, Style, StyleAspects};
pub use value::{
    CellValue, StoredValue, format_duration, format_number, format_serial, is_shortest_form, normalize_date,
};
pub use workbook::{Defect, Workbook};
