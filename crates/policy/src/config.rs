//! The operator's configuration file.

use std::{
    fs, io,
    num::{NonZeroU16, NonZeroU32},
    path::{Path, PathBuf},
};

use nix::unistd::Uid;
use serde::Deserialize;

use crate::{Callers, Isolation, MB};

/// The contents of `config.toml`. Each field that serde reads is a key of that file.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// The file that was read, if there was one.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    /// The path given to `load_if_present`. A reload looks there again, since the file may have appeared or gone.
    #[serde(skip)]
    optional_path: Option<PathBuf>,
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
    pub learned_templates: Option<u16>,
    pub template_idle_seconds: Option<NonZeroU32>,
    pub max_sessions: Option<u16>,
    pub session_idle_seconds: Option<NonZeroU32>,
    /// The size limit of the client's store of runs. The daemon does not use it.
    store_mb: Option<NonZeroU32>,
    /// The model that `anvil ask` calls. The daemon does not use it.
    pub model: ModelConfig,
}

/// The `[model]` table. It does not implement `Debug`, so that the API key cannot end up in a log.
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
    /// Reads `path`. Relative paths in the file start at the file's directory, and so does the default `profiles/`.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let unreadable = |cause| ConfigError::Read { path: path.to_owned(), cause };
        let path = std::path::absolute(path).map_err(unreadable)?;
        let text = fs::read_to_string(&path).map_err(unreadable)?;
        let config: Self = toml::from_str(&text)
            .map_err(|cause| ConfigError::Invalid { path: path.clone(), cause: describe_parse_error(&cause, &text) })?;
        let config = config.relative_to(path.parent().unwrap_or(&path));
        Ok(Self { file: Some(path), ..config })
    }

    /// Like `load`, but a missing file gives the default configuration.
    pub fn load_if_present(path: &Path) -> Result<Self, ConfigError> {
        let config =
            if path.exists() { Self::load(path)? } else { Self::default().relative_to(path.parent().unwrap_or(path)) };
        Ok(Self { optional_path: Some(path.to_owned()), ..config })
    }

    /// Reads the same file again.
    pub fn reload(&self) -> Result<Self, ConfigError> {
        match (&self.optional_path, &self.file) {
            (Some(path), _) => Self::load_if_present(path),
            (None, Some(file)) => Self::load(file),
            (None, None) => Ok(Self::default()),
        }
    }

    /// The keys that differ in `new`, and that a running daemon cannot change.
    pub fn keys_needing_restart(&self, new: &Self) -> Vec<&'static str> {
        let keys = [
            ("python", self.python != new.python),
            ("jail_user", self.jail_user != new.jail_user),
            ("isolation", self.isolation != new.isolation),
            ("allow_rlimit_only", self.allow_rlimit_only != new.allow_rlimit_only),
            // A private daemon's socket has mode 0600, which would still keep the new callers out.
            ("allow", !self.is_shared() && new.is_shared()),
        ];
        keys.into_iter().filter(|(_, has_changed)| *has_changed).map(|(key, _)| key).collect()
    }

    fn relative_to(self, directory: &Path) -> Self {
        // A bare name is looked up in PATH.
        let python = self.python.map(|python| if python.iter().count() > 1 { directory.join(python) } else { python });
        let default_profiles = Some(directory.join("profiles")).filter(|profiles| profiles.is_dir());
        Self { python, profiles: self.profiles.map(|profiles| directory.join(profiles)).or(default_profiles), ..self }
    }

    /// The interpreter that `ANVIL_PYTHON` names, or else the one that the `python` key names.
    pub fn configured_python(&self) -> Option<PathBuf> {
        std::env::var_os("ANVIL_PYTHON").filter(|name| !name.is_empty()).map(PathBuf::from).or(self.python.clone())
    }

    pub fn store_bytes(&self) -> u64 {
        self.store_mb.map_or(2048, |megabytes| u64::from(megabytes.get())) * MB
    }

    /// Whether the daemon serves other users besides its own.
    pub fn is_shared(&self) -> bool {
        !self.allow.is_empty()
    }

    /// Whether this is a system daemon: one that runs as root and serves other users.
    pub fn is_system(&self) -> bool {
        self.is_shared() && Uid::effective().is_root()
    }
}

/// The TOML parser's message quotes the faulty line. If that line might hold a credential, this leaves the quote out.
pub(crate) fn describe_parse_error(error: &toml::de::Error, text: &str) -> String {
    let line = error.span().and_then(|span| text.get(..span.start)).map_or(0, |before| before.matches('\n').count());
    match text.lines().nth(line).map(str::to_lowercase) {
        Some(faulty) if ["key", "token", "secret", "value", "proxy"].iter().any(|word| faulty.contains(word)) => {
            format!("line {}: {}", line + 1, error.message())
        }
        _ => error.to_string().trim_end().to_owned(),
    }
}
