//! `anvil apply` does to the user's files what the script did to its copies, and `anvil undo` reverses that.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{MetadataExt, chown, symlink},
};

use proptest::{collection::btree_map, prelude::*, sample::select, test_runner::RngSeed};

use crate::support::{tables::*, *};

/// Writes `files` into the directory `project`, and returns all that the directory then holds.
fn create_project(daemon: &Daemon, files: &[(&str, &str)]) -> BTreeMap<String, String> {
    for (name, text) in files {
        write(daemon.path("project").join(name), text);
    }
    read_tree(&daemon.path("project"))
}

fn in_project(daemon: &Daemon, args: &[&str], input: &str) -> CommandOutput {
    run_with_input(daemon.anvil(args).current_dir(daemon.path("project")), input)
}

/// Runs `code` on the project directory and applies the run. Returns what `apply` printed, with relative paths.
#[track_caller]
fn run_and_apply(daemon: &Daemon, code: &str, args: &[&str]) -> String {
    in_project(daemon, &[&["run", "-", "."], args].concat(), code).assert_exit(0, "");
    let applied = in_project(daemon, &["apply", "last", "--yes"], "");
    applied.assert_exit(0, "anvil undo");
    applied.stdout.replace(&format!("{}/", daemon.path("project").canonicalize().unwrap().display()), "")
}

fn with_files(mut files: BTreeMap<String, String>, more: &[(&str, &str)]) -> BTreeMap<String, String> {
    files.extend(more.iter().map(|&(name, text)| (name.to_owned(), text.to_owned())));
    files
}

#[test]
fn a_new_file_with_a_similar_name_replaces_nothing() {
    let daemon = Daemon::start();
    let before = create_project(&daemon, &[("pkg/__init__.py", "A = 1\n"), ("core.py", "B = 2\n")]);
    let code = "import os; os.mkdir('pkg/plugins')
open('pkg/plugins/__init__.py', 'w').write('A = 3\\n'); open('core_v2.py', 'w').write('B = 4\\n')";
    run_and_apply(&daemon, code, &[]);
    let new = [("pkg/plugins/__init__.py", "A = 3\n"), ("core_v2.py", "B = 4\n")];
    assert_eq!(read_tree(&daemon.path("project")), with_files(before.clone(), &new));
    run_ok(&mut daemon.anvil(&["undo", "last"]));
    assert!(read_tree(&daemon.path("project")) == before && !daemon.path("project/pkg/plugins").exists());
}

#[test]
fn cache_files_are_not_applied() {
    let daemon = Daemon::start();
    let before = create_project(&daemon, &[("README.md", "mine\n"), (".gitignore", "mine\n"), ("a.txt", "1")]);
    let code = "import os
for name in '.pytest_cache/README.md', '.pytest_cache/.gitignore', '__pycache__/a.pyc', 'a.txt':
    os.makedirs(os.path.dirname(name) or '.', exist_ok=True); open(name, 'w').write('2')";
    assert!(!run_and_apply(&daemon, code, &[]).contains("cache"));
    assert_eq!(read_tree(&daemon.path("project")), with_files(before, &[("a.txt", "2")]));
}

#[test]
fn a_moved_function_is_an_edit_a_new_module_and_a_deletion() {
    let daemon = Daemon::start();
    let before = create_project(&daemon, &[("main.py", "from old import f\n"), ("old.py", "def f(): pass\n")]);
    set_mode(&daemon.path("project/old.py"), 0o750);
    let code = "import os; os.rename('old.py', 'new.py'); open('main.py', 'w').write('from new import f\\n')";
    let shown = run_and_apply(&daemon, code, &[]);
    let first = Vec::from_iter(shown.lines().take(3).map(|line| line.split("  !").next().unwrap()));
    assert_eq!(first, ["would replace main.py", "would create new.py", "would delete old.py"]);
    let after = [("main.py", "from new import f\n"), ("new.py", "def f(): pass\n")];
    assert_eq!(read_tree(&daemon.path("project")), with_files(BTreeMap::new(), &after));
    let page = run_ok(&mut daemon.anvil(&["show", "last", "--html"]));
    assert!(page.contains("has deleted") && page.contains("def f(): pass"), "{page}");
    run_ok(&mut daemon.anvil(&["undo", "last"]));
    assert_eq!(read_tree(&daemon.path("project")), before);
    assert_eq!(daemon.path("project/old.py").metadata().unwrap().mode() & 0o777, 0o750);
}

#[test]
fn any_edit_of_a_directory_is_applied_and_undone_exactly() {
    let daemon = Daemon::start();
    let names = select(&["a.txt", "b.csv", "d/a.txt", "d/e/b.csv", "f/a copy.txt", "f/__init__.py"]);
    let files = || btree_map(names.clone(), select(&["", "x,y\n1,2\n", "x,y\n1,3\n"]), 0..6);
    let config =
        ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    proptest!(config, |(old in files(), new in files())| {
        prop_assume!(old != new);
        let _ = fs::remove_dir_all(daemon.path("project"));
        fs::create_dir(daemon.path("project")).unwrap();
        let before = create_project(&daemon, &Vec::from_iter(old.clone()));
        let code = format!(
            "from pathlib import Path\nfor name in {old:?}: Path(name).unlink()\nfor name, text in {new:?}.items():
    Path(name).parent.mkdir(parents=True, exist_ok=True); Path(name).write_text(text)"
        );
        run_and_apply(&daemon, &code, &[]);
        prop_assert_eq!(read_tree(&daemon.path("project")), with_files(BTreeMap::new(), &Vec::from_iter(new)));
        run_ok(&mut daemon.anvil(&["undo", "last"]));
        prop_assert_eq!(read_tree(&daemon.path("project")), before);
    });
}

#[test]
fn the_readmes_first_command_offers_to_replace_nothing() {
    let daemon = Daemon::start();
    let files = ["report.py", "orders.csv", "targets.xlsx"];
    for name in files {
        write(daemon.path(name), fs::read(in_checkout("examples/sales").join(name)).unwrap());
    }
    let output = daemon.call(&[&["run"], &files[..], &["--out", "report"]].concat());
    assert!(
        output.code == Some(0) && !["anvil apply", "→", "would"].iter().any(|text| output.stderr.contains(text)),
        "{output:#?}"
    );
    assert_eq!(fs::read_dir(daemon.path("report")).unwrap().count(), 2);
    daemon.call(&["apply", "last", "--yes"]).assert_exit(1, "since --out has them");
}

#[test]
fn a_summary_or_a_copy_of_a_table_is_a_new_file() {
    let daemon = Daemon::start();
    let rows: String = (0..500).map(|row| format!("{},{row}\n", ["north", "south"][row % 2])).collect();
    let before = create_project(&daemon, &[("sales.csv", &format!("region,units\n{rows}")), ("orders.csv", ORDERS)]);
    let total = "region,units\nnorth,62250\nsouth,62500\n";
    let code =
        format!("open('sales_total.csv', 'w').write({total:?})\n{}", edit_script("orders.csv", "orders_clean.csv"));
    let shown = run_and_apply(&daemon, &code, &[]);
    assert!(shown.contains("C3: 7 → 8") && !shown.contains("sales.csv"), "{shown}");
    assert_eq!(
        read_tree(&daemon.path("project")),
        with_files(before, &[("sales_total.csv", total), ("orders_clean.csv", EDITED)])
    );
}

#[test]
fn under_strict_an_artifact_replaces_the_input_with_the_same_path() {
    let daemon = Daemon::start();
    let before = create_project(&daemon, &[("orders.csv", ORDERS)]);
    let code = edit_script("orders.csv", "artifacts/orders.csv") + "open('artifacts/n.txt', 'w').write('1')";
    run_and_apply(&daemon, &code, &["--profile", "strict"]);
    assert_eq!(read_tree(&daemon.path("project")), with_files(before, &[("orders.csv", EDITED), ("n.txt", "1")]));
}

#[test]
fn overwriting_a_file_that_was_not_an_input_shows_a_diff_and_can_be_undone() {
    let daemon = Daemon::start();
    write(daemon.path("orders.csv"), ORDERS);
    daemon.run(&format!("open('orders.csv', 'w').write({EDITED:?})")).printed();
    let shown = run_ok(&mut daemon.anvil(&["apply", "last", "--yes"]));
    assert!(shown.contains("the run was not given this file") && shown.contains("C3: 7 → 8"), "{shown}");
    assert_eq!(daemon.read("orders.csv"), EDITED);
    run_ok(&mut daemon.anvil(&["undo", "last"]));
    assert_eq!(daemon.read("orders.csv"), ORDERS);
}

#[test]
fn files_that_tools_run_automatically_are_shown_in_full_and_not_made_executable() {
    let daemon = Daemon::start();
    create_project(&daemon, &[(".git/HEAD", "main")]);
    let code = "import os; os.makedirs('.git/hooks')
for name in '.git/hooks/pre-commit', 'conftest.py':
    open(name, 'w').write('pass\\n' * 900 + '\\x1b[2Kthe end'); os.chmod(name, 0o755)";
    in_project(&daemon, &["run", "-", ".", "--out", "."], code).assert_exit(0, "tools may run such a file unasked");
    assert!(!daemon.path("project/conftest.py").exists());
    let shown = run_and_apply(&daemon, code, &[]);
    assert_eq!(shown.matches("! tools may run this file unasked").count(), 2);
    assert_eq!(shown.matches(r"901 \u{1b}[2Kthe end").count(), 2);
    assert_eq!(daemon.path("project/.git/hooks/pre-commit").metadata().unwrap().mode() & 0o111, 0);
}

#[test]
fn nothing_is_written_through_a_link_in_a_directory_input() {
    let daemon = Daemon::start();
    create_project(&daemon, &[("a.txt", "1")]);
    let outside = write(daemon.path("outside/kept.txt"), "mine");
    symlink(daemon.path("outside"), daemon.path("project/folder")).unwrap();
    symlink(&outside, daemon.path("project/file.txt")).unwrap();
    for name in ["folder/new.txt", "folder/kept.txt", "file.txt"] {
        let code = format!("import os; os.mkdir('folder'); open({name:?}, 'w').write('x')");
        in_project(&daemon, &["run", "-", "."], &code).assert_exit(0, "");
        in_project(&daemon, &["apply", "last", "--yes"], "").assert_exit(1, "is a symbolic link");
    }
    assert_eq!(read_tree(&daemon.path("outside")), with_files(BTreeMap::new(), &[("kept.txt", "mine")]));
}

#[test]
fn an_unfinished_file_is_marked_and_applied_only_when_named() {
    let daemon = Daemon::start();
    write(daemon.path("orders.csv"), ORDERS);
    let result = daemon.run_with("open('orders.csv', 'w').write('id,item,qty\\n'); 1 / 0", &["orders.csv"]);
    daemon.call(&["apply", "last", "--yes"]).assert_exit(1, "unfinished, since the code did not end well: orders.csv");
    assert_eq!((daemon.read("orders.csv").as_str(), &result["artifacts"][0]["unfinished"]), (ORDERS, &true.into()));
    assert!(run_ok(&mut daemon.anvil(&["apply", "last", "orders.csv", "--yes"])).contains("! unfinished"));
    assert_eq!(daemon.read("orders.csv"), "id,item,qty\n");
}

#[test]
fn concurrent_applies_write_once_and_can_be_undone() {
    let (daemon, id) = daemon_with_edit(Setup::default());
    for _ in 0..20 {
        let applies = Vec::from_iter((0..4).map(|_| spawn_with_input(&mut daemon.anvil(&["apply", &id, "-y"]), "")));
        let applies =
            Vec::from_iter(applies.into_iter().map(|apply| CommandOutput::from(apply.wait_with_output().unwrap())));
        assert!(applies.iter().all(|output| output.code == Some(0)), "{applies:#?}");
        assert_eq!(applies.iter().filter(|output| output.stderr.contains("anvil: replaced")).count(), 1);
        assert_eq!(daemon.read("orders.csv"), EDITED);
        run_ok(&mut daemon.anvil(&["undo", &id]));
        assert_eq!(daemon.read("orders.csv"), ORDERS);
    }
}

#[test]
fn an_interrupted_apply_is_listed_as_partial_and_leaves_no_temporary_files() {
    let daemon = Daemon::start();
    let before =
        create_project(&daemon, &[("a.csv", ORDERS), ("b.csv", &(ORDERS.to_owned() + &"4,cap,1\n".repeat(20_000)))]);
    in_project(&daemon, &["run", "-", "."], &(edit_script("a.csv", "a.csv") + &edit_script("b.csv", "b.csv")));
    let id = daemon.call(&["runs", "--json"]).json()[0].text("run_id").to_owned();
    // Writing the second file exceeds the file size limit. That is an error if SIGXFSZ is ignored, and otherwise kills
    // the command.
    for (handling, code) in [("trap '' XFSZ", Some(1)), ("ulimit -c 0", None)] {
        let script = format!("{handling}; ulimit -f 64; exec \"$@\"");
        assert_eq!(run_with_input(&mut through_shell(&script, &daemon.anvil(&["apply", &id, "--yes"])), "").code, code);
        assert!(run_ok(&mut daemon.anvil(&["runs"])).contains("(partly applied)"));
        if cfg!(target_os = "linux") {
            assert_eq!(read_tree(&daemon.path("project")), with_files(before.clone(), &[("a.csv", EDITED)]));
        }
        run_ok(&mut daemon.anvil(&["undo", &id]));
        assert_eq!(read_tree(&daemon.path("project")), before);
        assert!(!run_ok(&mut daemon.anvil(&["runs"])).contains("applied)"));
    }
}

#[test]
fn a_read_only_file_is_not_replaced() {
    let (daemon, id) = daemon_with_edit(Setup::default());
    set_mode(&daemon.path("orders.csv"), 0o444);
    daemon.call(&["apply", &id, "--yes"]).assert_exit(1, "it is read-only (mode 0444)");
    assert_eq!(daemon.read("orders.csv"), ORDERS);
}

#[test]
fn another_users_file_is_not_replaced() {
    if !is_root_or_skip() {
        return;
    }
    let daemon = Daemon::with(Setup { uid: Some(NOBODY), host_restriction: Some("none"), ..Setup::default() });
    create_project(&daemon, &[("orders.csv", ORDERS)]);
    set_mode(&daemon.path("project"), 0o777);
    daemon.run_with(&edit_script("orders.csv", "orders.csv"), &["project/orders.csv"]).printed();
    daemon.call(&["apply", "last", "--yes"]).assert_exit(1, "it belongs to another user (uid 0)");
    chown(daemon.path("project/orders.csv"), Some(NOBODY), None).unwrap();
    run_ok(&mut daemon.anvil(&["apply", "last", "--yes"]));
}

#[test]
fn undo_last_picks_the_last_applied_run() {
    let (daemon, id) = daemon_with_edit(Setup::default());
    run_ok(&mut daemon.anvil(&["apply", &id, "--yes"]));
    daemon.run("pass").printed();
    run_ok(&mut daemon.anvil(&["undo", "last"]));
    assert_eq!(daemon.read("orders.csv"), ORDERS);
}

#[test]
fn apply_last_refuses_a_run_from_another_directory() {
    let (daemon, id) = daemon_with_edit(Setup::default());
    create_project(&daemon, &[("orders.csv", ORDERS)]);
    in_project(&daemon, &["apply", "last", "--yes"], "").assert_exit(2, &format!("its id is {id}"));
    in_project(&daemon, &["run", "-", "orders.csv"], &edit_script("orders.csv", "orders.csv"));
    run_ok(&mut daemon.anvil(&["apply", "last", "--yes"]));
    assert_eq!([daemon.read("orders.csv"), daemon.read("project/orders.csv")], [EDITED, ORDERS]);
}
