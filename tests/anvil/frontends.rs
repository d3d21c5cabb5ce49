//! `anvil mcp`, `anvil ask` and `anvil console`, whose tests are in Python, as their clients are.

use crate::support::*;

fn pytest(file: &str) {
    let (daemon, mut pytest) = (Daemon::start(), tools::frontends_python());
    pytest
        .args(["-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"])
        .arg(in_checkout("tests/faces").join(file));
    let output = run_with_input(pytest.env("ANVIL_BINARY", ANVIL).env("ANVIL_SOCKET", &daemon.socket), "");
    assert!(output.code == Some(0), "{}{}", output.stdout, output.stderr);
}

#[test]
fn the_official_mcp_client_drives_every_tool() {
    pytest("test_mcp.py");
}

#[test]
fn ask_works_with_a_scripted_model() {
    pytest("test_ask.py");
}

#[test]
fn the_console_works_in_chromium() {
    if tools::is_installed_or_skip("chromium") {
        pytest("test_console.py");
    }
}
