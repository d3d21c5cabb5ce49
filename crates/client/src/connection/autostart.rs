//! Starts the user's own daemon.

use std::{
    env,
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anvil_guest::Progress;
use anvil_policy::Config;
use tokio::process::{Child, Command};

use crate::{
    Client, ClientError, Places,
    liveness::{SECONDS_TO_ANSWER, seconds},
};

const POLL: Duration = Duration::from_millis(10);
const EXIT_DEADLINE: Duration = Duration::from_secs(2);
const IDLE_EXIT_SECONDS: &str = "900";
/// All that the daemon inherits: what it needs to find its configuration, its interpreter and a place for files.
const INHERITED: [&str; 4] = ["HOME", "PATH", "TMPDIR", "XDG_CONFIG_HOME"];

/// The interpreter that is named or configured, or else the private environment's, which is built if need be.
pub fn choose_python(named: Option<PathBuf>, config: &Config, progress: Progress) -> Result<PathBuf, ClientError> {
    if let Some(python) = named.or_else(|| config.named_python()) {
        return Ok(which::which(&python).unwrap_or(python));
    }
    if config.is_system() {
        return Err(ClientError::SystemNeedsPython);
    }
    let environment = Places::find()?.environment();
    if !environment.is_ready() {
        environment.install(&[], progress)?;
    }
    Ok(environment.python())
}

pub async fn start(progress: Progress<'_>) -> Result<Client, ClientError> {
    let places = Places::find()?;
    let python = choose_python(None, &Config::load_if_present(&places.config())?, progress)?;
    let (socket, log) = (places.socket(), places.state()?.join("daemon.log"));
    let lock = take_turn(&places.runtime()?.join("start.lock"), &socket).await?;
    let mut started = None;
    if !is_listening(&socket) {
        progress("Starting the daemon");
        let daemon = started.insert(spawn(&socket, &python, &log).map_err(failed)?);
        let pid = daemon.id();
        tokio::select! {
            () = until(|| is_listening(&socket)) => {}
            _ = daemon.wait() => return Err(last_words(&log)),
            () = seconds(SECONDS_TO_ANSWER) => return Err(ClientError::Unresponsive { socket, pid }),
        }
    }
    drop(lock);
    match Client::connect(&socket).await {
        Err(ClientError::NotListening(_) | ClientError::Lost) => {
            // It closes its socket before it says why.
            if let Some(mut daemon) = started {
                let _ = tokio::time::timeout(EXIT_DEADLINE, daemon.wait()).await;
            }
            Err(last_words(&log))
        }
        connected => connected,
    }
}

fn failed(error: io::Error) -> ClientError {
    ClientError::DidNotStart(error.to_string())
}

/// Waits until this client holds the lock, or another has started the daemon.
async fn take_turn(path: &Path, socket: &Path) -> Result<File, ClientError> {
    let mut lock = File::options().append(true).create(true).open(path).map_err(failed)?;
    let is_free = || !matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
    tokio::select! {
        () = until(|| is_free() || is_listening(socket)) => {}
        () = seconds(SECONDS_TO_ANSWER) => {
            let noted = || fs::read_to_string(path).ok()?.parse().ok();
            return Err(ClientError::StartLocked { pid: anvil_jail::lock_holder(&lock).or_else(noted), lock: path.to_owned() });
        }
    }
    // For where the kernel does not say who holds a lock.
    let _ = lock.set_len(0).and_then(|()| write!(lock, "{}", std::process::id()));
    Ok(lock)
}

async fn until(holds: impl Fn() -> bool) {
    while !holds() {
        tokio::time::sleep(POLL).await;
    }
}

fn is_listening(socket: &Path) -> bool {
    std::os::unix::net::UnixStream::connect(socket).is_ok()
}

fn spawn(socket: &Path, python: &Path, log: &Path) -> io::Result<Child> {
    let mut daemon = Command::new(env::current_exe()?);
    daemon.args(["serve", "--detach", "--idle-exit", IDLE_EXIT_SECONDS]);
    daemon.arg("--socket").arg(socket).arg("--python").arg(python).arg("--log").arg(log);
    daemon.env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?)))).current_dir("/");
    daemon.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(log)?).spawn()
}

/// Why a daemon that has exited did not start.
fn last_words(log: &Path) -> ClientError {
    match fs::read_to_string(log) {
        Ok(said) => ClientError::DidNotStart(said.rsplit_once("anvil: ").map_or(&*said, |(_, why)| why).trim().into()),
        Err(error) => failed(error),
    }
}
