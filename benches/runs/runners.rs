//! The ways to run a program that the benchmark compares.

use std::{
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
};

use tempfile::TempDir;
use tokio::runtime::Runtime;
use tonic::transport::Channel;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::{
    programs::{INPUT, Program, orders},
    support::{Daemon, grpc, write},
};

pub trait Runner: Send {
    /// Does any set-up that should not be timed.
    fn prepare(&mut self, _program: &Program) {}
    /// Returns what the program printed, or `None` if it failed.
    fn run(&mut self, program: &Program) -> Option<String>;
}

/// Creates a directory with the input file. It is on a tmpfs, as a jail's files are.
fn working_directory() -> TempDir {
    let directory = tempfile::tempdir_in("/dev/shm").unwrap();
    write(directory.path().join(INPUT), orders());
    directory
}

/// A sandbox in which only `directory` is writable. Add the program to run.
pub fn bubblewrap(directory: &Path) -> Command {
    let mut command = Command::new("bwrap");
    command.args("--unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc --bind".split(' '));
    command.args([directory, directory]);
    command
}

pub struct Anvil {
    runtime: Runtime,
    channel: Channel,
}

impl Anvil {
    pub fn connect(daemon: &Daemon) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { channel: runtime.block_on(daemon.channel()), runtime }
    }
}

impl Runner for Anvil {
    fn run(&mut self, Program { code, input }: &Program) -> Option<String> {
        let files = Vec::from_iter(input.as_deref().map(|content| (INPUT, content)));
        let mut client = grpc::SandboxClient::new(self.channel.clone());
        let result = self.runtime.block_on(client.run(grpc::request(code, &files))).unwrap().into_inner();
        assert_eq!(result.outcome(), grpc::Outcome::Ok, "{}\n{code}", result.reason);
        Some(String::from_utf8_lossy(&result.stdout).into())
    }
}

/// Makes a gRPC health check and runs nothing. This measures the cost of the call alone.
pub struct EmptyCall(pub Anvil);

impl Runner for EmptyCall {
    fn run(&mut self, _: &Program) -> Option<String> {
        let mut health = HealthClient::new(self.0.channel.clone());
        self.0.runtime.block_on(health.check(HealthCheckRequest::default())).unwrap();
        Some(String::new())
    }
}

/// Starts a new interpreter for each program.
pub struct NewInterpreter {
    command: Command,
    directory: TempDir,
}

impl NewInterpreter {
    pub fn bare(python: &Path) -> Self {
        Self::new(Command::new(python), working_directory())
    }

    pub fn bubblewrap(python: &Path) -> Self {
        let directory = working_directory();
        let mut command = bubblewrap(directory.path());
        command.arg(python);
        Self::new(command, directory)
    }

    fn new(mut command: Command, directory: TempDir) -> Self {
        set_environment(command.arg("script.py"), &directory);
        let mut runner = Self { command, directory };
        let font_cache = Program::new("import matplotlib.pyplot");
        runner.prepare(&font_cache);
        runner.run(&font_cache).expect("the interpreter does not start");
        runner
    }
}

impl Runner for NewInterpreter {
    fn prepare(&mut self, program: &Program) {
        write(self.directory.path().join("script.py"), &program.code);
    }

    fn run(&mut self, _: &Program) -> Option<String> {
        let output = self.command.output().unwrap();
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
    }
}

/// A long-lived `peers.py` process, which runs each program in the way that its mode names.
pub struct Peer {
    process: Child,
    replies: BufReader<ChildStdout>,
    _directory: TempDir,
}

impl Peer {
    pub fn start(python: &Path, mode: &str) -> Self {
        let (mut command, directory) = (Command::new(python), working_directory());
        let script: PathBuf = crate::support::in_checkout("benches/runs/peers.py");
        set_environment(command.arg(script).arg(mode).env("OPENBLAS_NUM_THREADS", "1"), &directory);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut peer = Self { replies: BufReader::new(process.stdout.take().unwrap()), process, _directory: directory };
        peer.run(&Program::new("pass")).unwrap();
        peer
    }
}

impl Runner for Peer {
    fn run(&mut self, program: &Program) -> Option<String> {
        let (request, mut reply) = (format!("{}\n", serde_json::json!(program.code)), String::new());
        self.process.stdin.as_mut().unwrap().write_all(request.as_bytes()).unwrap();
        self.replies.read_line(&mut reply).unwrap();
        serde_json::from_str(&reply).unwrap()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.process.wait().unwrap();
    }
}

fn set_environment(command: &mut Command, directory: &TempDir) {
    command.current_dir(directory).env("MPLBACKEND", "Agg").env("MPLCONFIGDIR", directory.path());
    // Cargo sets this, which would make the loader search the build directory for every library.
    command.env_remove("LD_LIBRARY_PATH");
}
