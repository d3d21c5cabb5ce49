//! The store of runs loses nothing, and stays within its size.

use std::{collections::BTreeMap, fs, time::Duration};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};

use crate::support::{tables::*, *};

const BIG: &str = "open('big', 'wb').write(bytes(700_000))";

fn small_store() -> Setup<'static> {
    Setup { config: "store_mb = 2", ..Setup::default() }
}

fn kept(daemon: &Daemon) -> Vec<String> {
    let runs = daemon.call(&["runs", "--json", "--all"]).json();
    runs.as_array().unwrap().iter().map(|run| run.text("run_id").to_owned()).collect()
}

#[test]
fn a_full_store_refuses_new_runs_and_keeps_every_only_copy() {
    let (daemon, earlier) = daemon_with_edit(small_store());
    let jobs: String = (0..22).map(|id| format!("{}\n", json!({ "id": id, "code": BIG }))).collect();
    let ran = run_with_input(&mut daemon.anvil(&["batch", "-"]), &jobs);
    ran.assert_exit(5, "`anvil purge`");
    let results: Vec<Value> = ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!((3..22).contains(&results.len()) && results.iter().all(|result| result.artifact("big").len() == 700_000));
    assert_eq!(kept(&daemon).len(), results.len() + 1);
    run_with_input(&mut daemon.anvil(&["run", "-"]), "pass").assert_exit(5, "`anvil purge`");
    run_ok(&mut daemon.anvil(&["apply", &earlier, "--yes"]));
    assert_eq!(daemon.read("orders.csv"), EDITED);

    run_ok(&mut daemon.anvil(&["purge"]));
    assert_eq!(kept(&daemon), [earlier]);
    daemon.run("pass").printed();
    run_ok(&mut daemon.anvil(&["purge", "--all"]));
    assert_eq!(fs::read_dir(daemon.path("state/anvil/runs")).unwrap().count(), 0);
}

#[test]
fn applied_runs_push_out_neither_a_pending_run_nor_their_own_undo() {
    let (daemon, pending) = daemon_with_edit(small_store());
    write(daemon.path("notes.txt"), "0".repeat(300_000));
    let mut applied = Vec::new();
    for digit in 1..9 {
        let result = daemon.run_with(&format!("open('notes.txt', 'w').write('{digit}' * 300_000)"), &["notes.txt"]);
        let Some(id) = result["run_id"].as_str() else { break };
        run_ok(&mut daemon.anvil(&["apply", id, "--yes"]));
        applied.push(id.to_owned());
    }
    assert!(kept(&daemon).contains(&pending) && applied.len() < 8);
    applied.iter().rev().for_each(|id| drop(run_ok(&mut daemon.anvil(&["undo", id]))));
    assert_eq!(daemon.read("notes.txt"), "0".repeat(300_000));
}

#[test]
fn runs_with_nothing_to_keep_age_out() {
    let (daemon, pending) = daemon_with_edit(small_store());
    let moved = daemon.run_with(BIG, &["--out", "moved"]).text("run_id").to_owned();
    fs::remove_dir_all(daemon.path("moved")).unwrap();
    for round in 0..5 {
        daemon.run("print('x' * 500_000)").printed();
        daemon.run_with(BIG, &["--out", &format!("out{round}")]).printed();
    }
    let kept = kept(&daemon);
    assert!(kept.len() <= 4 && kept.ends_with(&[moved, pending]), "{kept:?}");
}

#[test]
fn with_the_stores_disk_full_an_output_still_reaches_out() {
    if !is_root_or_skip() {
        return;
    }
    let daemon = Daemon::start();
    fs::create_dir(daemon.path("state")).unwrap();
    let small_disk = r#"exec unshare -m sh -c 'mount -t tmpfs -o size=100k tmpfs state && exec "$@"' sh "$@""#;
    let run =
        |args: &[&str]| run_with_input(&mut through_shell(small_disk, daemon.anvil(&["run", "-"]).args(args)), BIG);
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
    processes::children(client.id()).into_iter().for_each(|inspector| signal(inspector, Signal::SIGSTOP));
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
    // It could not hold the output.
    let limited = run_with_input(&mut through_shell("ulimit -d 40000; exec \"$@\"", &daemon.anvil(&["runs"])), "");
    assert!(limited.code == Some(0) && limited.stdout.contains("script.py"), "{limited:#?}");
}

/// The fixture is a home directory as version 0.1.0 left it. Every later release must pass this as it stands.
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
