//! The reasons why a file cannot be read, or cannot be merged.

use std::fmt::Display;

use anvil_policy::Megabytes;

use crate::{
    limits::{MAX_CELLS, MAX_COLUMNS, MAX_FILE_BYTES, MAX_MERGED_ROWS, MAX_SHEETS, MAX_TEXT_BYTES, MAX_UNPACKED_BYTES},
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

/// Why edits were not merged. Each message continues "not merged, because".
#[derive(Debug, thiserror::Error)]
pub enum MergeError {
    #[error("only xlsx, xlsm, CSV and TSV files can be merged, each with a file of its own kind")]
    OtherFormat,
    #[error("it is a different table, and not a new version of the original")]
    NoNewVersion,
    #[error("it is a new file")]
    NewFile,
    #[error("it has more than the limit of {} rows", Thousands(MAX_MERGED_ROWS.into()))]
    TooManyRows,
    #[error("a part of a file {0}")]
    Read(#[from] ReadError),
    #[error("Anvil cannot make this edit as Excel would: {0}")]
    Unsupported(&'static str),
    #[error("Anvil cannot carry over a change to the {0}")]
    NotCarried(String),
    #[error("the original's encoding, {0}, cannot hold the new text")]
    Unencodable(&'static str),
    #[error("the merged file did not read back as it should: {0}")]
    ReadBack(String),
}
