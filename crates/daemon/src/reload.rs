//! Reads the configuration, the profiles and what the interpreter has: at the start, for a check, and on a reload.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anvil_guest::Interpreter;
use anvil_jail::{JailUser, Step};
use anvil_policy::{Callers, Config, Profile, load_profiles};
use tokio::sync::Mutex;

use crate::{error::ServeError, settings::Settings, supervisor::Supervisor, trust};

const LOCATE_DEADLINE: Duration = Duration::from_secs(60);

/// The interpreter: the name that the operator gave, and what running it has shown.
pub struct LocatedPython {
    pub name: PathBuf,
    pub interpreter: Arc<Interpreter>,
}

impl LocatedPython {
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

/// Loads the profiles. A system daemon also checks who could have written them and the interpreter.
pub fn trusted_profiles(config: &Config, python: Option<&LocatedPython>) -> Result<Vec<Arc<Profile>>, ServeError> {
    let profiles = load_profiles(config.profiles.as_deref())?;
    if let Some(python) = python.filter(|_| config.is_system()) {
        trust::check_policy(config, &profiles)?;
        trust::check_installation(&python.name, &python.interpreter)?;
    }
    Ok(profiles)
}

/// Checks all that a start would, except which isolation works. Returns the names of the profiles.
pub async fn check(config: &Config, python: Option<PathBuf>) -> Result<Vec<String>, ServeError> {
    let user = JailUser::choose(config.jail_user.as_deref())?;
    let python = match python {
        Some(name) => Some(LocatedPython::locate(name, user, config).await?),
        None => None,
    };
    Ok(trusted_profiles(config, python.as_ref())?.iter().map(|profile| profile.name.clone()).collect())
}

pub struct Reloader {
    /// The configuration that the daemon started with.
    pub config: Config,
    /// The interpreter, as the operator named it.
    pub python: PathBuf,
    pub user: JailUser,
    pub supervisor: Arc<Supervisor>,
    /// Gives the server the new `allow` list.
    pub set_callers: Box<dyn Fn(Callers) + Send + Sync>,
    /// Keeps a slow reload from overwriting a later one.
    pub in_progress: Mutex<()>,
}

impl Reloader {
    /// Changes nothing if any file has an error. Returns the changed keys that take effect only after a restart.
    pub async fn reload(&self, uid: Option<u32>) -> Result<Vec<&'static str>, ServeError> {
        let loaded = self.load_and_apply().await;
        match &loaded {
            Ok(keys) => tracing::info!(uid, needs_restart = ?keys, "reloaded the configuration"),
            Err(error) => tracing::error!(uid, %error, "kept the old configuration"),
        }
        loaded
    }

    async fn load_and_apply(&self) -> Result<Vec<&'static str>, ServeError> {
        let _only_reload = self.in_progress.lock().await;
        let config = self.config.reload()?;
        // Packages may have been added or removed.
        let python = LocatedPython::locate(self.python.clone(), self.user, &config).await?;
        let profiles = trusted_profiles(&config, Some(&python))?;
        self.supervisor.reload(python.interpreter, &profiles, Settings::new(&config));
        (self.set_callers)(config.allow.clone());
        Ok(self.config.keys_needing_restart(&config))
    }
}
