//! What `anvil run` passes to a script besides files: standard input, variables, the time zone and a seed.

use std::process::Stdio;

use crate::support::*;

fn run_script(daemon: &Daemon, code: &str, args: &[&str]) -> std::process::Command {
    write(daemon.path("script.py"), code);
    daemon.anvil(&[&["run", "script.py"], args].concat())
}

#[test]
fn a_piped_stdin_reaches_the_script_however_it_reads() {
    let input = format!("é\r\n{}", "x".repeat(600_000));
    let readers = [
        "input() + '\\n' + sys.stdin.read()",
        "sys.stdin.buffer.read().decode()",
        "''.join(fileinput.input())",
        "open(0, newline='').read()",
        "open('/dev/stdin', newline='').read()",
        "os.read(0, 10**6).decode()",
    ];
    for (level, daemon) in Daemon::at_every_level(NO_PRELOAD).iter().step_by(2) {
        for reader in readers {
            let code = format!("import fileinput, os, sys; print({reader}, end='')");
            let output = run_with_input(&mut run_script(daemon, &code, &[]), &input);
            assert!(output.stdout == input && output.stderr.is_empty(), "{level}, {reader}: {}", output.stderr);
        }
    }
}

#[test]
fn a_script_that_does_not_read_leaves_stdin_alone() {
    let daemon = Daemon::start();
    let command = run_script(&daemon, "print('ran')", &[]);
    let output = run_with_input(&mut through_shell("while read line; do \"$@\"; done", &command), "1\n2\n");
    assert_eq!(output.stdout, "ran\nran\n");
}

#[test]
fn a_pipe_that_is_never_closed_holds_a_script_only_until_its_timeout() {
    let daemon = Daemon::start();
    for (code, args, exit_code) in [("pass", &[][..], 0), ("input()", &["--timeout", "0.5"], 4)] {
        let mut child = run_script(&daemon, code, args).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let _open = child.stdin.take();
        assert_eq!(child.wait().unwrap().code(), Some(exit_code));
    }
}

#[test]
fn endless_stdin_is_refused() {
    let daemon = Daemon::start();
    let mut command = through_shell("\"$@\" < /dev/zero", &run_script(&daemon, "input()", &[]));
    run_with_input(&mut command, "").assert_exit(2, "the standard input is larger than the limit of 128 MB");
}

#[test]
fn variables_and_the_time_zone_come_from_the_command_and_are_not_stored() {
    let daemon = Daemon::start();
    let code =
        "import os, time; print(os.environ['A'], len(os.environ['TOKEN']), os.getenv('OTHER'), time.strftime('%z'))";
    let mut command = run_script(&daemon, code, &["--env", "A=1=2", "--env", "TOKEN"]);
    command.envs([("TOKEN", "canary-token"), ("OTHER", "1"), ("TZ", "Asia/Tokyo")]);
    assert_eq!(run_ok(&mut command), "1=2 12 None +0900\n");
    let stored = walkdir::WalkDir::new(daemon.path("state")).into_iter().flatten();
    let contents = Vec::from_iter(stored.filter_map(|file| std::fs::read_to_string(file.path()).ok()));
    assert!(!contents.is_empty() && !(contents.concat() + &daemon.log()).contains("canary-token"));
    run_with_input(&mut run_script(&daemon, "pass", &["--env", "NOT_SET"]), "").assert_exit(2, "not found");
}

#[test]
fn a_seed_gives_the_numbers_that_python_gives_for_it() {
    let code = "import random; print(random.random())";
    let expected =
        run_ok(std::process::Command::new(tools::python()).args(["-c", &code.replace("; ", "; random.seed(5); ")]));
    assert_eq!(run_ok(&mut run_script(&Daemon::start(), code, &["--seed", "5"])), expected);
}
