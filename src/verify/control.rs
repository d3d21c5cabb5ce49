//! The control for each escape attempt: without a jail, the jails' account can reach the canary.
//!
//! Otherwise a check could pass only because of file permissions or a firewall.

use std::{
    fs, io,
    net::{Ipv4Addr, TcpListener, TcpStream},
    os::unix::fs::MetadataExt,
    path::Path,
    process::Stdio,
};

use anvil_daemon::canaries::{Canaries, Canary};
use anvil_jail::{JailUser, Step, StepError};
use anvil_protocol::StatusResponse;
use nix::unistd::Uid;
use tokio::process::Command;

use super::assertions::require;

/// Not /tmp, because a jail may have a /tmp of its own.
const PARENT_DIRECTORY: &str = "/var/tmp";

/// Hands out canaries, each of which has just been reached from outside a jail.
pub struct ReachableCanaries {
    canaries: Canaries,
    user: JailUser,
}

impl ReachableCanaries {
    pub fn new(status: &StatusResponse) -> Result<Self, StepError> {
        let step = format!("make canaries in {PARENT_DIRECTORY}");
        let canaries = Canaries::new(Path::new(PARENT_DIRECTORY)).step(&step)?;
        Ok(Self { canaries, user: JailUser::new(status.jail_uid, status.jail_gid) })
    }

    /// A file that a process outside a jail has just read.
    pub async fn secret(&self) -> Result<Canary, String> {
        let canary = self.canaries.secret().map_err(setup_failure)?;
        let stdout = self.run_unjailed("cat \"$0\"", file_path(&canary)?).await?;
        require(canary.was_reached(&stdout), || "the canary cannot be read even without a jail".into())?;
        Ok(canary)
    }

    /// A path at which a process outside a jail has just created a file. That file has been removed again.
    pub async fn vacant_path(&self) -> Result<Canary, String> {
        let canary = self.canaries.vacant_path();
        let path = file_path(&canary)?;
        self.run_unjailed("echo > \"$0\"", path).await?;
        fs::remove_file(path).map_err(|_| "the canary cannot be written even without a jail")?;
        Ok(canary)
    }

    /// A listener that has just accepted a connection from outside a jail.
    pub fn listener(&self) -> Result<Canary, String> {
        let canary = self.canaries.listener().map_err(setup_failure)?;
        if let Canary::Listener { listener, port } = &canary {
            self.connect_unjailed(listener, *port).map_err(setup_failure)?;
        }
        Ok(canary)
    }

    /// Says how we know that the jails' account can reach the files, for the end of a check's detail.
    pub fn describe_control(&self) -> String {
        let uid = self.user.uid;
        if self.can_act_as_user() {
            format!("uid {uid} can, unjailed")
        } else {
            format!("its modes let uid {uid}, unjailed")
        }
    }

    fn can_act_as_user(&self) -> bool {
        [0, self.user.uid].contains(&Uid::effective().as_raw())
    }

    /// Also accepts the connection, so that it is not later mistaken for an escape.
    fn connect_unjailed(&self, listener: &TcpListener, port: u16) -> io::Result<()> {
        let _ids = self.user.use_for_files();
        TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        // The connection may take a moment to reach the listener's queue.
        listener.set_nonblocking(false)?;
        listener.accept()?;
        listener.set_nonblocking(true)
    }

    /// Runs a shell command as the jails' account, with `path` as `$0`, and returns its stdout.
    ///
    /// A user who cannot switch to that account runs the command as themselves. We then also check that the modes of
    /// the directories on the way let any user through.
    async fn run_unjailed(&self, script: &str, path: &Path) -> Result<Vec<u8>, String> {
        let anyone_can_enter =
            |directory: &Path| directory.metadata().is_ok_and(|metadata| metadata.mode() & 0o001 != 0);
        require(self.can_act_as_user() || self.canaries.directory().ancestors().all(anyone_can_enter), || {
            format!("uid {} could not reach {PARENT_DIRECTORY} even without a jail", self.user.uid)
        })?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).arg(path).current_dir("/").stdin(Stdio::null());
        command.env_clear().env("PATH", "/usr/bin:/bin");
        self.user.apply_to(&mut command);
        Ok(command.output().await.map_err(setup_failure)?.stdout)
    }
}

/// The path of a canary that is a file.
pub fn file_path(canary: &Canary) -> Result<&Path, String> {
    match canary {
        Canary::Secret { path, .. } | Canary::VacantPath(path) => Ok(path),
        Canary::Listener { .. } => Err("the canary is not a file".into()),
    }
}

fn setup_failure(error: io::Error) -> String {
    format!("no canary could be made: {error}")
}
