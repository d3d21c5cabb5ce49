//! Runs the macOS code path on Linux, with a stand-in for `/usr/bin/sandbox-exec`.

use std::{fs, os::unix::fs::symlink, path::Path};

use tempfile::TempDir;

use crate::support::*;

/// Creates a directory to mount over `/usr/bin`. It has `script` as `sandbox-exec`, and links to the real programs.
fn with_sandbox_exec(script: &str) -> TempDir {
    let bin = world_writable_dir();
    fs::create_dir(bin.path().join("real")).unwrap();
    for name in fs::read_dir("/usr/bin").unwrap().map(|entry| entry.unwrap().file_name()) {
        let _ = symlink(Path::new("real").join(&name), bin.path().join(name));
    }
    set_mode(&write(bin.path().join("sandbox-exec"), script), 0o755);
    bin
}

fn on_seatbelt<T>(bin: &TempDir, profile: &str, start: fn(Setup) -> T) -> T {
    start(Setup {
        args: &["--isolation", "seatbelt"],
        environment: &[("BIN", bin.path())],
        host_restriction: Some("own sandbox-exec"),
        uid: Some(NOBODY),
        profile,
        ..Setup::default()
    })
}

fn with_confining_sandbox_exec() -> TempDir {
    with_sandbox_exec(&format!("#!{} -IS\n{}", tools::python().display(), include_str!("../clients/sandbox_exec.py")))
}

#[test]
fn the_daemon_refuses_a_sandbox_exec_that_confines_nothing() {
    if !is_root_or_skip() {
        return;
    }
    let bin = with_sandbox_exec("#!/bin/sh\nwhile [ \"$1\" != -- ]; do shift; done; shift; exec \"$@\"\n");
    on_seatbelt(&bin, NO_PRELOAD, Daemon::failed_start)
        .assert_exit(5, "code in it could write outside, read outside, connect, fork");
}

#[test]
fn the_guest_needs_no_linux_only_python_api() {
    if !is_root_or_skip() {
        return;
    }
    let bin = with_confining_sandbox_exec();
    let daemon = on_seatbelt(&bin, NO_PRELOAD, Daemon::with);
    let code = "import os, shutil; os.makedirs('d/e'); open('d/e/f', 'w').close(); shutil.rmtree('d')
open('a.txt', 'w').write('a'); print(open('a.txt').read(), hasattr(os, 'O_PATH'), os.listdir())";
    assert_eq!(daemon.run(code).printed(), "a False ['a.txt']");
    let secret = canary(daemon.path("secret"), "canary");
    let refused = daemon.run_with(&format!("open({secret:?})"), &["--skip", "precheck"]);
    assert_eq!(refused.field_of_each("denials", "layer"), ["hook"]);
}

#[test]
fn the_font_cache_is_built_once_and_no_run_can_change_it() {
    if !is_root_or_skip() {
        return;
    }
    let bin = with_confining_sandbox_exec();
    let daemon = on_seatbelt(&bin, "preload = ['matplotlib.pyplot']", Daemon::with);
    let code = "import matplotlib, pathlib; cache, = pathlib.Path.home().rglob('fontlist*')
print(str(cache.parent) == matplotlib.get_cachedir(), 'DejaVu' in cache.read_text()); cache.write_text('spoilt')";
    for _ in 0..6 {
        assert_eq!(daemon.run(code).printed(), "True True");
    }
    let starts = fs::read_to_string(bin.path().join("starts")).unwrap();
    assert!(starts.lines().count() > 6 && starts.matches("uncached").count() == 1, "{starts}");
}
