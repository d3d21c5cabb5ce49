//! Where a user's own configuration, daemon, Python environment and runs are, following the XDG base directories.

use std::{
    env,
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::{
        fs::{DirBuilderExt, MetadataExt, PermissionsExt},
        net::UnixStream,
    },
    path::{Path, PathBuf},
};

use anvil_guest::Environment;
use anvil_policy::{Config, ModelConfig};
use etcetera::base_strategy::{BaseStrategy, Xdg};
use nix::unistd::Uid;

use crate::ClientError;

/// The socket of a daemon that serves all users.
pub const SYSTEM_SOCKET: &str = if cfg!(target_os = "macos") { "/var/run/anvil.sock" } else { "/run/anvil/anvil.sock" };

/// The current user's directories.
pub struct UserDirs(Xdg);

impl UserDirs {
    pub fn find() -> Result<Self, ClientError> {
        Xdg::new().map(Self).map_err(|_| ClientError::NoHome)
    }

    /// The path of the configuration file, which need not exist.
    pub fn config(&self) -> PathBuf {
        self.0.config_dir().join("anvil/config.toml")
    }

    /// Reads the `[model]` section of the configuration.
    pub fn model(&self) -> Result<ModelConfig, ClientError> {
        Ok(Config::load_if_present(&self.config())?.model)
    }

    /// The private Python environment, which need not have been built yet.
    pub fn environment(&self) -> Environment {
        Environment::at(self.0.data_dir().join("anvil/env"))
    }

    /// The socket of the user's own daemon.
    pub fn socket(&self) -> PathBuf {
        self.runtime_path().join("anvil.sock")
    }

    /// The socket's directory. It is created if need be, and only the user can enter it.
    pub fn runtime(&self) -> Result<PathBuf, ClientError> {
        private_directory(self.runtime_path())
    }

    /// The directory of the daemon's log and the store. It is created if need be, and only the user can enter it.
    pub fn state(&self) -> Result<PathBuf, ClientError> {
        private_directory(self.state_path())
    }

    /// The directory that stands in for `XDG_STATE_HOME`, if that variable is not set.
    pub fn implied_state_home(&self) -> Option<PathBuf> {
        self.0.state_dir().filter(|_| !env::var_os("XDG_STATE_HOME").is_some_and(|path| Path::new(&path).is_absolute()))
    }

    /// What `XDG_RUNTIME_DIR` is in the user's login session, for a process that was started without that variable.
    /// `None` if the socket has a place already: a variable chooses it, or a daemon is listening there.
    pub fn login_runtime_dir(&self) -> Option<PathBuf> {
        let has_variable = self.0.runtime_dir().is_some() || self.implied_state_home().is_none();
        if has_variable || UnixStream::connect(self.socket()).is_ok() {
            return None;
        }
        let uid = Uid::effective().as_raw();
        let directory = PathBuf::from(format!("/run/user/{uid}"));
        directory.metadata().is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == uid).then_some(directory)
    }

    fn state_path(&self) -> PathBuf {
        self.0.state_dir().unwrap_or_else(|| self.0.data_dir()).join("anvil")
    }

    fn runtime_path(&self) -> PathBuf {
        self.0.runtime_dir().map_or_else(|| self.state_path(), |directory| directory.join("anvil"))
    }
}

fn private_directory(path: PathBuf) -> Result<PathBuf, ClientError> {
    match make_private(&path) {
        Ok(()) => Ok(path),
        Err(cause) => Err(ClientError::Output { path, cause }),
    }
}

fn make_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let metadata = path.metadata()?;
    if metadata.uid() != Uid::effective().as_raw() {
        return Err(io::Error::other("it belongs to another user"));
    }
    if metadata.mode() & 0o7777 == 0o700 { Ok(()) } else { fs::set_permissions(path, Permissions::from_mode(0o700)) }
}
