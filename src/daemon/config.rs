//! The operator's configuration file.

use std::{
    fs, io,
    num::{NonZeroU16, NonZeroU32, NonZeroUsize},
    path::{Path, PathBuf},
    time::Duration,
};

use nix::unistd::Uid;
use serde::Deserialize;

use crate::{policy::Callers, supervisor::Settings};

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    #[serde(skip)]
    pub file: Option<PathBuf>,
    python: Option<PathBuf>,
    /// A directory of profiles.
    pub profiles: Option<PathBuf>,
    /// Who may call, besides the daemon's own user.
    pub allow: Callers,
    pub jail_user: Option<String>,
    max_running: Option<NonZeroU16>,
    max_queued: Option<u16>,
    waiting_workers: Option<NonZeroU16>,
    max_sessions: Option<u16>,
    session_idle_seconds: Option<NonZeroU32>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{}: {}", path.display(), cause.to_string().trim_end())]
    Invalid { path: PathBuf, cause: Box<toml::de::Error> },
}

impl Config {
    /// Reads `path`. Relative paths in it start at its directory, as does the default directory of profiles.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let unreadable = |cause| ConfigError::Read { path: path.to_owned(), cause };
        let path = std::path::absolute(path).map_err(unreadable)?;
        let text = fs::read_to_string(&path).map_err(unreadable)?;
        let config: Self =
            toml::from_str(&text).map_err(|cause| ConfigError::Invalid { path: path.clone(), cause: cause.into() })?;
        let config = config.relative_to(path.parent().unwrap_or(&path));
        Ok(Self { file: Some(path), ..config })
    }

    /// Like `load`, but a missing file means every default.
    pub fn load_if_present(path: &Path) -> Result<Self, ConfigError> {
        if path.exists() { Self::load(path) } else { Ok(Self::default().relative_to(path.parent().unwrap_or(path))) }
    }

    fn relative_to(self, directory: &Path) -> Self {
        // A bare name is looked up in PATH.
        let python = self.python.map(|python| if python.iter().count() > 1 { directory.join(python) } else { python });
        let beside = Some(directory.join("profiles")).filter(|profiles| profiles.is_dir());
        Self { python, profiles: self.profiles.map(|profiles| directory.join(profiles)).or(beside), ..self }
    }

    /// The interpreter that the environment or this file names.
    pub fn named_python(&self) -> Option<PathBuf> {
        std::env::var_os("ANVIL_PYTHON").filter(|name| !name.is_empty()).map(PathBuf::from).or(self.python.clone())
    }

    pub fn is_shared(&self) -> bool {
        !self.allow.is_empty()
    }

    /// Root serving others.
    pub fn is_system(&self) -> bool {
        self.is_shared() && Uid::effective().is_root()
    }

    pub(super) fn settings(&self) -> Settings {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get) as u32;
        Settings {
            max_running: self.max_running.map_or(cores.max(8), |count| count.get().into()),
            max_queued: self.max_queued.unwrap_or(256).into(),
            waiting_workers: self.waiting_workers.map_or(4, |count| count.get().into()),
            max_sessions: self.max_sessions.unwrap_or(64).into(),
            session_idle_limit: Duration::from_secs(self.session_idle_seconds.map_or(3600, |count| count.get().into())),
        }
    }
}
