//! Other programs that the tests use. Each is installed into `target/tmp` on first use, and kept. To reinstall one,
//! delete its `.done` file there.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use super::{ANVIL, anvil_at, in_checkout, run_ok};

const INSTALL_DIR: &str = env!("CARGO_TARGET_TMPDIR");
pub const SYSTEM_PYTHON: &str = "/usr/bin/python3";

/// Reports the current test as skipped, and returns false. Panics if `CI` is set, where no test may be skipped.
pub fn skip(reason: &str) -> bool {
    assert!(std::env::var_os("CI").is_none(), "cannot run this test: {reason}");
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    // Not `eprintln!`, which the test harness would hide.
    std::io::stderr().write_all(format!("skipped {name}: {reason}\n").as_bytes()).unwrap();
    false
}

/// Returns whether `program` is on the PATH. If not, reports the current test as skipped.
pub fn is_installed_or_skip(program: &str) -> bool {
    which::which(program).is_ok() || skip(&format!("{program} is not installed"))
}

/// Returns the directory `name` in `target/tmp`, after calling `install` on it unless an earlier call completed.
fn install_once(name: &str, install: impl FnOnce(&Path)) -> PathBuf {
    install_once_for(name, "", install)
}

/// Like [`install_once`], but installs again if the `requirements` are not those of the earlier call.
fn install_once_for(name: &str, requirements: &str, install: impl FnOnce(&Path)) -> PathBuf {
    let directory = Path::new(INSTALL_DIR).join(name);
    let done = Path::new(INSTALL_DIR).join(format!("{name}.done"));
    if !fs::read_to_string(&done).is_ok_and(|installed| installed == requirements) {
        install(&directory);
        fs::write(done, requirements).unwrap();
    }
    directory
}

/// The interpreter that test daemons use: Anvil's private environment, plus the packages that the tests need.
///
/// If `TEST_PYTHON` is a version such as `3.14`, the environment is built on that CPython from conda-forge.
pub fn python() -> PathBuf {
    const PACKAGES: [&str; 8] =
        ["grpcio", "grpcio-tools", "pytest", "pytest-xdist", "requests", "trustme", "uv", "xlwt"];
    static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| match std::env::var("TEST_PYTHON") {
        Ok(version) => private_environment_on(&version, &PACKAGES),
        Err(_) => private_environment(Path::new(INSTALL_DIR), &PACKAGES),
    });
    PYTHON.clone()
}

/// A venv of the same CPython as [`python`], with only `package` and what it depends on.
pub fn python_with_only(package: &str) -> PathBuf {
    let name = format!("{package}{}", std::env::var("TEST_PYTHON").unwrap_or_default());
    let prefix = install_once(&name, |prefix| {
        run_ok(uv().args(["venv", "--clear", "--python"]).arg(python()).arg(prefix));
        run_ok(uv().args(["pip", "install", "--compile-bytecode", package, "--python"]).arg(prefix));
    });
    prefix.join("bin/python")
}

/// Like [`private_environment`], on CPython `version` from conda-forge.
fn private_environment_on(version: &str, packages: &[&str]) -> PathBuf {
    let prefix = install_once(&format!("python-{version}"), |prefix| {
        let package = ["--override-channels", "-c", "conda-forge", &format!("python={version}")];
        run_ok(Command::new("micromamba").args(["create", "-y", "-p"]).arg(prefix).args(package));
    });
    let home = install_once_for(&format!("on-python-{version}"), &packages.join(" "), |home| {
        fs::create_dir_all(home).unwrap();
        let path = format!("{}/bin:{}", prefix.canonicalize().unwrap().display(), std::env::var("PATH").unwrap());
        run_ok(anvil_at(Path::new(ANVIL), home).env("PATH", path).args(["env", "add"]).args(packages));
    });
    home.join("data/anvil/env/bin/python")
}

#[allow(dead_code)]
pub fn benchmark_python() -> PathBuf {
    private_environment(&Path::new(INSTALL_DIR).join("benchmark"), &["smolagents==1.26.*"])
}

/// Has Anvil build its private environment for the user at `home`, adds `packages`, and returns the interpreter.
fn private_environment(home: &Path, packages: &[&str]) -> PathBuf {
    install_once(&packages.join("+"), |_| {
        fs::create_dir_all(home).unwrap();
        run_ok(anvil_at(Path::new(ANVIL), home).args(["env", "add"]).args(packages));
    });
    home.join("data/anvil/env/bin/python")
}

/// An interpreter that can import the checkout's Python client, and has all that the client's tests need except Ray.
pub fn client_python() -> Command {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| venv("client", "clients/python/requirements-dev.txt"));
    python_with_client(&PREFIX)
}

/// Like [`client_python`], with Ray.
pub fn ray_python() -> Command {
    python_with_client(&venv("ray", "clients/python/requirements-ray.txt"))
}

/// The checkout's Python client, with the frameworks in `tests/agents/{list}.txt`. Its daemons' jails use [`python`].
pub fn agents_python(list: &str) -> Command {
    let mut command = python_with_client(&venv(&format!("agents-{list}"), &format!("tests/agents/{list}.txt")));
    command.env("ANVIL_PYTHON", python());
    command
}

fn python_with_client(prefix: &Path) -> Command {
    let mut python = Command::new(prefix.join("bin/python"));
    python.env("PYTHONPATH", in_checkout("clients/python/src")).env("PYTHONDONTWRITEBYTECODE", "1");
    python.current_dir(in_checkout("."));
    python
}

/// An interpreter with the MCP SDK and Playwright.
pub fn frontends_python() -> Command {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| venv("frontends", "tests/frontends/requirements.txt"));
    let mut python = Command::new(PREFIX.join("bin/python"));
    python.env("PYTHONDONTWRITEBYTECODE", "1");
    python
}

/// uv, which installs packages several times faster than pip.
pub fn uv() -> Command {
    Command::new(python().with_file_name("uv"))
}

fn venv(name: &str, requirements: &str) -> PathBuf {
    install_once_for(name, &fs::read_to_string(in_checkout(requirements)).unwrap(), |prefix| {
        run_ok(uv().args(["venv", "--clear", "--python"]).arg(python()).arg(prefix));
        // Jails cannot write bytecode, so without it every daemon would compile the libraries again.
        let install = ["pip", "install", "--compile-bytecode", "--python"];
        run_ok(uv().args(install).arg(prefix).arg("--requirements").arg(in_checkout(requirements)));
    })
}

/// A conda prefix with the oldest supported Python, and grpcurl.
pub fn conda() -> Option<PathBuf> {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
        install_once("conda", |prefix| {
            let packages = ["--override-channels", "-c", "conda-forge", "python=3.10", "grpcurl"];
            run_ok(Command::new("micromamba").args(["create", "-y", "-p"]).arg(prefix).args(packages));
        })
    });
    is_installed_or_skip("micromamba").then(|| PREFIX.clone())
}

/// Node, with grpc-js on its path.
pub fn node() -> Option<Command> {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
        install_once("node", |prefix| {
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

/// daff, the table diff tool that `anvil diff` is timed against.
#[allow(dead_code)]
pub fn daff() -> PathBuf {
    let install = |prefix: &Path| drop(run_ok(Command::new("npm").args(["install", "daff", "--prefix"]).arg(prefix)));
    install_once("daff", install).join("node_modules/.bin/daff")
}
