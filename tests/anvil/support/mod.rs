//! Helpers that the integration tests, the soak tests and the benchmarks share.

mod daemon;
pub mod diffs;
pub mod grpc;
#[allow(dead_code)]
pub mod mutation;
#[allow(dead_code)]
mod new_user;
#[allow(dead_code)]
pub mod processes;
#[allow(dead_code)]
mod samples;
#[allow(dead_code)]
pub mod tables;
pub mod tools;
mod venv;
mod web_server;

use std::{
    ffi::OsStr,
    fs::{self, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

pub use daemon::{Daemon, NO_PRELOAD, NOBODY, Setup};
#[allow(unused_imports)]
pub use new_user::NewUser;
#[allow(unused_imports)]
pub use samples::Samples;
use serde_json::Value;
use tempfile::TempDir;
pub use venv::Venv;
pub use web_server::WebServer;

pub const ANVIL: &str = env!("CARGO_BIN_EXE_anvil");
/// How long a test waits for something before it fails. Generous, because the machine may be busy.
pub const DEADLINE: Duration = Duration::from_secs(120);

pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Creates a temporary directory that any user can write to, so that only the jail protects its content.
/// It is in /var/tmp, because a jail mounts its own /tmp.
pub fn world_writable_dir() -> TempDir {
    let directory = tempfile::Builder::new().prefix("anvil-test").tempdir_in("/var/tmp").unwrap();
    set_mode(directory.path(), 0o777);
    directory
}

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// Writes a file, creating its parent directories, and returns its path.
pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
    let path = path.as_ref();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
    path.to_owned()
}

/// Writes a file that jailed code must not reach. It belongs to the jails' user, so file permissions do not protect it.
pub fn canary(path: impl AsRef<Path>, content: &str) -> PathBuf {
    let path = write(path, content);
    set_mode(&path, 0o666);
    if nix::unistd::Uid::effective().is_root() {
        std::os::unix::fs::chown(&path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    path
}

/// A command that runs `binary` as if for a new user whose home is `home`, with no Anvil or XDG settings inherited.
pub fn anvil_at(binary: &Path, home: &Path) -> Command {
    let mut command = Command::new(binary);
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("XDG_") || name.starts_with("ANVIL_")) {
        command.env_remove(name);
    }
    for (name, directory) in [("XDG_CONFIG_HOME", "config"), ("XDG_STATE_HOME", "state"), ("XDG_DATA_HOME", "data")] {
        command.env(name, home.join(directory));
    }
    command.current_dir(home);
    command
}

pub fn spawn_with_input(command: &mut Command, input: &str) -> Child {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // The write fails if the command rejects its arguments and exits without reading.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    child
}

/// Runs `command` to its end with `input` on stdin.
pub fn run_with_input(command: &mut Command, input: &str) -> CommandOutput {
    spawn_with_input(command, input).wait_with_output().unwrap().into()
}

/// Runs `command`, asserts that it exits with 0, and returns its stdout.
#[track_caller]
pub fn run_ok(command: &mut Command) -> String {
    let output = run_with_input(command, "");
    assert_eq!(output.code, Some(0), "{command:?}: {output:#?}");
    output.stdout
}

/// Runs pytest with `python`, and fails with pytest's report unless every test passes.
#[track_caller]
pub fn run_pytest(mut python: Command, args: &[impl AsRef<OsStr>]) {
    python.args(["-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]).args(args).env("ANVIL_BINARY", ANVIL);
    let output = run_with_input(&mut python, "");
    assert!(output.code == Some(0), "{}{}", output.stdout, output.stderr);
}

/// Wraps `command` in a shell script, which can run it as `"$@"`.
pub fn through_shell(script: &str, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell.current_dir(command.get_current_dir().unwrap());
    shell
}

/// The exit code and output of a finished command.
#[derive(Debug)]
pub struct CommandOutput {
    /// `None` if a signal killed the command.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for CommandOutput {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl CommandOutput {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:#?}"))
    }

    /// Asserts the exit code, and that stderr contains `message`.
    #[track_caller]
    pub fn assert_exit(&self, code: i32, message: &str) {
        assert!(self.code == Some(code) && self.stderr.contains(message), "expected {code} and {message:?}: {self:#?}");
    }
}

/// Accessors for the JSON that `anvil` prints. Each panics if the field is missing.
pub trait ResultFields {
    fn text(&self, key: &str) -> &str;
    /// Asserts that the run was ok and wrote nothing to stderr, and returns its trimmed stdout.
    fn printed(&self) -> &str;
    /// Asserts the run's outcome, and that its reason contains `reason`.
    fn assert_ended(&self, outcome: &str, reason: &str);
    /// The field `key` of each object in the array `list`.
    fn field_of_each(&self, list: &str, key: &str) -> Vec<&str>;
    /// The content of the output file at `path`.
    fn artifact(&self, path: &str) -> Vec<u8>;
    fn usage(&self, key: &str) -> f64;
}

impl ResultFields for Value {
    #[track_caller]
    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_else(|| panic!("no {key}: {self:#}"))
    }

    #[track_caller]
    fn printed(&self) -> &str {
        assert!(self["outcome"] == "ok" && self["stderr"] == "", "{self:#}");
        self.text("stdout").trim_end()
    }

    #[track_caller]
    fn assert_ended(&self, outcome: &str, reason: &str) {
        assert!(
            self["outcome"] == outcome && self.text("reason").contains(reason),
            "not {outcome}, {reason}: {self:#}"
        );
    }

    fn field_of_each(&self, list: &str, key: &str) -> Vec<&str> {
        self[list].as_array().unwrap().iter().map(|entry| entry.text(key)).collect()
    }

    #[track_caller]
    fn artifact(&self, path: &str) -> Vec<u8> {
        let artifact = self["artifacts"].as_array().unwrap().iter().find(|artifact| artifact["path"] == path);
        fs::read(artifact.unwrap_or_else(|| panic!("no {path}: {self:#}")).text("saved_to")).unwrap()
    }

    fn usage(&self, key: &str) -> f64 {
        self["usage"][key].as_f64().unwrap()
    }
}

/// Polls until `condition` is true, and panics after [`DEADLINE`].
#[track_caller]
pub fn eventually(description: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < DEADLINE, "gave up waiting until {description}");
        sleep(Duration::from_millis(20));
    }
}

/// Returns whether the tests run as root. If not, reports the current test as skipped.
pub fn is_root_or_skip() -> bool {
    nix::unistd::Uid::effective().is_root() || tools::skip("it needs root")
}
