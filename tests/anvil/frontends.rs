//! Runs the tests of `anvil mcp`, `anvil ask` and `anvil console`. They are written in Python, because they drive these
//! commands with the MCP SDK and Playwright.

use crate::support::*;

fn pytest(file: &str) {
    pytest_together(&[file]);
}

fn pytest_together(files: &[&str]) {
    let daemon = Daemon::start();
    let mut python = tools::frontends_python();
    python.env("ANVIL_SOCKET", &daemon.socket);
    run_pytest(python, &Vec::from_iter(files.iter().map(|file| in_checkout("tests/frontends").join(file))));
}

#[test]
fn the_official_mcp_client_drives_every_tool() {
    pytest("test_mcp.py");
}

#[test]
fn mcp_keeps_to_what_each_client_accepts() {
    pytest("test_mcp_clients.py");
}

#[test]
fn ask_works_with_a_scripted_model() {
    pytest("test_ask.py");
}

#[test]
fn ask_takes_follow_ups() {
    pytest("test_follow_ups.py");
}

#[test]
fn ask_is_scored_rightly_by_its_benchmark() {
    pytest("test_ask_benchmark.py");
}

#[test]
fn ask_understands_each_providers_replies() {
    pytest("test_endpoints.py");
}

#[test]
fn the_console_works_in_chromium() {
    if tools::is_installed_or_skip("chromium") {
        pytest_together(&["test_console.py", "test_console_review.py", "test_console_conversation.py"]);
    }
}
