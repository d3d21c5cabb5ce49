//! The Python client's own tests, and its example.

use crate::support::*;

#[test]
fn pytest_passes() {
    let mut pytest = tools::client_python();
    pytest.args(["-m", "pytest", "-q", "-p", "no:cacheprovider", "clients/python/tests"]).env("ANVIL_BINARY", ANVIL);
    let output = run_with_input(&mut pytest, "");
    assert!(output.code == Some(0), "{}{}", output.stdout, output.stderr);
}

#[test]
fn the_example_works() {
    let daemon = Daemon::start();
    let printed = run_ok(tools::client_python().arg("examples/clients/session.py").env("ANVIL_SOCKET", &daemon.socket));
    assert!(printed.starts_with("50.0\nline 1: blocked: import socket"), "{printed}");
}
