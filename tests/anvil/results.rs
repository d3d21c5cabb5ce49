//! The files that a run returns, and how they are saved.

use std::{
    fs,
    os::unix::fs::{MetadataExt, symlink},
    process::Command,
};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::*;

#[test]
fn created_changed_and_deleted_files_are_reported_even_after_a_failure() {
    let daemon = Daemon::start();
    let inputs = ["same", "edited", "mapped", "gone", "data/deep/one"].map(|name| write(daemon.path(name), "before"));
    let code = "import mmap, os\nopen('same', 'w').write('before')\nopen('edited', 'w').write('BEFORE')\nos.remove('gone')\n\
                f = open('mapped', 'r+b'); mmap.mmap(f.fileno(), 0)[:1] = b'X'\nopen('empty', 'w')\n\
                open('data/new é', 'w').write(open('data/deep/one').read())\n1 / 0";
    let result = daemon.run_with(code, &["same", "edited", "mapped", "gone", "data"]);
    result.assert_ended("error", "ZeroDivisionError: division by zero");
    assert_eq!(result.field_of_each("artifacts", "path"), ["data/new é", "edited", "empty", "mapped"]);
    assert_eq!(result.field_of_each("artifacts", "change"), ["created", "modified", "created", "modified"]);
    assert_eq!((result.artifact("mapped"), &result["deleted"]), (b"Xefore".to_vec(), &json!(["gone"])));
    assert_eq!(result["artifacts"][1]["sha256"], hex::encode(Sha256::digest("BEFORE")));
    assert!(inputs.iter().all(|input| fs::read(input).unwrap() == b"before"));
}

#[test]
fn links_fifos_and_unreadable_files_are_left_out_by_name() {
    let daemon = Daemon::start();
    let canary = write(daemon.path("canary"), "secret");
    let result = daemon.run(&format!(
        "import os\nos.symlink({canary:?}, 'link'); os.symlink('..', 'up'); os.mkfifo('fifo')\n\
         open('locked', 'w'); os.chmod('locked', 0); os.mkdir('shut', 0); open(b'\\xff', 'w'); open('fine', 'w')\n\
         os.makedirs('d/' * 40)"
    ));
    assert_eq!(result.field_of_each("artifacts", "path"), ["fine"]);
    let left_out: Vec<_> =
        result.field_of_each("left_out", "path").into_iter().zip(result.field_of_each("left_out", "reason")).collect();
    let (link, unreadable) = ("it is a symbolic link", "it is unreadable: permission denied");
    assert!(left_out[0].1.contains("deeper than 32"));
    assert_eq!(
        left_out[1..],
        [
            ("fifo", "it is a FIFO"),
            ("link", link),
            ("locked", unreadable),
            ("shut", unreadable),
            ("up", link),
            ("\u{fffd}", "its name is not UTF-8")
        ]
    );
}

#[test]
fn saving_replaces_nothing_follows_no_link_and_sets_no_execute_bit() {
    let daemon = Daemon::start();
    let (kept, elsewhere) = (write(daemon.path("out/kept"), "mine"), world_writable_dir());
    symlink(elsewhere.path(), daemon.path("out/linked")).unwrap();
    let code = "import os\nos.mkdir('linked')\nfor name in ('kept', 'linked/x', 'tool'): open(name, 'w').write('new'); os.chmod(name, 0o6755)";
    let result = daemon.run_with(code, &["--out", "out"]);
    assert_eq!((fs::read(kept).unwrap(), fs::read_dir(&elsewhere).unwrap().count()), (b"mine".to_vec(), 0));
    assert_eq!(daemon.path("out/tool").metadata().unwrap().mode() & 0o7111, 0);
    assert!(["kept", "linked/x", "tool"].iter().all(|path| result.artifact(path) == b"new"));
    assert_eq!(result["notices"].as_array().unwrap().len(), 2);
}

#[test]
fn a_large_file_streams_in_and_out() {
    let daemon = Daemon::start();
    let content: Vec<u8> = (0..40_000_000u32).map(|index| (index % 251) as u8).collect();
    write(daemon.path("big"), &content);
    assert!(daemon.run_with("import shutil; shutil.copy('big', 'copy')", &["big"]).artifact("copy") == content);
}

#[test]
fn a_link_inside_an_input_directory_is_not_sent() {
    let daemon = Daemon::start();
    write(daemon.path("data/plain"), "");
    symlink(write(daemon.path("canary"), "secret"), daemon.path("data/link")).unwrap();
    let result = daemon.run_with("import os; print(os.listdir('data'))", &["data"]);
    assert_eq!(
        (result.printed(), &result["notices"]),
        ("['plain']", &json!(["data/link is no regular file, and was not sent"]))
    );
}

#[test]
fn output_is_exact_in_a_pipe_and_escaped_on_a_terminal() {
    let daemon = Daemon::start();
    write(
        daemon.path("job.py"),
        r"import sys; sys.stdout.buffer.write(b'\x1b]0;x\x07\xc2\x9b\xff'); open('a\x1b[2J\nb', 'w')",
    );
    assert_eq!(daemon.anvil(&["run", "job.py"]).output().unwrap().stdout, b"\x1b]0;x\x07\xc2\x9b\xff");
    let on_terminal = |flag| {
        let mut python = Command::new(tools::python());
        python.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", ANVIL, "run", "job.py", flag]);
        let shown = run_ok(
            python
                .env("ANVIL_SOCKET", &daemon.socket)
                .env("XDG_STATE_HOME", daemon.path("state"))
                .current_dir(&daemon.home),
        );
        assert!(!shown.contains(['\x1b', '\x07', '\u{9b}']), "{shown:?}");
        shown
    };
    let shown = on_terminal("--timeout=60");
    assert!(
        shown.contains(r"\u{1b}]0;x\u{7}\u{9b}") && shown.contains(r"created a\u{1b}[2J\nb") && shown.contains("ok in"),
        "{shown}"
    );
    assert!(on_terminal("--json").contains(r"\u001b]0;x\u0007\u009b"));
}
