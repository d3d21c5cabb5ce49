//! What a file's name says about its content.

use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Workbook,
    Delimited,
    Other,
}

impl FileKind {
    pub fn of(name: &str) -> Self {
        match extension(name).as_str() {
            "xlsx" | "xlsm" | "xltx" | "xltm" | "xls" | "xlsb" | "ods" => Self::Workbook,
            "csv" | "tsv" | "tab" => Self::Delimited,
            _ => Self::Other,
        }
    }
}

/// The extension in lower case, without its dot. Empty if there is none.
pub fn extension(name: &str) -> String {
    Path::new(name).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Whether the name is that of a workbook, or of a CSV or TSV file.
pub fn is_table(name: &str) -> bool {
    FileKind::of(name) != FileKind::Other
}
