//! A daemon of a test's own.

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

/// Root's jails run as this, and so does the ordinary user's daemon, so that one canary is within reach of all.
pub const NOBODY: u32 = 65534;
/// Starts in a tenth of the time.
pub const NO_PRELOAD: &str = "preload = []";

pub struct Setup<'a> {
    pub python: PathBuf,
    pub config: &'a str,
    /// Amends the default profile.
    pub profile: &'a str,
    /// Another account to serve as.
    pub uid: Option<u32>,
    /// What the host refuses, as `tests/clients/host.py` names it. That takes root.
    pub host_restriction: Option<&'a str>,
    pub args: &'a [&'a str],
    pub environment: &'a [(&'a str, &'a Path)],
}

impl Default for Setup<'_> {
    fn default() -> Self {
        Self {
            python: tools::python(),
            config: "",
            profile: NO_PRELOAD,
            uid: None,
            host_restriction: None,
            args: &[],
            environment: &[],
        }
    }
}

pub struct Daemon {
    pub home: TempDir,
    pub socket: PathBuf,
    pub process: Child,
    serve: Command,
    /// Its clients run as its own account.
    uid: Option<u32>,
}

impl Daemon {
    pub fn start() -> Self {
        Self::with(Setup::default())
    }

    /// With the default profile as it ships.
    pub fn preloaded() -> Self {
        Self::with(Setup { profile: "", ..Setup::default() })
    }

    pub fn with(setup: Setup) -> Self {
        let mut daemon = Self::launch(setup);
        daemon.await_listening();
        daemon
    }

    /// One for each rung and, where the tests run as root, for root and for an ordinary user. Then each must find its
    /// rung by itself, on a host that really refuses the better ones.
    pub fn at_every_level(profile: &str) -> Vec<(&'static str, Self)> {
        let hosts = [
            ("full", "none", "none"),
            ("namespaces", "no Landlock", "no Landlock"),
            ("landlock", "Docker", "no uid map"),
        ];
        let mut daemons = Vec::new();
        for (level, for_root, for_user) in hosts {
            let setup = || Setup { profile, ..Setup::default() };
            if super::is_root_or_skip() {
                daemons.push((level, Self::launch(Setup { host_restriction: Some(for_root), ..setup() })));
                daemons.push((
                    level,
                    Self::launch(Setup { host_restriction: Some(for_user), uid: Some(NOBODY), ..setup() }),
                ));
            } else {
                daemons.push((level, Self::launch(Setup { args: &["--isolation", level], ..setup() })));
            }
        }
        for (level, daemon) in &mut daemons {
            daemon.await_listening();
            assert_eq!(daemon.status()["isolation"], *level, "{}", daemon.log());
        }
        daemons
    }

    /// What a daemon that cannot start says.
    pub fn failed_start(setup: Setup) -> CommandOutput {
        let mut daemon = Self::launch(setup);
        eventually("the daemon gives up", || daemon.process.try_wait().unwrap().is_some());
        CommandOutput { code: daemon.process.wait().unwrap().code(), stdout: String::new(), stderr: daemon.log() }
    }

    fn launch(Setup { python, config, profile, uid, host_restriction, args, environment }: Setup) -> Self {
        let home = world_writable_dir();
        // Sticky, so that a daemon that serves others accepts the configuration below it.
        super::set_mode(home.path(), 0o1777);
        write(home.path().join("config/anvil/config.toml"), config);
        write(home.path().join("config/anvil/profiles/default.toml"), profile);
        write(home.path().join("config/anvil/profiles/strict.toml"), NO_PRELOAD);
        let socket = home.path().join("anvil.sock");
        let mut serve = anvil_as(uid, home.path());
        if let Some(host_restriction) = host_restriction {
            let binary = serve.get_program().to_owned();
            serve = anvil_at(&tools::python(), home.path());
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
        Self { process: serve.spawn().unwrap(), home, socket, serve, uid }
    }

    fn await_listening(&mut self) {
        eventually("the daemon listens", || {
            assert!(self.process.try_wait().unwrap().is_none(), "the daemon exited: {}", self.log());
            self.log().contains("listening")
        });
    }

    pub fn restart(&mut self) {
        self.process = self.serve.stderr(File::create(self.path("log")).unwrap()).spawn().unwrap();
        self.await_listening();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs a command that reads no input.
    pub fn call(&self, args: &[&str]) -> CommandOutput {
        run_with_input(&mut self.anvil(args), "")
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id() as i32), signal).unwrap();
    }

    pub fn anvil(&self, args: &[&str]) -> Command {
        self.anvil_as(self.uid, args)
    }

    pub fn anvil_as(&self, uid: Option<u32>, args: &[&str]) -> Command {
        let mut command = anvil_as(uid, self.home.path());
        command.env("ANVIL_SOCKET", &self.socket).args(args);
        command
    }

    pub fn run(&self, code: &str) -> Value {
        self.run_with(code, &[])
    }

    /// With nothing but the kernel in its way.
    pub fn run_kernel_only(&self, code: &str) -> Value {
        self.run_with(code, &["--skip", "precheck,hook"])
    }

    pub fn run_with(&self, code: &str, args: &[&str]) -> Value {
        run_with_input(self.anvil(&["run", "-", "--json"]).args(args), code).json()
    }

    /// Returns the client once `code` is running.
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
    // The build directory may be out of that account's reach. `cp`, so that no forked child holds the copy open.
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
            // A daemon that stops by itself removes its cgroups. After a failure it may have runs that never end.
            self.signal(if std::thread::panicking() { Signal::SIGKILL } else { Signal::SIGTERM });
            self.process.wait().unwrap();
        }
    }
}
