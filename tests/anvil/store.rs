//! The run store never deletes the only copy of a file, and stays within its size limit.

use std::{collections::BTreeMap, fs, time::Duration};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};

use crate::support::{tables::*, *};

const WRITE_BIG_FILE: &str = "open('big', 'wb').write(bytes(700_000))";

fn small_store() -> Setup<'static> {
    Setup { config: "store_mb = 2", ..Setup::default() }
}

fn stored_ids(daemon: &Daemon) -> Vec<String> {
    let runs = daemon.call(&["runs", "--json", "--all"]).json();
    runs.as_array().unwrap().iter().map(|run| run.text("run_id").to_owned()).collect()
}

#[test]
fn a_full_store_refuses_new_runs_rather_than_delete_the_only_copy_of_a_file() {
    let (daemon, earlier) = daemon_with_edit(small_store());
    let jobs: String = (0..22).map(|id| format!("{}\n", json!({ "id": id, "code": WRITE_BIG_FILE }))).collect();
    let output = run_with_input(&mut daemon.anvil(&["batch", "-"]), &jobs);
    output.assert_exit(5, "`anvil purge`");
    let results: Vec<Value> = output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!((3..22).contains(&results.len()) && results.iter().all(|result| result.artifact("big").len() == 700_000));
    assert_eq!(stored_ids(&daemon).len(), results.len() + 1);
    run_with_input(&mut daemon.anvil(&["run", "-"]), "pass").assert_exit(5, "`anvil purge`");
    run_ok(&mut daemon.anvil(&["apply", &earlier, "--yes"]));
    assert_eq!(daemon.read("orders.csv"), EDITED);

    run_ok(&mut daemon.anvil(&["purge"]));
    assert_eq!(stored_ids(&daemon), [earlier]);
    daemon.run("pass").printed();
    run_ok(&mut daemon.anvil(&["purge", "--all"]));
    assert_eq!(fs::read_dir(daemon.path("state/anvil/runs")).unwrap().count(), 0);
}

#[test]
fn applied_runs_evict_neither_a_pending_run_nor_their_own_undo_data() {
    let (daemon, pending) = daemon_with_edit(small_store());
    write(daemon.path("notes.txt"), "0".repeat(300_000));
    let mut applied = Vec::new();
    for digit in 1..9 {
        let result = daemon.run_with(&format!("open('notes.txt', 'w').write('{digit}' * 300_000)"), &["notes.txt"]);
        let Some(id) = result["run_id"].as_str() else { break };
        run_ok(&mut daemon.anvil(&["apply", id, "--yes"]));
        applied.push(id.to_owned());
    }
    assert!(stored_ids(&daemon).contains(&pending) && applied.len() < 8);
    for id in applied.iter().rev() {
        run_ok(&mut daemon.anvil(&["undo", id]));
    }
    assert_eq!(daemon.read("notes.txt"), "0".repeat(300_000));
}

#[test]
fn old_runs_that_hold_no_only_copy_are_evicted() {
    let (daemon, pending) = daemon_with_edit(small_store());
    let moved = daemon.run_with(WRITE_BIG_FILE, &["--out", "moved"]).text("run_id").to_owned();
    fs::remove_dir_all(daemon.path("moved")).unwrap();
    for round in 0..5 {
        daemon.run("print('x' * 500_000)").printed();
        daemon.run_with(WRITE_BIG_FILE, &["--out", &format!("out{round}")]).printed();
    }
    let stored_ids = stored_ids(&daemon);
    assert!(stored_ids.len() <= 4 && stored_ids.ends_with(&[moved, pending]), "{stored_ids:?}");
}

#[test]
fn the_out_directory_gets_its_files_when_the_stores_disk_is_full() {
    if !is_root_or_skip() {
        return;
    }
    let daemon = Daemon::start();
    fs::create_dir(daemon.path("state")).unwrap();
    let small_disk = r#"exec unshare -m sh -c 'mount -t tmpfs -o size=100k tmpfs state && exec "$@"' sh "$@""#;
    let run = |args: &[&str]| {
        run_with_input(&mut through_shell(small_disk, daemon.anvil(&["run", "-"]).args(args)), WRITE_BIG_FILE)
    };
    run(&["--out", "out"]).assert_exit(0, "out/big");
    assert_eq!(daemon.path("out/big").metadata().unwrap().len(), 700_000);
    run(&[]).assert_exit(5, "No space left");
}

#[test]
fn ctrl_c_during_the_diff_keeps_the_outputs() {
    let daemon = Daemon::start();
    let table: String = (0..400_000).map(|row| format!("{row},{}\n", row % 11)).collect();
    write(daemon.path("t.csv"), &table);
    let mut client = spawn_with_input(&mut daemon.anvil(&["run", "-", "t.csv"]), &edit_script("t.csv", "t.csv"));
    let signal = |pid: u32, signal| kill(Pid::from_raw(pid as i32), signal).unwrap();
    let has_started = |child: &u32| processes::name(*child).starts_with("anvil-");
    eventually("the inspector starts", || processes::children(client.id()).iter().any(has_started));
    for inspector in processes::children(client.id()) {
        signal(inspector, Signal::SIGSTOP);
    }
    eventually("the client ends", || {
        signal(client.id(), Signal::SIGINT);
        std::thread::sleep(Duration::from_millis(100));
        client.try_wait().unwrap().is_some()
    });
    assert_eq!(client.wait().unwrap().code(), Some(130));
    run_ok(&mut daemon.anvil(&["apply", "last", "--yes"]));
    assert!(daemon.read("t.csv") == table.replace('7', "8"));
}

#[test]
fn listing_runs_does_not_load_their_output() {
    let daemon = Daemon::start();
    daemon.run_with("print('x' * (60 << 20))", &["--output-size", "64"]).printed();
    // Under this 40 MB memory limit, the command could not load the 60 MB of output.
    let limited = run_with_input(&mut through_shell("ulimit -d 40000; exec \"$@\"", &daemon.anvil(&["runs"])), "");
    assert!(limited.code == Some(0) && limited.stdout.contains("script.py"), "{limited:#?}");
}

/// The fixture is a home directory that version 0.1.0 wrote. Every later release must pass this test unchanged.
#[test]
fn runs_that_version_0_1_0_stored_are_listed_shown_applied_and_undone() {
    let directory = tempfile::tempdir().unwrap();
    let (home, fixture) = (directory.path().canonicalize().unwrap(), include_str!("../fixtures/store-format-1.json"));
    for (name, text) in serde_json::from_str::<BTreeMap<String, String>>(fixture).unwrap() {
        write(home.join(name), text.replace("@HOME@", home.to_str().unwrap()));
    }
    let anvil = |args: &[&str]| run_with_input(anvil_at(ANVIL.as_ref(), &home).args(args), "");
    let read = |name: &str| fs::read_to_string(home.join(name)).unwrap();
    let listed = anvil(&["runs", "--json"]).json();
    let run = |script: &str| listed.as_array().unwrap().iter().find(|run| run["script_name"] == script).unwrap();
    assert_eq!(anvil(&["runs"]).stdout.matches("(applied)").count(), 2);

    for (script, table) in [("applied.py", "applied.csv"), ("guessed.py", "guessed.csv")] {
        let id = run(script).text("run_id");
        let shown = anvil(&["show", id]).stdout;
        assert!(shown.contains("text.replace('7', '8')") && shown.contains("C3: 7 → 8"), "{shown}");
        anvil(&["undo", id]).assert_exit(0, "restored");
        assert_eq!(read(table), ORDERS);
        anvil(&["apply", id, "--yes", "--against", table]).assert_exit(0, "replaced");
        assert_eq!(read(table), EDITED);
    }
    anvil(&["apply", run("strict.py").text("run_id"), "--yes"]).assert_exit(0, "replaced");
    anvil(&["apply", run("failed.py").text("run_id"), "--yes"]).assert_exit(1, "unfinished");
    assert_eq!([read("strict.csv"), read("failed.csv")], [EDITED, ORDERS]);

    let (moved, before) = (run("moved.py").text("run_id"), read_tree(&home.join("project")));
    anvil(&["apply", moved, "--yes"]).assert_exit(0, "deleted");
    assert_eq!(Vec::from_iter(read_tree(&home.join("project")).into_values()), ["import new\n", "X = 1\n"]);
    assert!(home.join("project/new.py").exists());
    anvil(&["undo", "last"]).assert_exit(0, "restored");
    assert_eq!(read_tree(&home.join("project")), before);
}

#[test]
fn a_run_goes_on_without_a_store_unless_its_files_would_be_lost() {
    let daemon = Daemon::start();
    write(daemon.path("state"), "a file is in the way");
    let result = daemon.run_with("open('a.txt', 'w').write('a')", &["--out", "out"]);
    assert!(result.artifact("a.txt") == b"a" && result["notices"][0].as_str().unwrap().contains("was not kept"));
    assert!(daemon.run("open('a.txt', 'w').write('a')").text("error").contains("cannot write to"));
}
