//! The operator's configuration file.

use std::{
    fs, io,
    num::{NonZeroU16, NonZeroU32},
    path::{Path, PathBuf},
};

use nix::unistd::Uid;
use serde::Deserialize;

use crate::{Callers, Isolation, MB};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    #[serde(skip)]
    pub file: Option<PathBuf>,
    /// Where it was looked for, whether or not it was there.
    #[serde(skip)]
    sought: Option<PathBuf>,
    python: Option<PathBuf>,
    /// A directory of profiles.
    pub profiles: Option<PathBuf>,
    /// Who may call, besides the daemon's own user.
    pub allow: Callers,
    pub jail_user: Option<String>,
    pub isolation: Option<Isolation>,
    pub allow_rlimit_only: bool,
    pub max_running: Option<NonZeroU16>,
    pub max_running_per_user: Option<NonZeroU16>,
    pub max_queued_per_user: Option<u16>,
    pub max_sessions_per_user: Option<u16>,
    pub memory_budget_mb: Option<NonZeroU32>,
    pub max_queued: Option<u16>,
    pub waiting_workers: Option<NonZeroU16>,
    pub max_sessions: Option<u16>,
    pub session_idle_seconds: Option<NonZeroU32>,
    /// For the client.
    store_mb: Option<NonZeroU32>,
    /// Likewise.
    pub model: ModelConfig,
}

/// Not `Debug`, so that the key cannot slip into a log.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ModelConfig {
    pub url: Option<String>,
    pub name: Option<String>,
    pub key: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{}: {cause}", path.display())]
    Invalid { path: PathBuf, cause: String },
}

impl Config {
    /// Reads `path`. Relative paths in it start at its directory, as does the default directory of profiles.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let unreadable = |cause| ConfigError::Read { path: path.to_owned(), cause };
        let path = std::path::absolute(path).map_err(unreadable)?;
        let text = fs::read_to_string(&path).map_err(unreadable)?;
        let config: Self = toml::from_str(&text)
            .map_err(|cause| ConfigError::Invalid { path: path.clone(), cause: explain(&cause, &text) })?;
        let config = config.relative_to(path.parent().unwrap_or(&path));
        Ok(Self { file: Some(path), ..config })
    }

    /// Like `load`, but a missing file means every default.
    pub fn load_if_present(path: &Path) -> Result<Self, ConfigError> {
        let config =
            if path.exists() { Self::load(path)? } else { Self::default().relative_to(path.parent().unwrap_or(path)) };
        Ok(Self { sought: Some(path.to_owned()), ..config })
    }

    /// As its file is now.
    pub fn reload(&self) -> Result<Self, ConfigError> {
        match (&self.sought, &self.file) {
            (Some(path), _) => Self::load_if_present(path),
            (None, file) => file.as_deref().map_or_else(|| Ok(Self::default()), Self::load),
        }
    }

    /// The keys that differ in `new`, and that a running daemon cannot change.
    pub fn keys_needing_restart(&self, new: &Self) -> Vec<&'static str> {
        let keys = [
            ("python", self.python != new.python),
            ("jail_user", self.jail_user != new.jail_user),
            ("isolation", self.isolation != new.isolation),
            ("allow_rlimit_only", self.allow_rlimit_only != new.allow_rlimit_only),
            // The socket's mode still keeps everyone else out.
            ("allow", !self.is_shared() && new.is_shared()),
        ];
        keys.into_iter().filter(|(_, has_changed)| *has_changed).map(|(key, _)| key).collect()
    }

    fn relative_to(self, directory: &Path) -> Self {
        // A bare name is looked up in PATH.
        let python = self.python.map(|python| if python.iter().count() > 1 { directory.join(python) } else { python });
        let beside = Some(directory.join("profiles")).filter(|profiles| profiles.is_dir());
        Self { python, profiles: self.profiles.map(|profiles| directory.join(profiles)).or(beside), ..self }
    }

    /// The interpreter that the environment or this file names.
    pub fn configured_python(&self) -> Option<PathBuf> {
        std::env::var_os("ANVIL_PYTHON").filter(|name| !name.is_empty()).map(PathBuf::from).or(self.python.clone())
    }

    pub fn store_bytes(&self) -> u64 {
        self.store_mb.map_or(2048, |megabytes| u64::from(megabytes.get())) * MB
    }

    pub fn is_shared(&self) -> bool {
        !self.allow.is_empty()
    }

    /// Root serving others.
    pub fn is_system(&self) -> bool {
        self.is_shared() && Uid::effective().is_root()
    }
}

/// The parser's own message quotes the faulty line, which must not be one that may hold the model's key.
fn explain(error: &toml::de::Error, text: &str) -> String {
    let line = error.span().and_then(|span| text.get(..span.start)).map_or(0, |before| before.matches('\n').count());
    match text.lines().nth(line).map(str::to_lowercase) {
        Some(faulty) if faulty.contains("key") || faulty.contains("token") => {
            format!("line {}: {}", line + 1, error.message())
        }
        _ => error.to_string().trim_end().to_owned(),
    }
}
