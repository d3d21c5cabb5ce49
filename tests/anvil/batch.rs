//! `anvil batch` runs each line of a JSON Lines file as a job.

use serde_json::{Value, json};

use crate::support::*;

fn json_lines(output: &CommandOutput) -> Vec<Value> {
    output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_line_gets_its_own_result_in_order_though_the_queue_is_short() {
    let daemon = Daemon::with(Setup { config: "max_running = 2\nmax_queued = 1", ..Setup::default() });
    let jobs: String = (0..30).map(|n| format!("{}\n", json!({"id": n, "code": format!("print({n} ** 2)")}))).collect();
    let output = run_with_input(&mut daemon.anvil(&["batch", "-", "--parallel", "8"]), &jobs);
    output.assert_exit(0, "30 of 30 ok");
    let answers: Vec<_> =
        json_lines(&output).iter().map(|line| (line["id"].clone(), line.printed().to_owned())).collect();
    assert_eq!(answers, (0..30).map(|n| (json!(n), (n * n).to_string())).collect::<Vec<_>>());
}

#[test]
fn a_bad_line_is_reported_and_the_rest_still_run() {
    let daemon = Daemon::start();
    write(daemon.path("in.txt"), "from a path");
    let jobs = [
        "\u{feff}{\"id\": \"a\", \"code\": \"print(open('in.txt').read())\", \"files\": [\"in.txt\"], \"extra\": 1}",
        "{broken",
        "",
        r#"{"id": "c"}"#,
        r#"{"id": "d", "code": "pass", "files": {"../x": ""}}"#,
        r#"{"id": "e", "code": "print(open('in.txt').read())", "files": {"in.txt": "inline"}}"#,
    ];
    let output = run_with_input(&mut daemon.anvil(&["batch", "-"]), &jobs.join("\r\n"));
    output.assert_exit(1, "2 of 5 ok");
    let lines = json_lines(&output);
    assert_eq!((lines[0].printed(), lines[4].printed()), ("from a path", "inline"));
    lines[1].assert_ended("error", "line 2: this is not JSON");
    lines[2].assert_ended("error", "line 4: missing field `code`");
    lines[3].assert_ended("error", "line 5: the file name '../x' contains '..'");
    assert_eq!(lines[3]["id"], "d");
}
