//! Where a user's own daemon, environment and runs live.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anvil_guest::Environment;
use anvil_policy::{Config, ModelConfig};
use etcetera::base_strategy::{BaseStrategy, Xdg};
use nix::unistd::Uid;

use crate::ClientError;

pub const SYSTEM_SOCKET: &str = if cfg!(target_os = "macos") { "/var/run/anvil.sock" } else { "/run/anvil/anvil.sock" };

pub struct Places(Xdg);

impl Places {
    pub fn find() -> Result<Self, ClientError> {
        Xdg::new().map(Self).map_err(|_| ClientError::NoHome)
    }

    pub fn config(&self) -> PathBuf {
        self.0.config_dir().join("anvil/config.toml")
    }

    pub fn model(&self) -> Result<ModelConfig, ClientError> {
        Ok(Config::load_if_present(&self.config())?.model)
    }

    pub fn environment(&self) -> Environment {
        Environment::at(self.0.data_dir().join("anvil/env"))
    }

    pub fn socket(&self) -> PathBuf {
        self.runtime_path().join("anvil.sock")
    }

    /// The socket's directory, created private.
    pub fn runtime(&self) -> Result<PathBuf, ClientError> {
        private(self.runtime_path())
    }

    /// Holds the daemon's log and the store of runs. Created private.
    pub fn state(&self) -> Result<PathBuf, ClientError> {
        private(self.state_path())
    }

    fn state_path(&self) -> PathBuf {
        self.0.state_dir().unwrap_or_else(|| self.0.data_dir()).join("anvil")
    }

    fn runtime_path(&self) -> PathBuf {
        self.0.runtime_dir().map_or_else(|| self.state_path(), |directory| directory.join("anvil"))
    }
}

fn private(path: PathBuf) -> Result<PathBuf, ClientError> {
    match make_private(&path) {
        Ok(()) => Ok(path),
        Err(cause) => Err(ClientError::Output { path, cause }),
    }
}

fn make_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    if path.metadata()?.uid() != Uid::effective().as_raw() {
        return Err(io::Error::other("it belongs to another user"));
    }
    fs::set_permissions(path, Permissions::from_mode(0o700))
}
