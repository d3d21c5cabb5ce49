//! A user whose daemon starts on demand.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use super::{ANVIL, anvil_at, run_with_input, tools, world_writable_dir, write};

/// The home directory of a user who has never run Anvil. Dropping it stops the user's daemon.
pub struct NewUser(TempDir);

impl NewUser {
    pub fn new() -> Self {
        Self(world_writable_dir())
    }

    /// A user who has configured an interpreter, so that no environment is built.
    pub fn with_python() -> Self {
        let user = Self::new();
        write(user.path("config/anvil/config.toml"), format!("python = {:?}", tools::python()));
        write(user.path("config/anvil/profiles/default.toml"), "preload = []");
        user
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn anvil(&self, args: &[&str]) -> Command {
        let mut command = anvil_at(Path::new(ANVIL), self.0.path());
        command.args(args);
        command
    }

    pub fn daemon_pid(&self) -> u32 {
        run_with_input(&mut self.anvil(&["status", "--json"]), "").json()["pid"].as_u64().unwrap() as u32
    }
}

impl Drop for NewUser {
    fn drop(&mut self) {
        run_with_input(&mut self.anvil(&["stop"]), "");
    }
}
