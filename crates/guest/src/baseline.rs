//! The script that makes a merge's baseline: a workbook as openpyxl saves it with no edit.

/// The name under which the script expects the workbook.
pub const BASELINE_INPUT: &str = "original.xlsx";

/// The script's only output is the baseline. It needs nothing that any built-in profile refuses. `output_directory` is
/// as in `RunResult`.
pub fn baseline_script(output_directory: &str) -> String {
    let output = std::path::Path::new(output_directory).join("baseline.xlsx");
    format!("import openpyxl\nopenpyxl.load_workbook({BASELINE_INPUT:?}).save({output:?})\n")
}
