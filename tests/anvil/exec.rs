//! `anvil exec`: any command on copies, and then the review.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::support::*;

const BROKEN: &str = "def add(a, b):\n    return a - b\n";
const TESTS: &str =
    "import pytest, calc\n@pytest.mark.parametrize('b', [1, 2])\ndef test_add(b): assert calc.add(1, b) == 1 + b";

fn in_project(daemon: &Daemon, args: &[&str], input: &str) -> CommandOutput {
    run_with_input(daemon.anvil(args).current_dir(daemon.path("project")), input)
}

fn git(daemon: &Daemon, args: &str) -> String {
    let mut git = Command::new("git");
    run_ok(
        git.args("-c user.name=a -c user.email=a@b.invalid".split(' ').chain(args.split(' ')))
            .current_dir(daemon.path("project")),
    )
}

#[test]
fn a_projects_tests_run_and_its_fix_is_reviewed_applied_and_undone() {
    let daemon = Daemon::start();
    write(daemon.path("project/calc.py"), BROKEN);
    write(daemon.path("project/test_calc.py"), TESTS);
    let failed = in_project(&daemon, &["exec", ".", "--", "pytest", "-q", "-n", "2"], "");
    assert!(
        failed.code == Some(1) && failed.stdout.contains("2 failed") && failed.stderr == "anvil: exit code 1\n",
        "{failed:#?}"
    );

    let fix = "sed -i 's/ - / + /' calc.py && python -m pytest -q";
    let fixed = in_project(&daemon, &["exec", ".", "--", "sh", "-c", fix], "");
    fixed.assert_exit(0, "return a + b");
    assert!(fixed.stdout.contains("2 passed") && daemon.read("project/calc.py") == BROKEN, "{fixed:#?}");
    assert!(in_project(&daemon, &["show", "last"], "").stdout.contains("sh -c \"sed -i"));
    in_project(&daemon, &["apply", "last", "--yes"], "").assert_exit(0, "");
    assert_eq!(daemon.read("project/calc.py"), BROKEN.replace('-', "+"));
    assert_eq!(fs::read_dir(daemon.path("project")).unwrap().count(), 2);
    in_project(&daemon, &["undo", "last"], "").assert_exit(0, "");
    assert_eq!(daemon.read("project/calc.py"), BROKEN);
}

#[test]
fn git_sees_the_repository_as_it_is_and_its_records_are_not_applied() {
    let daemon = Daemon::start();
    for name in ["calc.py", ".github/ci.yml", ".editorconfig", "run.sh"] {
        write(daemon.path("project").join(name), "echo ran\n");
    }
    set_mode(&daemon.path("project/run.sh"), 0o755);
    // `gc` leaves `.git/refs` without a file.
    ["init", "add .", "commit -m first", "gc"].into_iter().for_each(|args| drop(git(&daemon, args)));
    write(daemon.path("project/calc.py"), BROKEN);
    [".env", ".github/private"].into_iter().for_each(|name| drop(write(daemon.path("project").join(name), "key")));
    let exec = |line| in_project(&daemon, &["exec", ".", "--", "sh", "-c", line], "");
    assert_eq!(exec("git diff; git status --short").stdout, format!("{} M calc.py\n", git(&daemon, "diff")));
    assert_eq!(exec("./run.sh; ls -A").stdout, "ran\n.editorconfig\ncalc.py\nrun.sh\n");

    exec("echo new > new.txt; git add .; git commit -qm second").assert_exit(0, "records in .git are not applied");
    in_project(&daemon, &["apply", "last", "--yes"], "").assert_exit(0, "");
    assert_eq!((daemon.read("project/new.txt"), git(&daemon, "log --format=%s")), ("new\n".into(), "first\n".into()));
    git(&daemon, "fsck");
}

#[test]
fn the_exit_code_is_the_commands_own() {
    let daemon = Daemon::start();
    write(daemon.path("data"), "");
    for (command, code, message) in [
        (&["--", "sh", "-c", "exit 42"][..], 42, "exit code 42"),
        (&["--", "sh", "-c", "kill 0"], 143, "the command was ended by SIGTERM"),
        (&["--", "no-such-program"], 127, "'no-such-program' was not found"),
        (&["data", "--", "./data"], 126, "cannot run './data': Permission denied"),
        (&["--timeout", "0.1", "--", "sleep", "600"], 4, "timeout after 0.1 s"),
        (&["--", ""], 2, "a command needs the name of a program"),
        (&["data"], 2, "<COMMAND>"),
    ] {
        daemon.call(&[&["exec"], command].concat()).assert_exit(code, message);
    }
    let layers = daemon.shell("true", &[])["blast_radius"]["layers"].to_string();
    assert!(layers.contains("seccomp") && !layers.contains("precheck") && !layers.contains("hook"), "{layers}");
    let printed =
        daemon.call(&["exec", "--env", "A=b c", "--", "sh", "-c", "printf '%s|' \"$A\" \"$@\"", "sh", "$A", "*", "é"]);
    assert_eq!(printed.stdout, "b c|$A|*|é|");
}

#[test]
fn input_reaches_a_command_and_an_open_pipe_holds_none_up() {
    let (daemon, input) = (Daemon::start(), "line\n".repeat(500_000));
    assert_eq!(run_with_input(&mut daemon.anvil(&["exec", "--", "wc", "-l"]), &input).stdout, "500000\n");
    assert_eq!(run_with_input(&mut daemon.anvil(&["exec", "--", "head", "-1"]), &input).stdout, "line\n");
    let mut client = daemon.anvil(&["exec", "--", "true"]).stdin(Stdio::piped()).spawn().unwrap();
    let _open = client.stdin.take();
    assert!(client.wait().unwrap().success());
}

#[test]
fn output_is_live_and_ctrl_c_ends_the_command() {
    let daemon = Daemon::start();
    let mut client = spawn_with_input(&mut daemon.anvil(&["exec", "--", "sh", "-c", "echo begun; sleep 600"]), "");
    let mut line = String::new();
    BufReader::new(client.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    kill(Pid::from_raw(client.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!((line.as_str(), client.wait().unwrap().code()), ("begun\n", Some(130)));
}
