//! Starts the user's own daemon.

use std::{
    env,
    fs::{self, File},
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use tokio::process::Command;

use super::{Client, ClientError, Places};
use crate::{daemon::Config, runtime::Progress};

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
    let failed = |error: std::io::Error| ClientError::DidNotStart(error.to_string());
    let places = Places::find()?;
    let python = choose_python(None, &Config::load_if_present(&places.config())?, progress)?;
    let lock = File::create(places.runtime()?.join("start.lock")).map_err(failed)?;
    lock.lock().map_err(failed)?;
    let socket = places.socket();
    if let Ok(started_meanwhile) = Client::connect(&socket).await {
        return Ok(started_meanwhile);
    }

    progress("Starting the daemon");
    let log = places.state()?.join("daemon.log");
    let mut daemon = Command::new(env::current_exe().map_err(failed)?);
    daemon
        .args(["serve", "--detach", "--idle-exit", IDLE_EXIT_SECONDS])
        .arg("--socket")
        .arg(&socket)
        .arg("--python")
        .arg(python);
    daemon.env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?)))).current_dir("/");
    daemon.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log).map_err(failed)?);
    let mut daemon = daemon.spawn().map_err(failed)?;
    loop {
        match Client::connect(&socket).await {
            Err(ClientError::NotListening(_) | ClientError::Lost) => {
                tokio::time::sleep(Duration::from_millis(10)).await
            }
            connected => return connected,
        }
        if daemon.try_wait().map_err(failed)?.is_some() {
            let said = fs::read_to_string(&log).map_err(failed)?;
            return Err(ClientError::DidNotStart(
                said.rsplit_once("anvil: ").map_or(&*said, |(_, why)| why).trim().into(),
            ));
        }
    }
}
