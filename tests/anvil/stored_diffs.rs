//! A run's files are compared once. The result is stored with the run, and later commands read it.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use serde_json::Value;

use crate::support::{tables::*, *};

const REAL_CHANGE: &str = "C3: 7 → 8";
/// No comparison of the files gives this, so a command that prints it has read the stored diffs.
const MARKED_CHANGE: &str = "C3: 7 → 888";

fn run_file(daemon: &Daemon, id: &str, name: &str) -> PathBuf {
    daemon.path(&format!("state/anvil/runs/{id}/{name}"))
}

/// Edits the stored diffs, so that they show `MARKED_CHANGE`.
fn mark_stored_diffs(daemon: &Daemon, id: &str) {
    let path = run_file(daemon, id, "diffs.json");
    let mut stored: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    stored["diffs"][0]["sheets"][0]["edits"][0]["cells"][0]["new"]["value"] = "888".into();
    fs::write(path, stored.to_string()).unwrap();
}

#[track_caller]
fn assert_shows_real_change(shown: &str) {
    assert!(shown.contains(REAL_CHANGE) && !shown.contains(MARKED_CHANGE), "{shown}");
}

#[test]
fn show_and_apply_use_the_stored_diffs() {
    let (daemon, id) = daemon_with_edit(Setup::default());
    assert_eq!(run_file(&daemon, &id, "diffs.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_shows_real_change(&daemon.call(&["show", &id]).stdout);

    mark_stored_diffs(&daemon, &id);
    assert!(daemon.call(&["show", &id]).stdout.contains(MARKED_CHANGE));
    // A pair that the user names is compared afresh, and does not replace the stored result.
    assert_shows_real_change(&daemon.call(&["show", &id, "--against", "orders.csv"]).stdout);
    assert!(daemon.call(&["apply", &id, "--yes"]).stdout.contains(MARKED_CHANGE));
    assert_eq!(daemon.read("orders.csv"), EDITED);
}

#[test]
fn the_daemon_does_not_compare_a_run_that_the_client_compares() {
    let daemon = Daemon::start();
    write(daemon.path("orders.csv"), ORDERS);
    let result = daemon.run_with(&edit_script("orders.csv", "orders.csv"), &["orders.csv"]);
    assert_eq!(result["diffs"][0]["summary"]["cells_changed"], 1);
    assert!(result["trace"].as_array().unwrap().iter().all(|stage| stage["stage"] != "diff"), "{result:#}");
}

#[test]
fn missing_or_damaged_diffs_are_made_again_for_the_recorded_pairs() {
    let daemon = Daemon::start();
    write(daemon.path("orders.csv"), ORDERS);
    let result = daemon.run_with(&edit_script("orders.csv", "orders_clean.csv"), &["orders.csv"]);
    assert_eq!(result["diffs"][0]["paired_by"], "similar_name");
    let id = result.text("run_id");
    let path = run_file(&daemon, id, "diffs.json");
    let stored = fs::read_to_string(&path).unwrap();
    let of_other_bytes = stored.replace(result["diffs"][0]["new"].text("sha256"), &"0".repeat(64));

    // Without the file, the run is as an earlier version stored it.
    for damaged in [None, Some(&stored[..stored.len() / 2]), Some(&of_other_bytes)] {
        match damaged {
            None => fs::remove_file(&path).unwrap(),
            Some(content) => fs::write(&path, content).unwrap(),
        }
        assert_eq!(daemon.call(&["show", id, "--json"]).json()["diffs"], result["diffs"]);
        assert_eq!(fs::read_to_string(&path).unwrap(), stored);
    }
}

#[test]
fn stored_diffs_are_not_shown_for_a_file_that_was_changed_in_the_store() {
    let (daemon, id) = daemon_with_edit(Setup::default());
    let stored = fs::read(run_file(&daemon, &id, "diffs.json")).unwrap();
    for (name, content) in [("outputs/orders.csv", EDITED), ("originals/orders.csv", ORDERS)] {
        write(run_file(&daemon, &id, name), content.replace("pen", "nib"));
        let shown = daemon.call(&["show", &id, "--json"]).json();
        assert!(shown["diffs"][0].text("error").contains("the stored copy has been changed"), "{shown:#}");
        daemon.call(&["apply", &id, "--yes"]).assert_exit(1, "could not be compared");
        // The failed comparison is not stored.
        assert_eq!(fs::read(run_file(&daemon, &id, "diffs.json")).unwrap(), stored);
        write(run_file(&daemon, &id, name), content);
    }
    assert_eq!(daemon.read("orders.csv"), ORDERS);
    assert_shows_real_change(&daemon.call(&["show", &id]).stdout);
}

#[test]
fn eviction_and_purge_remove_the_stored_diffs() {
    let (daemon, id) = daemon_with_edit(Setup { config: "store_mb = 2", ..Setup::default() });
    let path = run_file(&daemon, &id, "diffs.json");
    for _ in 0..3 {
        daemon.run("print('x' * 800_000)").printed();
    }
    // The run stays, because the store has the only copy of its output.
    assert!(!path.exists());
    assert_shows_real_change(&daemon.call(&["show", &id]).stdout);
    assert!(path.exists());
    daemon.call(&["purge", &id]);
    assert!(!path.exists());
}

#[test]
fn many_files_get_the_same_groups_whether_they_are_compared_together_or_one_by_one() {
    let daemon = Daemon::start();
    for number in 0..30 {
        write(daemon.path(&format!("data/{number:02}.csv")), "id;name;value\n1;a;5\n2;b;7\n3;c;9\n");
    }
    // The files have one, two or three groups of changes.
    let code = "for n in range(30):
    text = open(f'data/{n:02}.csv').read().replace('b;7', 'b;8')
    open(f'data/{n:02}.csv', 'w').write([text, text + '4;d;1\\n', text.replace(';a;', ';z;') + '4;d;1\\n'][n % 3])";
    let result = daemon.run_with(code, &["data"]);
    let groups = |diffs: &[Value]| {
        let groups = diffs.iter().flat_map(|diff| diff["merge"]["groups"].as_array().unwrap());
        Vec::from_iter(groups.map(|group| format!("{} {}", group.text("id"), group.text("description"))))
    };
    let together = result["diffs"].as_array().unwrap();
    assert_eq!(groups(together).len(), 60);
    assert_eq!(together[29]["sheets"][0]["rows"][0]["id"], together[29]["merge"]["groups"][0]["id"]);
    let one_by_one = daemon.call(&["show", result.text("run_id"), "--except", "1", "--json"]).json();
    assert_eq!(groups(one_by_one["diffs"].as_array().unwrap()), groups(together));
    assert_eq!(one_by_one["diffs"][29], together[29]);
}
