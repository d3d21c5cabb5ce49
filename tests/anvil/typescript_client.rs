//! Runs the TypeScript client's own tests, which install its `npm pack` tarball outside the checkout.

use std::process::Command;

use crate::support::*;

fn npm() -> Command {
    let mut npm = Command::new("npm");
    npm.current_dir(in_checkout("clients/typescript"));
    npm
}

fn has_node_20_or_skip() -> bool {
    let is_recent = run_ok(Command::new("node").args(["--print", "parseInt(process.versions.node) >= 20"]));
    is_recent.contains("true") || tools::skip("Node is older than version 20")
}

#[test]
fn npm_test_passes() {
    if !(tools::is_installed_or_skip("npm") && has_node_20_or_skip()) {
        return;
    }
    run_ok(npm().args(["ci", "--prefer-offline", "--no-audit"]));
    let output = run_with_input(npm().arg("test").env("ANVIL_BINARY", ANVIL).env("ANVIL_PYTHON", tools::python()), "");
    assert!(output.code == Some(0), "{}{}", output.stdout, output.stderr);
}
