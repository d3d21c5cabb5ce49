//! Other programs that the tests use, installed on first use below the build directory.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use super::{ANVIL, anvil_at, in_checkout, run_ok};

const DIRECTORY: &str = env!("CARGO_TARGET_TMPDIR");
pub const SYSTEM_PYTHON: &str = "/usr/bin/python3";

/// Says that a test is skipped, which CI does not allow. Always false.
pub fn skip(why: &str) -> bool {
    assert!(std::env::var_os("CI").is_none(), "cannot run this test: {why}");
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    // Not `eprintln!`, which the test harness would hide.
    std::io::stderr().write_all(format!("skipped {name}: {why}\n").as_bytes()).unwrap();
    false
}

pub fn is_installed_or_skip(program: &str) -> bool {
    which::which(program).is_ok() || skip(&format!("{program} is not installed"))
}

/// Installs into `name` unless that has been done.
fn once(name: &str, install: impl FnOnce(&Path)) -> PathBuf {
    let (directory, done) = (Path::new(DIRECTORY).join(name), Path::new(DIRECTORY).join(format!("{name}.done")));
    if !done.exists() {
        install(&directory);
        fs::write(done, "").unwrap();
    }
    directory
}

/// With the packages that tests use.
pub fn python() -> PathBuf {
    const PACKAGES: [&str; 7] = ["grpcio", "grpcio-tools", "requests", "trustme", "uv", "xlsxwriter", "xlwt"];
    static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| private_environment(Path::new(DIRECTORY), &PACKAGES));
    PYTHON.clone()
}

#[allow(dead_code)]
pub fn benchmark_python() -> PathBuf {
    private_environment(&Path::new(DIRECTORY).join("benchmark"), &["smolagents==1.26.*"])
}

/// The interpreter of the environment that Anvil builds for the user at `home`, with `packages` added.
fn private_environment(home: &Path, packages: &[&str]) -> PathBuf {
    once(&packages.join("+"), |_| {
        fs::create_dir_all(home).unwrap();
        run_ok(anvil_at(Path::new(ANVIL), home).args(["env", "add"]).args(packages));
    });
    home.join("data/anvil/env/bin/python")
}

/// An interpreter that has the checkout's Python client on its path, and all that the client's tests need.
pub fn client_python() -> Command {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| venv("client", "clients/python/requirements-dev.txt"));
    let mut python = Command::new(PREFIX.join("bin/python"));
    python.env("PYTHONPATH", in_checkout("clients/python/src")).env("PYTHONDONTWRITEBYTECODE", "1");
    python.current_dir(in_checkout("."));
    python
}

/// An interpreter with the MCP SDK and Playwright.
pub fn frontends_python() -> Command {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| venv("faces", "tests/faces/requirements.txt"));
    let mut python = Command::new(PREFIX.join("bin/python"));
    python.env("PYTHONDONTWRITEBYTECODE", "1");
    python
}

fn venv(name: &str, requirements: &str) -> PathBuf {
    once(name, |prefix| {
        run_ok(Command::new(python()).args(["-m", "venv"]).arg(prefix));
        run_ok(Command::new(prefix.join("bin/pip")).args(["install", "-r"]).arg(in_checkout(requirements)));
    })
}

/// A conda prefix with the oldest supported Python, and grpcurl.
pub fn conda() -> Option<PathBuf> {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
        once("conda", |prefix| {
            let packages = ["--override-channels", "-c", "conda-forge", "python=3.10", "grpcurl"];
            run_ok(Command::new("micromamba").args(["create", "-y", "-p"]).arg(prefix).args(packages));
        })
    });
    is_installed_or_skip("micromamba").then(|| PREFIX.clone())
}

/// Node, with grpc-js on its path.
pub fn node() -> Option<Command> {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
        once("node", |prefix| {
            run_ok(
                Command::new("npm").args(["install", "@grpc/grpc-js", "@grpc/proto-loader", "--prefix"]).arg(prefix),
            );
        })
    });
    is_installed_or_skip("npm").then(|| {
        let mut node = Command::new("node");
        node.env("NODE_PATH", PREFIX.join("node_modules")).current_dir(in_checkout("."));
        node
    })
}

/// The table diff that Anvil's is timed against.
#[allow(dead_code)]
pub fn daff() -> PathBuf {
    let install = |prefix: &Path| drop(run_ok(Command::new("npm").args(["install", "daff", "--prefix"]).arg(prefix)));
    once("daff", install).join("node_modules/.bin/daff")
}
