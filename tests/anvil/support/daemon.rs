//! Starts a daemon for one test, and runs client commands against it.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tempfile::TempDir;

use super::{
    ANVIL, CommandOutput, anvil_at, eventually, run_ok, run_with_input, spawn_with_input, tools, world_writable_dir,
    write,
};

/// The uid of root's jails. Tests also run an ordinary user's daemon under this uid, so that a canary file with this
/// owner would be writable from every jail if the jail did not stop it.
pub const NOBODY: u32 = 65534;
/// A profile that imports no libraries in advance. The daemon then starts in a tenth of the time.
pub const NO_PRELOAD: &str = "preload = []";

/// How to start a test daemon.
pub struct Setup<'a> {
    pub python: PathBuf,
    /// The content of `config.toml`.
    pub config: &'a str,
    /// TOML that overrides keys of the default profile.
    pub profile: &'a str,
    /// The same for the workbench profile.
    pub workbench: &'a str,
    /// Runs the daemon as this user instead of the one who runs the tests.
    pub uid: Option<u32>,
    /// Simulates a host that lacks a kernel feature. `tests/clients/host.py` lists the names. Needs root.
    pub host_restriction: Option<&'a str>,
    /// More arguments for `anvil serve`.
    pub args: &'a [&'a str],
    pub environment: &'a [(&'a str, &'a Path)],
}

impl Default for Setup<'_> {
    fn default() -> Self {
        Self {
            python: tools::python(),
            config: "",
            profile: NO_PRELOAD,
            workbench: NO_PRELOAD,
            uid: None,
            host_restriction: None,
            args: &[],
            environment: &[],
        }
    }
}

/// A running `anvil serve`, stopped on drop.
pub struct Daemon {
    /// Holds the configuration, socket, log and run store. It is also the working directory of client commands.
    pub home: TempDir,
    pub socket: PathBuf,
    pub process: Child,
    serve_command: Command,
    /// The daemon's user, if that is not the one who runs the tests. Client commands run as the same user.
    uid: Option<u32>,
}

impl Daemon {
    /// Starts a daemon that preloads no libraries.
    pub fn start() -> Self {
        Self::with(Setup::default())
    }

    /// Starts a daemon with the shipped default profile, which preloads pandas and the other common libraries.
    pub fn preloaded() -> Self {
        Self::with(Setup { profile: "", ..Setup::default() })
    }

    pub fn with(setup: Setup) -> Self {
        let mut daemon = Self::launch(setup);
        daemon.wait_until_listening();
        daemon
    }

    /// Starts daemons at each Linux isolation level, and returns each with the name of its level.
    ///
    /// When the tests run as root, each level gets two daemons, one as root and one as an ordinary user. Each of them
    /// must choose its level by itself, on a simulated host that refuses the stronger levels.
    pub fn at_every_level(profile: &str) -> Vec<(&'static str, Self)> {
        Self::at_every_level_with(&tools::python(), profile)
    }

    pub fn at_every_level_with(python: &Path, profile: &str) -> Vec<(&'static str, Self)> {
        Self::at_levels(&["full", "namespaces", "landlock"], python, profile)
    }

    pub fn at_levels(levels: &[&str], python: &Path, profile: &str) -> Vec<(&'static str, Self)> {
        let hosts = [
            ("full", "none", "none"),
            ("namespaces", "no Landlock", "no Landlock"),
            ("landlock", "Docker", "no uid map"),
        ];
        let mut daemons = Vec::new();
        for (level, root_restriction, user_restriction) in hosts.into_iter().filter(|host| levels.contains(&host.0)) {
            let setup = || Setup { python: python.into(), profile, ..Setup::default() };
            if super::is_root_or_skip() {
                daemons.push((level, Self::launch(Setup { host_restriction: Some(root_restriction), ..setup() })));
                daemons.push((
                    level,
                    Self::launch(Setup { host_restriction: Some(user_restriction), uid: Some(NOBODY), ..setup() }),
                ));
            } else {
                daemons.push((level, Self::launch(Setup { args: &["--isolation", level], ..setup() })));
            }
        }
        for (level, daemon) in &mut daemons {
            daemon.wait_until_listening();
            assert_eq!(daemon.status()["isolation"], *level, "{}", daemon.log());
        }
        daemons
    }

    /// Starts a daemon that is expected to fail, and returns its exit code and log.
    pub fn failed_start(setup: Setup) -> CommandOutput {
        let mut daemon = Self::launch(setup);
        eventually("the daemon exits", || daemon.process.try_wait().unwrap().is_some());
        CommandOutput { code: daemon.process.wait().unwrap().code(), stdout: String::new(), stderr: daemon.log() }
    }

    fn launch(Setup { python, config, profile, workbench, uid, host_restriction, args, environment }: Setup) -> Self {
        let home = world_writable_dir();
        // A daemon that serves other users accepts a world-writable parent of its configuration only if it is sticky.
        super::set_mode(home.path(), 0o1777);
        write(home.path().join("config/anvil/config.toml"), config);
        write(home.path().join("config/anvil/profiles/default.toml"), profile);
        write(home.path().join("config/anvil/profiles/strict.toml"), NO_PRELOAD);
        write(home.path().join("config/anvil/profiles/workbench.toml"), workbench);
        let socket = home.path().join("anvil.sock");
        let mut serve = anvil_as(uid, home.path());
        if let Some(host_restriction) = host_restriction {
            let binary = serve.get_program().to_owned();
            serve = anvil_at(&python, home.path());
            serve
                .arg(super::in_checkout("tests/clients/host.py"))
                .arg(uid.unwrap_or(0).to_string())
                .arg(host_restriction)
                .arg(binary);
        }
        serve
            .arg("serve")
            .arg("--socket")
            .arg(&socket)
            .arg("--python")
            .arg(python)
            .args(args)
            .envs(environment.iter().copied());
        serve.stdin(Stdio::null()).stderr(File::create(home.path().join("log")).unwrap());
        Self { process: serve.spawn().unwrap(), home, socket, serve_command: serve, uid }
    }

    fn wait_until_listening(&mut self) {
        eventually("the daemon listens", || {
            assert!(self.process.try_wait().unwrap().is_none(), "the daemon exited: {}", self.log());
            self.log().contains("listening")
        });
    }

    /// Starts the daemon again after its process has exited.
    pub fn restart(&mut self) {
        self.process = self.serve_command.stderr(File::create(self.path("log")).unwrap()).spawn().unwrap();
        self.wait_until_listening();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    /// The path of `name` in the daemon's home directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs an `anvil` command with empty stdin.
    pub fn call(&self, args: &[&str]) -> CommandOutput {
        run_with_input(&mut self.anvil(args), "")
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id() as i32), signal).unwrap();
    }

    /// An `anvil` command that talks to this daemon.
    pub fn anvil(&self, args: &[&str]) -> Command {
        self.anvil_as(self.uid, args)
    }

    pub fn anvil_as(&self, uid: Option<u32>, args: &[&str]) -> Command {
        let mut command = anvil_as(uid, self.home.path());
        command.env("ANVIL_SOCKET", &self.socket).args(args);
        command
    }

    /// Runs `code` with `anvil run --json`, and returns the result.
    pub fn run(&self, code: &str) -> Value {
        self.run_with(code, &[])
    }

    /// Runs `code` without the precheck and the audit hook, so that only the kernel can stop it.
    pub fn run_kernel_only(&self, code: &str) -> Value {
        self.run_with(code, &["--skip", "precheck,hook"])
    }

    pub fn run_with(&self, code: &str, args: &[&str]) -> Value {
        run_with_input(self.anvil(&["run", "-", "--json"]).args(args), code).json()
    }

    /// Runs a line of shell with `anvil exec --json`, and returns the result.
    pub fn shell(&self, line: &str, args: &[&str]) -> Value {
        run_with_input(self.anvil(&["exec", "--json"]).args(args).args(["--", "sh", "-c", line]), "").json()
    }

    /// Starts `anvil run`, and returns the client process once `code` is running.
    pub fn start_run(&self, code: &str) -> Child {
        let mut client = spawn_with_input(&mut self.anvil(&["run", "-"]), &format!("print('begun')\n{code}"));
        let mut line = String::new();
        BufReader::with_capacity(1, client.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "begun\n");
        client
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&run_ok(&mut self.anvil(&["status", "--json"]))).unwrap()
    }
}

fn anvil_as(uid: Option<u32>, home: &Path) -> Command {
    let Some(uid) = uid else { return anvil_at(Path::new(ANVIL), home) };
    // That user may be unable to read the build directory, so the binary is copied. We copy with `cp`: if this process
    // wrote the file, a child forked by another test could hold it open, and exec would fail with ETXTBSY.
    let binary = home.join("anvil");
    if !binary.exists() {
        run_ok(Command::new("cp").arg(ANVIL).arg(&binary));
    }
    let mut command = anvil_at(&binary, home);
    command.uid(uid).gid(uid);
    command
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.process.try_wait().unwrap().is_none() {
            // SIGTERM lets the daemon remove its cgroups. But it also waits for runs, and after a failed test some run
            // may never end.
            self.signal(if std::thread::panicking() { Signal::SIGKILL } else { Signal::SIGTERM });
            self.process.wait().unwrap();
        }
    }
}
