//! Jails work with Python however it was installed: by the system, in a venv, by uv or by conda.

use std::{os::unix::fs::symlink, path::Path, process::Command};

use crate::support::*;

/// Starts a daemon with `python`, and asserts that its prefixes and version are the same in a jail as outside.
#[track_caller]
fn assert_same_as_outside(python: &Path) -> Daemon {
    let code = "import sys, sqlite3, ssl, zlib, ctypes; print(sys.prefix, sys.base_prefix, sys.version)";
    let daemon = Daemon::with(Setup { python: python.into(), ..Setup::default() });
    assert_eq!(daemon.run(code).printed(), run_ok(Command::new(python).args(["-c", code])).trim_end());
    daemon
}

#[test]
fn the_system_interpreter_works_behind_two_links() {
    let directory = world_writable_dir();
    symlink(tools::SYSTEM_PYTHON, directory.path().join("one")).unwrap();
    std::fs::create_dir(directory.path().join("bin")).unwrap();
    symlink("../one", directory.path().join("bin/two")).unwrap();
    assert_same_as_outside(&directory.path().join("bin/two"));
}

#[test]
fn a_venv_works_behind_two_linked_directories() {
    let venv = Venv::new();
    symlink("venv", venv.home.path().join("one")).unwrap();
    symlink(venv.home.path().join("one"), venv.home.path().join("two")).unwrap();
    assert_same_as_outside(&venv.home.path().join("two/bin/python"));
}

#[test]
fn a_uv_environment_works() {
    assert_same_as_outside(&Venv::created_by(tools::uv().args(["venv", "--python", tools::SYSTEM_PYTHON])).python());
}

#[test]
#[ignore = "run by .ci/full conda"]
fn a_conda_prefix_works() {
    if let Some(prefix) = tools::conda() {
        let daemon = assert_same_as_outside(&prefix.join("bin/python"));
        daemon
            .run("import zoneinfo; zoneinfo.ZoneInfo('Asia/Tokyo'); 1 / 0")
            .assert_ended("error", "ZeroDivisionError");
    }
}

#[test]
fn editable_installs_are_importable_and_the_rest_of_the_home_is_hidden() {
    let venv = Venv::new();
    let home = venv.home.path();
    // setuptools installs `mapped` through an import finder. hatchling puts the whole directory of `listed` on
    // sys.path.
    for (name, tool, backend) in
        [("mapped", "setuptools", "setuptools.build_meta"), ("listed", "hatchling", "hatchling.build")]
    {
        write(home.join(format!("{name}/{name}/__init__.py")), format!("name = {name:?}"));
        let project = format!(
            "[build-system]\nrequires = [{tool:?}]\nbuild-backend = {backend:?}\n[project]\nname = {name:?}\nversion = '1'"
        );
        write(home.join(name).join("pyproject.toml"), project);
        let mut pip = Command::new(tools::python());
        run_ok(pip.args(["-m", "pip", "--python"]).arg(venv.python()).args(["install", "-e"]).arg(home.join(name)));
    }
    let secrets = [".ssh/key", "venv/notes", "mapped/.env", "listed/.env"].map(|name| write(home.join(name), "secret"));
    let daemon = assert_same_as_outside(&venv.python());
    assert_eq!(daemon.run("import mapped, listed; print(mapped.name, listed.name)").printed(), "mapped listed");
    for secret in secrets {
        assert!(daemon.run_kernel_only(&format!("open({secret:?})")).text("stderr").contains("FileNotFoundError"));
    }
    set_mode(&home.join("listed/listed/__init__.py"), 0o666);
    let result = daemon.run_kernel_only("import listed; open(listed.__file__, 'a')");
    assert!(result.text("stderr").contains("Read-only file system"));
}
