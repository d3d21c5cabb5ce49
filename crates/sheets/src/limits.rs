//! The largest files that are read. These limits bound the memory that a damaged or hostile file can take.

use std::time::Duration;

use anvil_policy::MB;

/// A larger table is refused. A larger file of any other kind is compared by its size and hash alone.
pub const MAX_FILE_BYTES: u64 = 256 * MB;
/// The total size of a zipped workbook's parts.
pub const MAX_UNPACKED_BYTES: u64 = 2048 * MB;
/// Non-empty cells, over all sheets.
pub const MAX_CELLS: usize = 20_000_000;
/// The text of values and formulas, over all sheets.
pub const MAX_TEXT_BYTES: usize = 1 << 30;
pub const MAX_SHEETS: usize = 4096;
pub const MAX_COLUMNS: u32 = 65_535;
pub const MAX_ROWS: u32 = 1 << 30;
/// A CSV file with more rows is compared, but not merged.
pub const MAX_MERGED_ROWS: u32 = 20_000_000;

/// Past any of these limits the cells are still compared, and the diff says which results were not calculated.
pub const MAX_FORMULAS: usize = 1_000_000;
pub const CALCULATION_TIMEOUT: Duration = Duration::from_secs(10);
/// The text of all the results of one workbook.
pub const MAX_RESULT_TEXT_BYTES: usize = 256 << 20;
