//! Runs the tests of merging. They are written in Python, because they edit and check workbooks with openpyxl and pandas.

use std::{fs, process::Command};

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

#[test]
fn the_first_example_prints_what_the_readme_shows_and_keeps_the_chart() {
    let daemon = Daemon::start();
    let files = ["raise_prices.py", "prices.xlsx"];
    for name in files {
        fs::copy(in_checkout("examples/sales").join(name), daemon.path(name)).unwrap();
    }
    let review = run_with_input(daemon.anvil(&["run"]).args(files), "").stderr;
    let readme = fs::read_to_string(in_checkout("README.md")).unwrap();
    let (shown, _) = readme.split_once("```text\n").unwrap().1.split_once("```").unwrap();
    for line in shown.lines().filter(|line| line.trim() != "…") {
        assert!(review.lines().any(|printed| printed == line), "{line}\n{review}");
    }
    run_ok(&mut daemon.anvil(&["apply", "last", "--yes"]));
    let check = "import openpyxl, zipfile\n\
                 print(openpyxl.load_workbook('prices.xlsx', data_only=True).active['D5'].value)\n\
                 print(zipfile.ZipFile('prices.xlsx').read('xl/charts/chart1.xml').decode())";
    let found = run_ok(Command::new(tools::python()).args(["-c", check]).current_dir(&daemon.home));
    assert!(found.starts_with("8421\n") && found.contains("<c:f>Prices!$D$2:$D$4</c:f>"), "{found}");
}
