//! A run's diff, and the approval that replaces a file.

use std::{
    fs,
    os::unix::fs::{MetadataExt, symlink},
    process::Command,
};

use serde_json::Value;

use crate::support::{diffs::diff_summary, tables::*, *};

/// Each diff of a run as `INPUT OUTPUT PAIRED_BY`.
fn pairs(result: &Value) -> Vec<String> {
    let pair =
        |diff: &Value| format!("{} {} {}", diff["old"].text("name"), diff["new"].text("name"), diff.text("paired_by"));
    result["diffs"].as_array().unwrap().iter().map(pair).collect()
}

#[test]
fn outputs_are_paired_with_inputs_by_name_or_content() {
    let daemon = Daemon::start();
    write(daemon.path("orders.csv"), ORDERS);
    write(daemon.path("data/rates.csv"), "currency,rate\nSEK,11\nNOK,12\n");
    let run = |code: &str, flags: &[&str]| daemon.run_with(code, &[&["orders.csv", "data/rates.csv"], flags].concat());
    for (output, paired_by) in [
        ("orders.csv", "same_path"),
        ("artifacts/orders.csv", "same_name"),
        ("Cleaned orders.csv", "similar_name"),
        ("output.csv", "content"),
    ] {
        let result = run(&format!("import os; os.mkdir('artifacts')\n{}", edit_script("orders.csv", output)), &[]);
        assert_eq!(pairs(&result), [format!("orders.csv {output} {paired_by}")]);
        assert_eq!(diff_summary(&result["diffs"][0]), "cells_changed=1");
    }
    let summary = "open('orders_summary.csv', 'w').write('measure,total\\nall,21\\n')";
    assert!(pairs(&run(summary, &[])).is_empty());
    for against in ["data/rates.csv", "orders_summary.csv=rates.csv"] {
        assert_eq!(pairs(&run(summary, &["--against", against])), ["rates.csv orders_summary.csv named"]);
    }
    assert!(run(summary, &["--against", "nope.csv"]).text("error").contains("no input named 'nope.csv'"));
    assert!(pairs(&run(&edit_script("orders.csv", "orders.csv"), &["--no-diff"])).is_empty());
    assert_eq!(daemon.read("orders.csv"), ORDERS);
}

#[test]
fn a_split_table_takes_a_line_for_each_file_and_says_whether_every_row_went_somewhere() {
    let daemon = Daemon::start();
    let regions = ["north", "south", "east", "west"];
    let rows = (0..800).map(|row| format!("{row},{},{}.50\n", if row == 7 { "" } else { regions[row % 4] }, row % 90));
    write(daemon.path("sales.csv"), format!("id,region,amount\n{}", String::from_iter(rows)));
    let split = |options: &str| {
        let code = format!(
            "import pandas\nfor name, rows in pandas.read_csv('sales.csv').groupby('region'{options}): rows.to_csv(f'{{name}}.csv')"
        );
        let result = daemon.run_with(&code, &["sales.csv"]);
        assert!(pairs(&result).is_empty());
        (result["splits"][0].clone(), daemon.call(&["show", "last"]).stdout)
    };
    let (summary, shown) = split("");
    assert_eq!((&summary["rows"], &summary["missing"]), (&800.into(), &[9].into()));
    for line in ["sales.csv was split into 4 files", "1 row is missing from them: row 9", "west.csv: 199 rows"] {
        assert!(shown.contains(line) && shown.lines().count() < 25, "{line}\n{shown}");
    }
    assert!(split(", dropna=False").1.contains("split into 5 files\nEvery row is in exactly one of them"));
}

#[test]
fn a_workbook_that_excel_would_not_open_is_not_applied() {
    let daemon = Daemon::start();
    let original = fs::read(diffs::dir_with("furnished()").0.path().join("furnished.xlsm")).unwrap();
    write(daemon.path("book.xlsm"), &original);
    let resave = |keeps_macros| {
        format!("import openpyxl\nopenpyxl.load_workbook('book.xlsm', keep_vba={keeps_macros}).save('book.xlsm')")
    };
    daemon.run_with(&resave("False"), &["book.xlsm"]);
    daemon
        .call(&["apply", "last", "book.xlsm", "--yes", "--as-written"])
        .assert_exit(1, "not applied, because Excel would not open it");
    assert_eq!(fs::read(daemon.path("book.xlsm")).unwrap(), original);
    daemon.run_with(&resave("True"), &["book.xlsm"]);
    assert_eq!(daemon.call(&["apply", "last", "--yes", "--as-written"]).code, Some(0));
}

#[test]
fn a_workbook_saved_under_a_new_name_is_diffed_and_replaces_the_original_only_with_against() {
    let daemon = Daemon::start();
    let original = fs::read(in_checkout("examples/sales/targets.xlsx")).unwrap();
    write(daemon.path("orders.xlsx"), &original);
    let code = "import openpyxl\nbook = openpyxl.load_workbook('orders.xlsx')\nbook.active['B2'] = 1\nbook.save('orders_clean.xlsx')";
    let output = run_with_input(&mut daemon.anvil(&["run", "-", "orders.xlsx", "--out", "out"]), code);
    assert!(
        output.stderr.contains("orders.xlsx → orders_clean.xlsx") && output.stderr.contains(" → 1\n"),
        "{output:#?}"
    );
    assert_eq!(fs::read(daemon.path("orders.xlsx")).unwrap(), original);
    let shown = fs::read(daemon.path("out/orders_clean.xlsx")).unwrap();
    write(daemon.path("out/orders_clean.xlsx"), "changed after it was shown");
    daemon.call(&["apply", "last", "--yes"]).assert_exit(1, "only if --against names that");
    assert_eq!(fs::read(daemon.path("orders.xlsx")).unwrap(), original);
    run_ok(&mut daemon.anvil(&["apply", "last", "--yes", "--against", "orders.xlsx", "--as-written"]));
    assert_eq!(fs::read(daemon.path("orders.xlsx")).unwrap(), shown);
}

#[test]
fn only_an_approval_replaces_a_file_and_undo_restores_it() {
    let (daemon, id) = daemon_with_edit(Setup::default());
    set_mode(&daemon.path("orders.csv"), 0o640);
    let unapproved = run_with_input(&mut daemon.anvil(&["apply", &id]), "y\n");
    unapproved.assert_exit(2, "add --yes");
    assert!(unapproved.stdout.contains("C3: 7 → 8"));
    daemon.call(&["undo", &id]).assert_exit(1, "has not been applied");
    assert_eq!(daemon.read("orders.csv"), ORDERS);
    for (command, content) in [("apply", EDITED), ("apply", EDITED), ("undo", ORDERS), ("apply", EDITED)] {
        run_ok(daemon.anvil(&[command, &id[..8]]).args((command == "apply").then_some("--yes")).current_dir("/"));
        assert_eq!(daemon.read("orders.csv"), content);
        assert_eq!(daemon.path("orders.csv").metadata().unwrap().mode() & 0o7777, 0o640);
    }
    write(daemon.path("orders.csv"), "my later work");
    daemon.call(&["undo", "last"]).assert_exit(1, "has changed since it was replaced");
    assert_eq!(daemon.read("orders.csv"), "my later work");
    daemon.call(&["apply", "../..", "--yes"]).assert_exit(2, "no run with the id");
}

#[test]
fn a_terminal_is_prompted_and_input_typed_ahead_is_ignored() {
    let daemon = Daemon::start();
    write(daemon.path("job.py"), edit_script("orders.csv", "orders.csv"));
    let answer_prompt = "import os, pty, sys\npid, terminal = pty.fork()\nif not pid: os.execv(sys.argv[2], \
                        sys.argv[2:])\n\
                  os.write(terminal, b'y\\n'); seen = b''\nwhile b'Replace?' not in seen: seen += os.read(terminal, \
                        4096)\n\
                  os.write(terminal, sys.argv[1].encode()); os.waitpid(pid, 0); print(seen.decode())";
    for (answer, content) in [("\n", ORDERS), ("\x03", ORDERS), ("\x04", ORDERS), ("y\n", EDITED)] {
        write(daemon.path("orders.csv"), ORDERS);
        let mut python = anvil_at(&tools::python(), daemon.home.path());
        python
            .args(["-c", answer_prompt, answer, ANVIL, "run", "job.py", "orders.csv"])
            .env("ANVIL_SOCKET", &daemon.socket);
        assert!(run_ok(&mut python).contains("C3: 7 → 8"));
        assert_eq!(daemon.read("orders.csv"), content, "{answer:?}");
    }
}

#[test]
fn apply_refuses_a_file_that_changed_is_open_or_became_a_link() {
    let (daemon, id) = daemon_with_edit(Setup::default());
    let path = daemon.path("orders.csv");
    let assert_refuses = |cause| daemon.call(&["apply", &id, "--yes"]).assert_exit(1, cause);
    for (lock, cause) in [("~$orders.csv", "open in Excel"), (".~lock.orders.csv#", "open in LibreOffice")] {
        write(daemon.path(lock), "");
        assert_refuses(cause);
        fs::remove_file(daemon.path(lock)).unwrap();
    }
    let time = path.metadata().unwrap().modified().unwrap();
    fs::File::open(write(&path, ORDERS.replace('9', "0"))).unwrap().set_modified(time).unwrap();
    assert_refuses("has changed since the run read it");
    fs::remove_file(&path).unwrap();
    assert_refuses("No such file");
    symlink(write(daemon.path("other.csv"), ORDERS), &path).unwrap();
    assert_refuses("no longer the regular file");
    assert_eq!(daemon.read("other.csv"), ORDERS);

    // If the user gives a symlink as the input, apply replaces the link's target.
    daemon.run_with(&edit_script("orders.csv", "orders.csv"), &["orders.csv"]).printed();
    run_ok(&mut daemon.anvil(&["apply", "last", "--yes"]));
    assert!(path.is_symlink() && daemon.read("other.csv") == EDITED);
}

#[test]
fn apply_refuses_what_could_not_be_shown_and_replaces_all_files_or_none() {
    let (daemon, id) = daemon_with_edit(Setup::default());
    let assert_refuses = |cause| daemon.call(&["apply", "last", "--yes"]).assert_exit(1, cause);
    write(daemon.path(&format!("state/anvil/runs/{id}/outputs/orders.csv")), EDITED.replace('8', "6"));
    assert_refuses("could not be compared");
    fs::copy(in_checkout("examples/sales/targets.xlsx"), daemon.path("t.xlsx")).unwrap();
    let broken = daemon.run_with("open('t.xlsx', 'r+b').truncate(900)", &["t.xlsx"]);
    assert!(broken["diffs"][0].text("error").contains("t.xlsx is damaged"));
    assert_refuses("could not be compared");
    daemon
        .run_with(&edit_script("orders.csv", "orders.tsv"), &["orders.csv", "--against", "orders.tsv=orders.csv"])
        .printed();
    assert_refuses("another kind of file");
    let twice = edit_script("orders.csv", "orders_a.csv") + &edit_script("orders.csv", "orders_b.csv");
    let ambiguous = daemon.run_with(&twice, &["orders.csv", "--against", "orders.csv"]);
    assert_refuses("both orders_a.csv and orders_b.csv");

    write(daemon.path("z.csv"), ORDERS);
    daemon.run_with(
        &(edit_script("orders.csv", "orders.csv") + &edit_script("z.csv", "z.csv")),
        &["orders.csv", "z.csv"],
    );
    write(daemon.path("z.csv"), "mine");
    assert_refuses("z.csv was left as it is");
    assert_eq!(daemon.read("orders.csv"), ORDERS);
    run_ok(&mut daemon.anvil(&["apply", ambiguous.text("run_id"), "orders_b.csv", "--yes"]));
    assert_eq!(daemon.read("orders.csv"), EDITED);
}

#[test]
fn an_apply_that_dies_while_writing_leaves_the_file_whole() {
    let daemon = Daemon::start();
    let original = ORDERS.to_owned() + &"4,cap,1\n".repeat(20_000);
    write(daemon.path("mine/orders.csv"), &original);
    daemon.run_with(&edit_script("orders.csv", "orders.csv"), &["mine/orders.csv"]).printed();
    // The file size limit kills the command while it writes the new file.
    let mut limited = anvil_at("sh".as_ref(), daemon.home.path());
    let died =
        run_with_input(limited.args(["-c", "ulimit -c 0; ulimit -f 64; exec \"$0\" apply last --yes", ANVIL]), "");
    assert_eq!((died.code, daemon.read("mine/orders.csv")), (None, original.clone()));
    run_ok(&mut daemon.anvil(&["apply", "last", "--yes"]));
    assert_eq!(daemon.read("mine/orders.csv"), original.replace('7', "8"));
    assert_eq!(fs::read_dir(daemon.path("mine")).unwrap().count(), 1);
}

#[test]
fn runs_are_kept_privately_and_can_be_shown_again() {
    let (daemon, id) = daemon_with_edit(Setup::default());
    daemon.run("print('\\x1b[2Jhello'); 1 / 0");
    write(daemon.path("orders.csv"), "changed since");
    assert_eq!(daemon.call(&["runs", "--json"]).json()[1]["run_id"], id);
    let listed = run_ok(&mut daemon.anvil(&["runs"]));
    assert!(listed.lines().next().unwrap().contains("error") && listed.contains("script.py → orders.csv"), "{listed}");
    let shown = run_ok(&mut daemon.anvil(&["show", &id]));
    assert!(shown.contains("text.replace('7', '8')") && shown.contains("C3: 7 → 8"), "{shown}");
    assert!(run_ok(&mut daemon.anvil(&["show", "last"])).contains(r"\u{1b}[2Jhello"));
    let record = daemon.call(&["show", &id, "--json"]).json();
    assert_eq!((record.text("outcome"), pairs(&record)), ("ok", vec!["orders.csv orders.csv same_path".into()]));
    assert_eq!(
        run_ok(
            Command::new("find")
                .arg(daemon.path("state/anvil/runs"))
                .args(["-type", "f", "-name", "[!.]*", "-perm", "/077"])
        ),
        ""
    );
    assert_eq!(daemon.path("state/anvil").metadata().unwrap().mode() & 0o077, 0);
}

/// This test defines store format 1. Every later release must pass it unchanged.
#[test]
fn a_run_stored_in_format_1_can_be_shown_undone_and_applied() {
    let home = tempfile::tempdir().unwrap();
    let (target, run) = (home.path().canonicalize().unwrap().join("t.csv"), home.path().join("state/anvil/runs/abc"));
    let input = format!(
        r#"{{"name": "t.csv", "size": 2, "sha256": "4355a46b19d348dc2f57c046f8ef63d4538ebb936000f3c9ee954a27460dd865", "origin": {target:?}}}"#
    );
    let output =
        r#"{"name": "t.csv", "size": 2, "sha256": "53c234e5e8472b6ac51c1ae1cab3fe06fad053beb8ebfd8977b010655bfdd3c3"}"#;
    let dialect = r#"{"delimiter": "", "encoding": "", "decimal": ""}"#;
    let record = format!(
        r#"{{"format": 1, "run_id": "abc", "created": "2026-01-02T03:04:05Z", "script_name": "s.py", "args": [], "profile": "default",
            "inputs": [{input}], "outputs": [{output}], "diff_options": {{"against": {{}}, "old": {dialect}, "new": {dialect}}},
            "pairs": [{{"input": "t.csv", "output": "t.csv", "paired_by": "same_path"}}], "result": {{"outcome": "ok"}}}}"#
    );
    let applied =
        format!(r#"{{"format": 1, "files": [{{"target": {target:?}, "input": {input}, "output": {output}}}]}}"#);
    for (name, content) in [
        ("record.json", record.as_str()),
        ("applied.json", &applied),
        ("code.py", "pass"),
        ("originals/t.csv", "1\n"),
        ("outputs/t.csv", "2\n"),
    ] {
        write(run.join(name), content);
    }
    write(&target, "2\n");
    let anvil = |args: &[&str]| run_with_input(anvil_at(ANVIL.as_ref(), home.path()).args(args), "");
    assert!(anvil(&["show", "abc"]).stdout.contains("A1: 1 → 2"));
    for (args, content) in [(&["undo", "abc"][..], "1\n"), (&["apply", "abc", "--yes"], "2\n")] {
        assert_eq!((anvil(args).code, fs::read_to_string(&target).unwrap().as_str()), (Some(0), content));
    }
    write(run.join("record.json"), r#"{"format": 2}"#);
    anvil(&["show", "abc"]).assert_exit(5, "a newer Anvil wrote it");
}
