//! The reasons why a file cannot be read.

use std::fmt::Display;

use anvil_policy::Megabytes;

use crate::{
    limits::{MAX_CELLS, MAX_COLUMNS, MAX_FILE_BYTES, MAX_SHEETS, MAX_TEXT_BYTES, MAX_UNPACKED_BYTES},
    wording::Thousands,
};

/// Each message continues a sentence that begins with the file's name: "orders.xlsx is encrypted".
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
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
    #[error("unpacks to more than the limit of {}", Megabytes(MAX_UNPACKED_BYTES))]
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

impl ReadError {
    pub fn damaged(cause: impl Display) -> Self {
        Self::Damaged(cause.to_string())
    }
}
