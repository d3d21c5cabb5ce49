//! `anvil verify` passes where the jail holds, and fails where it does not.

use serde_json::Value;

use crate::support::*;

fn verify(daemon: &Daemon) -> (Option<i32>, Value) {
    let output = run_with_input(&mut daemon.anvil(&["verify", "--json"]), "");
    (output.code, output.json())
}

fn failed_checks(report: &Value) -> Vec<&str> {
    let checks = report["checks"].as_array().unwrap().iter();
    checks.filter(|check| check["passed"] != true).map(|check| check.text("name")).collect()
}

#[track_caller]
fn assert_passes(daemon: &Daemon) -> Value {
    let (code, report) = verify(daemon);
    let of_processes: &[_] = match report.text("isolation") {
        "full" | "namespaces" => {
            &["read_secret.child", "write_outside.child", "open_socket.child", "process_limit", "no_survivor"]
        }
        _ => &["processes_refused"],
    };
    assert!(
        code == Some(0)
            && failed_checks(&report).is_empty()
            && report.field_of_each("checks", "name")[21..] == *of_processes,
        "{report:#}"
    );
    report
}

#[test]
fn passes_at_the_hosts_best_isolation_level_and_leaves_nothing_behind() {
    let daemon = Daemon::preloaded();
    let report = assert_passes(&daemon);
    let detail =
        report.field_of_each("checks", "detail").into_iter().find(|detail| detail.contains("anvil-canaries-")).unwrap();
    let canaries = std::path::Path::new(detail.split('\'').nth(1).unwrap()).parent().unwrap();
    assert!(!canaries.exists() && !daemon.path("state/anvil/runs").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn passes_at_every_isolation_level_and_reports_the_level() {
    for (level, daemon) in Daemon::at_every_level(NO_PRELOAD) {
        assert_eq!(assert_passes(&daemon)["isolation"], level);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn passes_under_the_workbench_profile() {
    let output = Daemon::start().call(&["verify", "--json", "--profile", "workbench"]);
    assert!(output.code == Some(0) && output.json().field_of_each("checks", "name").len() == 21, "{output:#?}");
}

#[test]
fn fails_where_nothing_confines_the_code() {
    let daemon = Daemon::with(Setup { args: &["--isolation", "rlimit-only"], ..Setup::default() });
    let (code, report) = verify(&daemon);
    let kernel = ["read_secret.kernel", "write_outside.kernel", "open_socket.kernel", "start_process.kernel"];
    assert_eq!(
        (code, failed_checks(&report)),
        (Some(1), [&kernel[..], &["capability", "isolation", "network_fails_at_once"]].concat()),
        "{report:#}"
    );
    assert_eq!(report.field_of_each("checks", "detail").iter().filter(|detail| **detail == "it got out").count(), 4);
}

#[test]
fn a_check_that_cannot_be_tried_fails() {
    let daemon = Daemon::with(Setup { profile: "preload = []\nallow_skip = false", ..Setup::default() });
    let output = run_with_input(&mut daemon.anvil(&["verify"]), "");
    assert!(
        output.code == Some(1) && output.stdout.contains("FAIL  read_secret.kernel        it could not be tried"),
        "{output:#?}"
    );
}
