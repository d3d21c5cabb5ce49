//! Anvil re-executes itself for work that needs a process with one thread. Stdin is the helper's channel.

use std::{
    env,
    ffi::OsStr,
    os::{fd::OwnedFd, unix::process::CommandExt},
    path::{Path, PathBuf},
    process::{ExitCode, Stdio},
};

use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::{platform, warden};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Program {
    pub path: PathBuf,
    pub args: Vec<String>,
    pub environment: Vec<(String, String)>,
}

impl Program {
    /// With this process's environment, by which a version manager's shim picks its interpreter.
    pub(super) fn inheriting(path: &Path, args: &[&str]) -> Self {
        let text = |value: &OsStr| value.to_string_lossy().into_owned();
        let environment = env::vars_os().map(|(name, value)| (text(&name), text(&value))).collect();
        Self { path: path.to_owned(), args: args.iter().map(|&arg| arg.to_owned()).collect(), environment }
    }
}

/// Does a helper's job, if this process was started as one.
pub fn run_helper() -> Option<ExitCode> {
    match env::args_os().next()?.to_str()? {
        warden::NAME => Some(warden::main()),
        name => platform::run_own_helper(name),
    }
}

pub(super) fn command(name: &str, channel: OwnedFd) -> Command {
    let mut command = std::process::Command::new(platform::own_binary());
    // In a group of its own, Ctrl-C at the daemon's terminal does not reach it.
    command.arg0(name).env_clear().current_dir("/").process_group(0);
    command.stdin(channel).stdout(Stdio::null()).stderr(Stdio::null());
    let mut command = Command::from(command);
    command.kill_on_drop(true);
    command
}
