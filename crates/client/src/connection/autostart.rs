//! Starts the user's own daemon when none is running.

use std::{
    env,
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anvil_guest::{Progress, ProgressLine};
use anvil_policy::Config;
use procfs_core::{FromRead, LockType, Locks};
use semver::Version;
use tokio::process::{Child, Command};

use super::{
    Client,
    liveness::{SECONDS_TO_ANSWER, sleep_running_seconds},
};
use crate::{ClientError, UserDirs};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const IDLE_EXIT_SECONDS: &str = "900";
/// The daemon inherits only these, to find its configuration, its interpreter and a place for temporary files.
const INHERITED_VARIABLES: [&str; 4] = ["HOME", "PATH", "TMPDIR", "XDG_CONFIG_HOME"];

impl Client {
    /// Like `find`, but starts the user's own daemon if none is running, and refuses a daemon older than this client.
    pub async fn find_or_start(socket: Option<&Path>, progress: Progress<'_>) -> Result<Self, ClientError> {
        let client = match Self::find(socket).await {
            Err(ClientError::NotListening(_) | ClientError::ConnectionLost) if socket.is_none() => {
                start_daemon(progress).await?
            }
            connected => connected?,
        };
        // A daemon may still be running from before an upgrade. It would silently ignore any request field that it
        // does not know, such as a new limit.
        if Version::parse(&client.status.version).ok() < Version::parse(env!("CARGO_PKG_VERSION")).ok() {
            return Err(ClientError::Outdated(client.status.version));
        }
        Ok(client)
    }
}

/// Returns the `named` or configured interpreter, or else that of the private environment, which is built if need be.
pub fn choose_python(named: Option<PathBuf>, config: &Config, progress: Progress) -> Result<PathBuf, ClientError> {
    if let Some(python) = named.or_else(|| config.configured_python()) {
        return Ok(which::which(&python).unwrap_or(python));
    }
    if config.is_system() {
        return Err(ClientError::SystemNeedsPython);
    }
    let environment = UserDirs::find()?.environment();
    environment.prepare(progress)?;
    Ok(environment.python())
}

async fn start_daemon(progress: Progress<'_>) -> Result<Client, ClientError> {
    let dirs = UserDirs::find()?;
    let python = choose_python(None, &Config::load_if_present(&dirs.config())?, progress)?;
    let socket = dirs.socket();
    let log = dirs.state()?.join("daemon.log");
    let lock = lock_startup(&dirs.runtime()?.join("start.lock"), &socket).await?;
    let mut started = None;
    if !is_listening(&socket) {
        progress(ProgressLine::Detail("Starting the daemon"));
        let daemon = started.insert(spawn(&socket, &python, &log).map_err(did_not_start)?);
        let pid = daemon.id();
        tokio::select! {
            () = poll_until(|| is_listening(&socket)) => {}
            _ = daemon.wait() => return Err(startup_error_from_log(&log)),
            () = sleep_running_seconds(SECONDS_TO_ANSWER) => return Err(ClientError::Unresponsive { socket, pid }),
        }
    }
    drop(lock);
    match Client::connect(&socket).await {
        Err(ClientError::NotListening(_) | ClientError::ConnectionLost) => {
            // A failing daemon closes its socket before it logs the error, so wait for it to exit.
            if let Some(mut daemon) = started {
                let _ = tokio::time::timeout(EXIT_TIMEOUT, daemon.wait()).await;
            }
            Err(startup_error_from_log(&log))
        }
        connected => connected,
    }
}

fn did_not_start(error: io::Error) -> ClientError {
    ClientError::DidNotStart(error.to_string())
}

/// Keeps two clients from starting a daemon at once. Returns when this client holds the lock, or when another client
/// has started the daemon.
async fn lock_startup(path: &Path, socket: &Path) -> Result<File, ClientError> {
    let mut lock = File::options().append(true).create(true).open(path).map_err(did_not_start)?;
    let is_free = || !matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
    tokio::select! {
        () = poll_until(|| is_free() || is_listening(socket)) => {}
        () = sleep_running_seconds(SECONDS_TO_ANSWER) => {
            let recorded_pid = || fs::read_to_string(path).ok()?.parse().ok();
            return Err(ClientError::StartLocked { pid: lock_holder(&lock).or_else(recorded_pid), lock: path.to_owned() });
        }
    }
    // Record the pid for the error above, since not every kernel reports who holds a lock.
    let _ = lock.set_len(0).and_then(|()| write!(lock, "{}", std::process::id()));
    Ok(lock)
}

async fn poll_until(condition: impl Fn() -> bool) {
    while !condition() {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn is_listening(socket: &Path) -> bool {
    std::os::unix::net::UnixStream::connect(socket).is_ok()
}

fn spawn(socket: &Path, python: &Path, log: &Path) -> io::Result<Child> {
    let mut daemon = Command::new(env::current_exe()?);
    daemon.args(["serve", "--detach", "--idle-exit", IDLE_EXIT_SECONDS]);
    daemon.arg("--socket").arg(socket).arg("--python").arg(python).arg("--log").arg(log);
    daemon
        .env_clear()
        .envs(INHERITED_VARIABLES.iter().filter_map(|name| Some((name, env::var_os(name)?))))
        .current_dir("/");
    daemon.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(log)?).spawn()
}

/// Quotes the last error in the log of a daemon that has exited. `anvil` begins each error with its own name.
fn startup_error_from_log(log: &Path) -> ClientError {
    match fs::read_to_string(log) {
        Ok(text) => {
            ClientError::DidNotStart(text.rsplit_once("anvil: ").map_or(&*text, |(_, error)| error).trim().into())
        }
        Err(error) => did_not_start(error),
    }
}

/// The process that holds an `flock` on this file. `None` on macOS, and for a process in another pid namespace.
fn lock_holder(file: &File) -> Option<u32> {
    // Only the inode is compared, because on overlayfs `stat` reports a different device than /proc/locks does.
    let inode = file.metadata().ok()?.ino();
    let Locks(locks) = Locks::from_file("/proc/locks").ok()?;
    let on_file = locks.into_iter().filter(|lock| lock.lock_type == LockType::FLock && lock.inode == inode);
    on_file.filter_map(|lock| u32::try_from(lock.pid?).ok()).find(|pid| *pid != 0)
}
