//! The command's output: a script's stdout arrives in full, failed writes are errors, and file names are escaped.

use std::{fs::File, io::Read};

use crate::support::{tables::*, *};

#[test]
fn a_pipe_gets_all_of_stdout_even_if_it_is_read_late() {
    let daemon = Daemon::start();
    let code = "for row in range(200_000): print(f'{row},item {row},{row * 3}')";
    let mut client = spawn_with_input(&mut daemon.anvil(&["run", "-"]), code);
    eventually("the run has ended", || daemon.log().contains("outcome=ok"));
    let mut printed = String::new();
    client.stdout.take().unwrap().read_to_string(&mut printed).unwrap();
    let expected: String = (0..200_000).map(|row| format!("{row},item {row},{}\n", row * 3)).collect();
    assert!(printed == expected && client.wait().unwrap().success(), "{} bytes", printed.len());
}

#[test]
fn endless_output_ends_at_the_disk_limit_or_when_the_pipe_is_closed() {
    let (daemon, endless) = (Daemon::start(), "while True: print('x' * 9999)");
    run_with_input(&mut daemon.anvil(&["run", "-", "--disk", "20"]), endless)
        .assert_exit(4, "stdout grew past the 20 MB disk cap");
    let mut client = daemon.start_run(endless);
    drop(client.stdout.take());
    assert_eq!(client.wait().unwrap().code(), Some(130));
}

#[test]
fn a_failed_write_is_an_error() {
    let (daemon, id) = daemon_with_edit(Setup::default());
    write(daemon.path("print.py"), "print(1)");
    write(daemon.path("edited.csv"), EDITED);
    for (args, code) in [
        (&["run", "print.py"][..], 5),
        (&["run", "print.py", "--json"], 5),
        (&["diff", "orders.csv", "edited.csv"], 2),
        (&["show", &id], 5),
        (&["apply", &id, "--yes"], 5),
    ] {
        let output = daemon.anvil(args).stdout(File::create("/dev/full").unwrap()).output().unwrap();
        CommandOutput::from(output).assert_exit(code, "No space left");
    }
    assert_eq!(daemon.read("orders.csv"), ORDERS);
}

#[test]
fn a_reader_that_has_left_causes_no_message() {
    let (daemon, id) = daemon_with_edit(Setup::default());
    write(daemon.path("edited.csv"), EDITED);
    for args in [&["runs"][..], &["status"], &["show", &id, "--json"], &["diff", "orders.csv", "edited.csv", "--json"]]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = daemon.anvil(args).stdout(writer).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{args:?}");
    }
}

#[test]
fn control_characters_in_a_file_name_are_escaped() {
    let (daemon, name) = (Daemon::start(), "a\u{1b}[2J\rb\nforged\u{202e}");
    let (table, workbook) = (format!("{name}.csv"), format!("{name}.xlsx"));
    write(daemon.path(&table), ORDERS);
    write(daemon.path(&workbook), "no workbook");
    let code = format!("import glob; name, = glob.glob('*.csv')\n{}", "open(name, 'a').write('4,cap,1'); exit(name)");
    daemon.run_with(&code, &[&table]).assert_ended("error", "");
    for args in [
        &["diff", &table, &workbook][..],
        &["diff", &table, &format!("{name}.missing")],
        &["runs"],
        &["apply", "last", &table, "--yes"],
        &["show", "last"],
        &["undo", "last"],
    ] {
        let output = daemon.call(args);
        let printed = output.stdout + &output.stderr;
        let is_raw = printed.contains(['\u{1b}', '\r', '\u{202e}']) || printed.contains("\nforged");
        assert!(printed.contains("forged") && !is_raw, "{args:?}: {printed:?}");
    }
}
