//! Runs the tests of merging. They are written in Python, because they edit and check workbooks with openpyxl and pandas.

use std::process::Command;

use crate::support::*;

fn pytest(file: &str) {
    let daemon = Daemon::start();
    let mut python = Command::new(tools::python());
    python.env("ANVIL_SOCKET", &daemon.socket).env("PYTHONPATH", in_checkout("tests/clients"));
    python.env("PYTHONDONTWRITEBYTECODE", "1");
    run_pytest(python, &[in_checkout("tests/merge").join(file)]);
}

#[test]
fn cells_and_formats_are_merged_and_recalculated() {
    pytest("test_cells.py");
}

#[test]
fn references_follow_rows_columns_and_sheets() {
    pytest("test_structure.py");
}

#[test]
fn charts_rules_and_other_parts_are_carried_over() {
    pytest("test_parts.py");
}

#[test]
fn what_pandas_does_to_a_table_is_no_edit() {
    pytest("test_pandas.py");
}

#[test]
fn apply_merges_and_takes_a_part() {
    pytest("test_applying.py");
}
