//! Compares `anvil merge` with LibreOffice, on random inserts, deletes, renames and sorts.

use std::{path::Path, process::Command};

use crate::support::{ANVIL, in_checkout, run_with_input, tools};

#[test]
#[ignore = "run by .ci/full libreoffice"]
fn random_edits_merge_as_libreoffice_makes_them() {
    if !tools::is_installed_or_skip("soffice") {
        return;
    }
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join("merge/libreoffice");
    let mut python = Command::new(tools::python());
    python.arg(in_checkout("tests/clients/merge_libreoffice.py")).args([ANVIL, "--keep"]).arg(&kept);
    let output = run_with_input(&mut python, "");
    assert!(output.code == Some(0), "{}{}The files are in {}.", output.stdout, output.stderr, kept.display());
}
