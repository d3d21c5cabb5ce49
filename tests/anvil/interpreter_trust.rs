//! A system daemon refuses to run an interpreter, or start-up code, that a user other than root could change.

use std::{
    fs,
    os::unix::fs::{chown, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use crate::support::*;

/// A venv that only root can change. Its start-up code creates a canary file, which shows whether the interpreter ran.
struct Installation {
    home: TempDir,
    packages: PathBuf,
    canaries: TempDir,
}

impl Installation {
    fn new() -> Self {
        let (home, canaries) = (world_writable_dir(), world_writable_dir());
        set_mode(home.path(), 0o755);
        run_ok(Command::new(tools::python()).args(["-m", "venv", "--without-pip"]).arg(home.path().join("venv")));
        let library = fs::read_dir(home.path().join("venv/lib")).unwrap().next().unwrap().unwrap().path();
        let installation = Self { packages: library.join("site-packages"), home, canaries };
        let code = format!("open({:?}, 'w').close()", installation.canary());
        write(installation.path("project/hook.py"), code);
        write(
            installation.packages.join("a.pth"),
            format!("{}\nimport hook\n", installation.path("project").display()),
        );
        write(installation.path("config.toml"), "allow = ['*']");
        installation
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn canary(&self) -> PathBuf {
        self.canaries.path().join("ran")
    }

    fn check(&self, python: &Path) -> CommandOutput {
        let mut serve = anvil_at(ANVIL.as_ref(), self.home.path());
        run_with_input(serve.args(["serve", "--check", "--config", "config.toml", "--python"]).arg(python), "")
    }

    #[track_caller]
    fn assert_refused_without_running(&self, python: &Path, writable_path: &Path) {
        let checked = self.check(python);
        assert!(!self.canary().exists(), "the interpreter ran, though a user can change {}", writable_path.display());
        checked.assert_exit(5, &format!("{} can be changed by a user other than root", writable_path.display()));
    }
}

#[test]
fn start_up_code_that_a_user_could_change_is_never_run() {
    if !is_root_or_skip() {
        return;
    }
    let installation = Installation::new();
    let (python, packages) = (installation.path("venv/bin/python"), &installation.packages);
    let others = ["venv/pyvenv.cfg", "venv/bin", "project", "project/hook.py"].map(|name| installation.path(name));
    for writable_path in [packages.join("a.pth"), packages.clone()].into_iter().chain(others) {
        chown(&writable_path, Some(1234), None).unwrap();
        installation.assert_refused_without_running(&python, &writable_path);
        chown(&writable_path, Some(0), None).unwrap();
    }
    installation.check(&python).assert_exit(0, "in order");
    assert!(installation.canary().exists());
}

#[test]
fn an_interpreter_that_a_user_could_change_is_never_run() {
    if !is_root_or_skip() {
        return;
    }
    let (installation, writable_dir) = (Installation::new(), world_writable_dir());
    let script = write(installation.path("python"), format!("#!/bin/sh\n: > {:?}", installation.canary()));
    set_mode(&script, 0o777);
    installation.assert_refused_without_running(&script, &script);

    set_mode(&script, 0o755);
    symlink(&script, writable_dir.path().join("hop")).unwrap();
    symlink(writable_dir.path().join("hop"), installation.path("linked")).unwrap();
    installation.assert_refused_without_running(&installation.path("linked"), writable_dir.path());

    let failure = Daemon::failed_start(Setup {
        python: writable_dir.path().join("hop"),
        config: "allow = ['*']",
        ..Setup::default()
    });
    assert!(failure.code == Some(5) && !installation.canary().exists(), "{failure:#?}");
}
