//! Reads the configuration and the profiles: at the start, for a check, and again for a running daemon.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anvil_guest::Interpreter;
use anvil_jail::{JailUser, Step};
use anvil_policy::{Config, Profile, load_profiles};

use crate::{ServeError, server::connection::Doorkeeper, settings::settings, supervisor::Supervisor, trust};

const LOCATE_DEADLINE: Duration = Duration::from_secs(60);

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
        let step = format!("ask the interpreter {} where it lives", name.display());
        let path = which::which(&name).map_err(|_| "there is no such program").step(&step)?;
        let running = anvil_jail::run_unprivileged(user, &path, &Interpreter::LOCATE_ARGS);
        let output = tokio::time::timeout(LOCATE_DEADLINE, running).await.step(&step)??;
        Ok(Self { interpreter: Interpreter::from_output(&output).step(&step)?.into(), name })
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

/// Fails as a start with this configuration would, short of probing for a isolation. Gives the profiles' names.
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
            self.supervisor.reload(&trusted_profiles(&config, Some(&self.python))?, &settings(&config));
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
