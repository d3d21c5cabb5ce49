//! Reads the configuration and the profiles: at the start, for a check, and again for a running daemon.

use std::{path::PathBuf, sync::Arc};

use super::{Config, ServeError, connection::Doorkeeper, trust};
use crate::{
    jail::JailUser,
    policy::{Profile, load_profiles},
    runtime::Interpreter,
    supervisor::Supervisor,
};

/// The interpreter, by the name that it was given and as it was found.
pub struct Python {
    pub name: PathBuf,
    pub interpreter: Arc<Interpreter>,
}

impl Python {
    /// This runs the interpreter, so a system daemon first checks all that it would load.
    pub async fn locate(name: PathBuf, user: JailUser, config: &Config) -> Result<Self, ServeError> {
        if config.is_system() {
            trust::check_startup(&name)?;
        }
        Ok(Self { interpreter: Interpreter::locate(&name, user).await?.into(), name })
    }
}

pub fn trusted_profiles(config: &Config, python: Option<&Python>) -> Result<Vec<Arc<Profile>>, ServeError> {
    let profiles = load_profiles(config.profiles.as_deref())?;
    if let Some(python) = python.filter(|_| config.is_system()) {
        trust::check_policy(config, &profiles)?;
        trust::check_installation(&python.name, &python.interpreter)?;
    }
    Ok(profiles)
}

/// Fails as a start with this configuration would, short of probing for a rung. Gives the profiles' names.
pub async fn check(config: &Config, python: Option<PathBuf>) -> Result<Vec<String>, ServeError> {
    let user = JailUser::choose(config.jail_user.as_deref())?;
    let python = match python {
        Some(name) => Some(Python::locate(name, user, config).await?),
        None => None,
    };
    Ok(trusted_profiles(config, python.as_ref())?.iter().map(|profile| profile.name.clone()).collect())
}

pub struct Reloader {
    /// As the daemon was started with it.
    pub config: Config,
    pub python: Python,
    pub supervisor: Arc<Supervisor>,
    pub doorkeeper: Doorkeeper,
}

impl Reloader {
    /// Changes nothing unless all of it is in order. Gives the keys that must wait for a restart.
    pub fn reload(&self, uid: Option<u32>) -> Result<Vec<&'static str>, ServeError> {
        let loaded = self.config.load_again().map_err(ServeError::from).and_then(|config| {
            self.supervisor.reload(&trusted_profiles(&config, Some(&self.python))?, &config.settings());
            self.doorkeeper.admit(config.allow.clone());
            Ok(self.config.fixed_keys_changed_in(&config))
        });
        match &loaded {
            Ok(fixed) => tracing::info!(uid, needs_restart = ?fixed, "reloaded the configuration"),
            Err(error) => tracing::error!(uid, %error, "kept the old configuration"),
        }
        loaded
    }
}
