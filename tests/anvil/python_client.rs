//! Runs the Python client's own tests, and its example.

use crate::support::*;

const RAY_TESTS: &str = "clients/python/tests/test_ray.py";

#[test]
fn pytest_passes() {
    run_pytest(tools::client_python(), &["clients/python/tests", "--ignore", RAY_TESTS]);
}

#[test]
#[ignore = "run by .ci/full ray"]
fn pytest_passes_with_ray() {
    run_pytest(tools::ray_python(), &[RAY_TESTS]);
}

#[test]
#[ignore = "run by .ci/full agents"]
fn pytest_passes_with_agent_frameworks() {
    run_pytest(tools::agents_python("requirements"), &["tests/agents"]);
}

#[test]
#[ignore = "run by .ci/full agents"]
fn langchains_whole_suite_passes_with_deepagents_0_6() {
    let suite = "tests/agents/test_deepagents.py::TestStandard";
    run_pytest(tools::agents_python("requirements-deepagents-0.6"), &[suite]);
}

#[test]
fn the_example_works() {
    let daemon = Daemon::start();
    let printed = run_ok(tools::client_python().arg("examples/clients/session.py").env("ANVIL_SOCKET", &daemon.socket));
    assert!(printed.starts_with("50.0\nline 1: blocked: import socket"), "{printed}");
}
