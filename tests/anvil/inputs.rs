//! What goes into a jail, and what stays out.

use std::fs::File;

use crate::support::*;

#[test]
fn a_directory_goes_in_without_hidden_entries_and_virtual_environments() {
    let daemon = Daemon::start();
    for name in ["a.py", ".env", ".git/config", "src/.netrc", "src/b.py", "venv/pyvenv.cfg", "venv/lib/c.py"] {
        write(daemon.path("checkout").join(name), "");
    }
    let code = "import pathlib; print(*sorted(path for path in pathlib.Path().rglob('*') if path.is_file()))";
    let run = |args: &[&str]| {
        run_with_input(daemon.anvil(&["run", "-", "."]).args(args).current_dir(daemon.path("checkout")), code)
    };
    let plain = run(&[]);
    assert_eq!(plain.stdout, "a.py src/b.py\n");
    assert!(plain.stderr.lines().count() == 1 && plain.stderr.contains("left out: .env, .git, src/.netrc, venv"));
    assert_eq!(run(&[".env", "src/.netrc"]).stdout, ".env a.py src/.netrc src/b.py\n");
    assert_eq!(run(&["venv"]).stdout, "a.py src/b.py venv/lib/c.py venv/pyvenv.cfg\n");
    let all = run(&["--hidden"]);
    assert_eq!((all.stdout.split_whitespace().count(), all.stderr.as_str()), (7, ""));
}

#[test]
fn an_input_that_cannot_fit_is_refused_unread() {
    let daemon = Daemon::start();
    File::create(daemon.path("huge.bin")).unwrap().set_len(50 << 30).unwrap();
    // The shell's `rchar` includes the bytes that its finished children read.
    let script = "\"$@\"; code=$?; grep rchar /proc/$$/io; exit $code";
    let output = run_with_input(&mut through_shell(script, &daemon.anvil(&["run", "-", "huge.bin"])), "pass");
    output.assert_exit(2, "1024 MB");
    let read_bytes: u64 = output.stdout.trim().strip_prefix("rchar: ").unwrap().parse().unwrap();
    assert!(read_bytes < 4 << 20, "{read_bytes}");
}
