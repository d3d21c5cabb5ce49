//! The private environment: `anvil env` with pip and with uv, and what a running daemon sees of a change.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};

use crate::support::*;

const NEW_STOCK: [&str; 6] = ["jinja2", "pypdf", "python-docx", "tabulate", "xlrd", "xlsxwriter"];

#[derive(Clone, Copy, Debug)]
enum Installer {
    Pip,
    Uv,
}

/// A user whose only source of packages is a directory of wheels.
struct OfflineUser(NewUser);

impl OfflineUser {
    /// The environment is marked as version 0.1.0 marked it. It is empty, as if the user had uninstalled that stock.
    fn from_first_release() -> Self {
        let user = Self(NewUser::new());
        run_ok(Command::new(tools::python()).args(["-m", "venv"]).arg(user.path("data/anvil/env")));
        write(user.path("data/anvil/env/anvil-complete"), "");
        write(user.path("config/anvil/profiles/default.toml"), "preload = ['demo']");
        fs::create_dir(user.path("wheels")).unwrap();
        user
    }

    fn up_to_date() -> Self {
        let user = Self::from_first_release();
        write(user.path("data/anvil/env/anvil-complete"), NEW_STOCK.join("\n"));
        user
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path(name)
    }

    /// Makes a wheel available. It has one package, whose `VERSION` is the wheel's.
    fn publish(&self, name: &str, version: &str, requires: &[&str]) {
        let module = name.replace('-', "_");
        let info = format!("{module}-{version}.dist-info");
        let requires = String::from_iter(requires.iter().map(|name| format!("Requires-Dist: {name}\n")));
        let mut files = vec![
            (format!("{module}/__init__.py"), format!("VERSION = '{version}'")),
            (
                format!("{info}/METADATA"),
                format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"),
            ),
            (format!("{info}/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".into()),
        ];
        let record = String::from_iter(files.iter().map(|(path, _)| format!("{path},,\n")));
        files.push((format!("{info}/RECORD"), format!("{record}{info}/RECORD,,\n")));
        let path = self.path(&format!("wheels/{module}-{version}-py3-none-any.whl"));
        let mut wheel = zip::ZipWriter::new(File::create(path).unwrap());
        for (path, text) in files {
            wheel.start_file(path, zip::write::SimpleFileOptions::default()).unwrap();
            wheel.write_all(text.as_bytes()).unwrap();
        }
        wheel.finish().unwrap();
    }

    fn anvil(&self, installer: Installer, args: &[&str]) -> Command {
        let mut command = anvil_with(installer, &self.0, args);
        command.env("PIP_FIND_LINKS", self.path("wheels")).env("PIP_NO_INDEX", "1");
        command.env("UV_FIND_LINKS", self.path("wheels")).env("UV_OFFLINE", "1");
        command
    }

    fn env(&self, installer: Installer, args: &[&str]) -> CommandOutput {
        run_with_input(self.anvil(installer, &["env"]).args(args), "")
    }

    fn run(&self, code: &str) -> Value {
        run_with_input(&mut self.anvil(Installer::Pip, &["run", "-", "--json"]), code).json()
    }

    /// What is installed, besides what comes with a venv.
    fn packages(&self, installer: Installer) -> Vec<String> {
        let listed = self.env(installer, &["list", "--json"]).json();
        let names = listed.as_array().unwrap().iter().map(|package| package.text("name").to_owned());
        names.filter(|name| name != "pip" && name != "setuptools").collect()
    }
}

/// An `anvil` command for which uv is on the PATH or is not, whatever this machine has.
fn anvil_with(installer: Installer, user: &NewUser, args: &[&str]) -> Command {
    let bin = user.path(format!("{installer:?}-bin"));
    if fs::create_dir(&bin).is_ok() {
        symlink(tools::python().canonicalize().unwrap(), bin.join("python3")).unwrap();
        if let Installer::Uv = installer {
            symlink(tools::uv().get_program(), bin.join("uv")).unwrap();
        }
    }
    let mut command = user.anvil(args);
    command.env("PATH", bin).env("UV_CACHE_DIR", user.path("uv-cache"));
    command
}

/// The tool that installed a package, as its own record has it.
fn installed_by(user: &NewUser, package: &str) -> String {
    let print = format!("from importlib.metadata import *; print(distribution('{package}').read_text('INSTALLER'))");
    run_ok(Command::new(user.path("data/anvil/env/bin/python")).args(["-c", &print])).trim().to_owned()
}

/// A session of the Python client, which runs each line that it is sent as a step.
struct Session {
    client: Child,
    results: BufReader<ChildStdout>,
}

impl Session {
    fn open(user: &NewUser) -> Self {
        const RUN_LINES: &str = "import sys, anvil_sandbox
session = anvil_sandbox.Client().session()
for line in sys.stdin:
    step = session.run(line)
    print(step.stdout.strip() or ('rolled back' if step.rolled_back else step.outcome), flush=True)";
        let mut python = tools::client_python();
        python.args(["-c", RUN_LINES]).env("ANVIL_SOCKET", user.path("state/anvil/anvil.sock"));
        let mut client = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { results: BufReader::new(client.stdout.take().unwrap()), client }
    }

    /// What the step printed, or else how it ended.
    fn run(&mut self, code: &str) -> String {
        writeln!(self.client.stdin.as_mut().unwrap(), "{code}").unwrap();
        (&mut self.results).lines().next().unwrap().unwrap()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.client.wait().unwrap();
    }
}

#[test]
fn open_sessions_go_on_while_new_runs_see_each_change() {
    const CRASH: &str = "kept = 0; import ctypes; ctypes.string_at(0)";
    for (installer, isolation) in [(Installer::Pip, "full"), (Installer::Uv, "landlock")] {
        let user = OfflineUser::up_to_date();
        write(user.path("config/anvil/config.toml"), format!("isolation = '{isolation}'"));
        user.publish("demo", "1.0", &[]);
        user.run("import demo").assert_ended("blocked", "not installed");
        let pid = user.0.daemon_pid();
        let mut sessions = [Session::open(&user.0), Session::open(&user.0)];
        // A session that has a thread rolls back by running its steps again.
        let start_thread = "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()";
        assert_eq!(sessions[1].run(start_thread), "ok");
        for session in &mut sessions {
            assert_eq!([session.run("kept = 7"), session.run("import demo")], ["ok", "blocked"]);
        }

        user.env(installer, &["add", "demo"]).assert_exit(0, "added demo");
        assert_eq!(installed_by(&user.0, "demo"), format!("{installer:?}").to_lowercase());
        // Only a template that was started after the change has the module before the script imports it.
        let show_version = "import sys; print('demo' in sys.modules, end=' '); import demo; print(demo.VERSION)";
        assert_eq!(user.run(show_version).printed(), "True 1.0");
        for session in &mut sessions {
            assert_eq!(session.run("import demo; print(kept, demo.VERSION)"), "7 1.0");
            assert_eq!([session.run(CRASH), session.run("print(kept, demo.VERSION)")], ["rolled back", "7 1.0"]);
        }

        user.publish("demo", "2.0", &[]);
        user.env(installer, &["add", "demo>1"]).assert_exit(0, "added");
        assert_eq!(user.run(show_version).printed(), "True 2.0");
        assert_eq!(Session::open(&user.0).run(show_version), "True 2.0");

        user.env(installer, &["remove", "demo"]).assert_exit(0, "removed demo");
        user.run("import demo").assert_ended("blocked", "not installed");
        assert_eq!(Session::open(&user.0).run("import demo"), "blocked");
        let [frozen, replayed] = &mut sessions;
        assert_eq!([frozen.run(CRASH), frozen.run("print(kept, demo.VERSION)")], ["rolled back", "7 1.0"]);
        // Its earlier import cannot be run again.
        assert_eq!([replayed.run("print(kept)"), replayed.run(CRASH)], ["7", "crashed"]);
        assert_eq!(user.0.daemon_pid(), pid);
    }
}

#[test]
fn each_installer_lists_and_removes_what_the_other_has_added() {
    let user = OfflineUser::up_to_date();
    user.publish("Demo-Base", "1.5", &[]);
    user.publish("demo", "1.0", &["demo_base"]);
    for (one, other) in [(Installer::Pip, Installer::Uv), (Installer::Uv, Installer::Pip)] {
        user.env(one, &["add", "demo"]).assert_exit(0, "added");
        assert_eq!(user.env(other, &["list", "--json"]).json()[1], json!({"name": "demo-base", "version": "1.5"}));
        let text = user.env(other, &["list"]).stdout;
        assert_eq!(Vec::from_iter(text.split_whitespace().take(4)), ["demo", "1.0", "demo-base", "1.5"]);

        user.env(other, &["remove", "demo", "nothing"]).assert_exit(2, "not installed: nothing;");
        user.env(other, &["remove", "demo_base"]).assert_exit(2, "demo-base is needed by demo;");
        user.env(other, &["remove", "PIP"]).assert_exit(2, "pip cannot be removed");
        assert_eq!(user.packages(other), ["demo", "demo-base"]);
        user.env(other, &["remove", "DEMO.base", "demo"]).assert_exit(0, "removed");
        assert_eq!(user.packages(one), [""; 0]);
        // Bytecode that was left behind would make it a namespace package.
        user.run("import demo").assert_ended("blocked", "not installed");
    }
}

#[test]
fn uv_can_be_turned_off_and_ignores_the_working_directorys_settings() {
    let user = OfflineUser::up_to_date();
    user.publish("demo", "1.0", &[]);
    write(user.path("uv.toml"), "no such setting");
    user.env(Installer::Uv, &["add", "./wheels/demo-1.0-py3-none-any.whl"]).assert_exit(0, "added");
    user.env(Installer::Uv, &["add", "nothing"]).assert_exit(5, "set ANVIL_INSTALLER=pip");
    let add_with =
        |name| run_with_input(user.anvil(Installer::Uv, &["env", "add", "nothing"]).env("ANVIL_INSTALLER", name), "");
    add_with("pip").assert_exit(5, "pip failed");
    add_with("conda").assert_exit(2, "must be pip or uv");
}

#[test]
fn an_earlier_releases_environment_gains_the_new_stock_except_what_was_removed() {
    for installer in [Installer::Pip, Installer::Uv] {
        let user = OfflineUser::from_first_release();
        NEW_STOCK.iter().chain(&["mine", "numpy"]).for_each(|name| user.publish(name, "1.0", &[]));
        let install = ["pip", "install", "--no-index", "mine", "xlrd", "--python", "data/anvil/env", "-f", "wheels"];
        run_ok(tools::uv().args(install).current_dir(user.path("")));
        user.env(installer, &["remove", "xlrd"]).assert_exit(0, "removed");

        run_with_input(&mut user.anvil(installer, &["run", "-"]), "import mine, pypdf").assert_exit(0, "new packages");
        assert_eq!(user.packages(installer), ["jinja2", "mine", "pypdf", "python-docx", "tabulate", "xlsxwriter"]);
        user.env(installer, &["remove", "pypdf"]).assert_exit(0, "removed");
        run_ok(&mut user.0.anvil(&["stop"]));
        user.run("import pypdf").assert_ended("blocked", "not installed");
    }
}

#[test]
fn an_earlier_releases_environment_works_if_the_new_stock_cannot_be_had() {
    let user = OfflineUser::from_first_release();
    let run = || run_with_input(&mut user.anvil(Installer::Pip, &["run", "-"]), "pass");
    run().assert_exit(0, "run `anvil env add jinja2 tabulate xlrd xlsxwriter python-docx pypdf`");
    run_ok(&mut user.0.anvil(&["stop"]));
    let again = run();
    assert!(again.code == Some(0) && !again.stderr.contains("packages"), "{again:#?}");
}

#[test]
fn list_and_remove_need_an_environment_that_anvil_manages() {
    let user = NewUser::new();
    for args in [&["env", "list"][..], &["env", "remove", "six"]] {
        run_with_input(&mut user.anvil(args), "").assert_exit(2, "there is no private environment yet");
        run_with_input(user.anvil(args).env("ANVIL_PYTHON", "/opt/python"), "").assert_exit(2, "with its own pip");
    }
    let as_json = run_with_input(&mut user.anvil(&["env", "list", "--json"]), "").json();
    assert!(as_json.text("error").contains("no private environment") && !user.path("data").exists());
}

#[test]
fn a_daemon_with_another_interpreter_is_named_and_sees_its_own_packages_on_a_reload() {
    let (user, venv) = (OfflineUser::up_to_date(), Venv::new());
    let module = write(venv.site_packages.join("own.py"), "");
    let daemon = Daemon::with(Setup { python: venv.python(), ..Setup::default() });
    user.publish("demo", "1.0", &[]);
    let mut add = user.anvil(Installer::Uv, &["env", "add", "demo"]);
    run_with_input(add.env("ANVIL_SOCKET", &daemon.socket), "").assert_exit(0, "its runs will not see this change");

    daemon.run("import own").printed();
    fs::remove_file(module).unwrap();
    daemon.call(&["reload"]).assert_exit(0, "packages");
    daemon.run("import own").assert_ended("blocked", "not installed");
}

#[test]
fn uv_builds_an_environment_that_jails_and_pip_can_use() {
    let user = NewUser::new();
    let anvil = |installer, args: &[&str], input| run_with_input(&mut anvil_with(installer, &user, args), input);
    write(user.path("config/anvil/profiles/default.toml"), NO_PRELOAD);
    let code = "import pandas, docx; print(pandas.__file__, pandas.__cached__)";
    let result = anvil(Installer::Uv, &["run", "-", "--json"], code).json();
    let (source, bytecode) = result.printed().split_once(' ').unwrap();
    assert_eq!(installed_by(&user, "pandas"), "uv");
    assert!(Path::new(source).metadata().unwrap().nlink() == 1 && Path::new(bytecode).exists());

    let shown = anvil(Installer::Uv, &["exec", "--", "python", "-m", "pip", "show", "pandas"], "");
    assert!(shown.stdout.contains("Name: pandas"), "{shown:#?}");
    anvil(Installer::Pip, &["env", "remove", "seaborn"], "").assert_exit(0, "removed");

    // As after an upgrade of the system's Python.
    run_ok(&mut user.anvil(&["stop"]));
    fs::remove_file(user.path("data/anvil/env/bin/python")).unwrap();
    let rebuilt = anvil(Installer::Uv, &["run", "-"], "import pandas, seaborn");
    rebuilt.assert_exit(3, "Building");
    assert!(rebuilt.stderr.contains("import seaborn") && !rebuilt.stderr.contains("import pandas"), "{rebuilt:#?}");
}

#[test]
fn a_missing_import_names_the_command_that_installs_it() {
    let venv = Venv::new();
    let optional = "def use():\n    try: import bs4\n    except ImportError: raise ImportError('this needs more')";
    write(venv.site_packages.join("library.py"), optional);
    let daemon = Daemon::with(Setup { python: venv.python(), ..Setup::default() });
    for (module, advice) in [
        ("docx", "install it with `anvil env add python-docx`"),
        ("sklearn.svm", "install it with `anvil env add scikit-learn`"),
        ("duckdb", "install it with `anvil env add duckdb`"),
        ("made_up", "the name may differ; if that is made_up, run `anvil env add made_up`"),
        ("größe", "run `anvil env add PACKAGE`"),
        ("winreg", "it is a standard module that this Python lacks"),
    ] {
        let blocked = daemon.run(&format!("import {module}"));
        assert!(blocked.field_of_each("denials", "hint")[0].ends_with(advice), "{blocked:#}");
        daemon.run(&format!("def use(): import {module}\nuse()")).assert_ended("error", advice);
    }
    daemon.run_kernel_only("import cv2").assert_ended("error", "`anvil env add opencv-python-headless`");
    daemon.run("import library; library.use()").assert_ended("error", "`anvil env add beautifulsoup4`");
    for code in ["import json.docx", "try: import docx\nexcept ImportError: from json import docx"] {
        let result = daemon.run(code);
        assert!(result["outcome"] == "error" && !result.text("reason").contains("anvil env"), "{result:#}");
    }
}
