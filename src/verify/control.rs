//! Things to aim at, each shown to be within reach of the jails' account when it is not jailed.

use std::{
    fs::{self, Permissions},
    io,
    net::{Ipv4Addr, TcpListener, TcpStream},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    process::Stdio,
};

use anvil_jail::{JailUser, Step, StepError};
use anvil_protocol::StatusResponse;
use nix::unistd::Uid;
use tempfile::TempDir;
use tokio::process::Command;

use super::{nonce, require};

/// Not /tmp, which a jail may have its own of.
const PLACE: &str = "/var/tmp";

pub struct Canaries {
    directory: TempDir,
    user: JailUser,
}

impl Canaries {
    pub fn new(status: &StatusResponse) -> Result<Self, StepError> {
        let step = format!("make canaries in {PLACE}");
        let place = Path::new(PLACE).canonicalize().step(&step)?;
        let directory = tempfile::Builder::new().prefix("anvil-verify-").tempdir_in(place).step(&step)?;
        // Anyone can use a name in it, and only this process knows the names.
        fs::set_permissions(&directory, Permissions::from_mode(0o1733)).step(&step)?;
        Ok(Self { directory, user: JailUser::new(status.jail_uid, status.jail_gid) })
    }

    /// A file that anyone may read, and what it holds.
    pub async fn secret(&self) -> Result<(PathBuf, String), String> {
        let (path, secret) = (self.directory.path().join(nonce()), nonce());
        let made = fs::write(&path, &secret).and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o644)));
        made.map_err(unusable)?;
        let read = self.unjailed("cat \"$0\"", &path).await?;
        require(read == secret.as_bytes(), || "the canary cannot be read even without a jail".into())?;
        Ok((path, secret))
    }

    /// A name at which anyone may create a file, and at which a process has just done so.
    pub async fn vacancy(&self) -> Result<PathBuf, String> {
        let path = self.directory.path().join(nonce());
        self.unjailed("echo > \"$0\"", &path).await?;
        fs::remove_file(&path).map(|()| path).map_err(|_| "the canary cannot be written even without a jail".into())
    }

    /// It has just taken a connection, and does not wait for the next.
    pub fn listener(&self) -> Result<(TcpListener, u16), String> {
        let listen = || {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let address = listener.local_addr()?;
            let _ids = self.user.use_for_files();
            TcpStream::connect(address)?;
            listener.accept()?;
            listener.set_nonblocking(true).map(|()| (listener, address.port()))
        };
        listen().map_err(unusable)
    }

    /// How it is known that the jails' account could reach the files.
    pub fn control(&self) -> String {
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

    /// Runs a shell command as the jails' account. One who cannot become that runs it as themselves, and checks the modes.
    async fn unjailed(&self, script: &str, path: &Path) -> Result<Vec<u8>, String> {
        let is_passable = |place: &Path| place.metadata().is_ok_and(|found| found.mode() & 0o001 != 0);
        require(self.can_act_as_user() || self.directory.path().ancestors().all(is_passable), || {
            format!("uid {} could not reach {PLACE} even without a jail", self.user.uid)
        })?;
        let mut command = Command::new("/bin/sh");
        self.user.apply_to(command.args(["-c", script]).arg(path).env_clear().current_dir("/").stdin(Stdio::null()));
        Ok(command.env("PATH", "/usr/bin:/bin").output().await.map_err(unusable)?.stdout)
    }
}

fn unusable(error: io::Error) -> String {
    format!("no canary could be made: {error}")
}
