//! Starts helper processes.
//!
//! The daemon has threads, so it can do nothing between `fork` and `exec`. For work that needs a process with one
//! thread, it executes its own binary under another name. The helper's stdin is its channel to the daemon.

use std::{
    env,
    ffi::OsStr,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    process::Stdio,
};

use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::sys;

/// A command line, with all of its environment.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Program {
    pub path: PathBuf,
    pub args: Vec<String>,
    pub environment: Vec<(String, String)>,
}

impl Program {
    /// Keeps this process's environment, which a version manager's shim needs to pick its interpreter.
    pub fn with_own_environment(path: &Path, args: &[&str]) -> Self {
        let text = |value: &OsStr| value.to_string_lossy().into_owned();
        let environment = env::vars_os().map(|(name, value)| (text(&name), text(&value))).collect();
        Self { path: path.to_owned(), args: args.iter().map(|&arg| arg.to_owned()).collect(), environment }
    }
}

/// The command for the helper `name`, with an empty environment. Dropping the child kills it.
pub fn command(name: &str, channel: OwnedFd) -> Command {
    let mut command = Command::new(sys::own_binary());
    // A process group of its own keeps Ctrl-C at the daemon's terminal from reaching the helper.
    command.arg0(name).env_clear().current_dir("/").process_group(0).kill_on_drop(true);
    command.stdin(channel).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// A helper that forks other processes. Dropping this kills it.
#[cfg(target_os = "linux")]
pub struct Server(tokio_util::sync::DropGuard);

#[cfg(target_os = "linux")]
impl Server {
    /// Reaps the helper when it ends, and the children that it leaves in its process group.
    pub fn watch(mut child: tokio::process::Child) -> Self {
        let ended = tokio_util::sync::CancellationToken::new();
        let server = Self(ended.clone().drop_guard());
        tokio::spawn(async move {
            let pid = child.id();
            ended.run_until_cancelled(child.wait()).await;
            ended.cancel();
            let _ = child.kill().await;
            super::reap_process_group(pid).await;
        });
        server
    }

    pub fn has_ended(&self) -> bool {
        self.0.token().is_cancelled()
    }
}
