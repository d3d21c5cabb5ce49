//! The operator's configuration file.

use std::{
    fs, io,
    num::{NonZeroU16, NonZeroU32, NonZeroUsize},
    path::{Path, PathBuf},
    time::Duration,
};

use nix::unistd::Uid;
use serde::Deserialize;

use crate::{
    jail,
    policy::{Callers, MB, Rung},
    supervisor::{Quota, Quotas, Settings},
};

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
    pub isolation: Option<Rung>,
    allow_rlimit_only: bool,
    max_running: Option<NonZeroU16>,
    max_running_per_user: Option<NonZeroU16>,
    max_queued_per_user: Option<u16>,
    max_sessions_per_user: Option<u16>,
    memory_budget_mb: Option<NonZeroU32>,
    max_queued: Option<u16>,
    waiting_workers: Option<NonZeroU16>,
    max_sessions: Option<u16>,
    session_idle_seconds: Option<NonZeroU32>,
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
    pub(super) fn load_again(&self) -> Result<Self, ConfigError> {
        match (&self.sought, &self.file) {
            (Some(path), _) => Self::load_if_present(path),
            (None, file) => file.as_deref().map_or_else(|| Ok(Self::default()), Self::load),
        }
    }

    /// The keys that differ in `new`, and that a running daemon cannot change.
    pub(super) fn fixed_keys_changed_in(&self, new: &Self) -> Vec<&'static str> {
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

    /// Those to try, the best first. Naming `rlimit-only` is opting in to it.
    pub(super) fn rungs(&self, forced: Option<Rung>) -> Vec<Rung> {
        let last_resort = self.allow_rlimit_only.then_some(Rung::RlimitOnly);
        forced
            .or(self.isolation)
            .map_or_else(|| jail::LADDER.iter().copied().chain(last_resort).collect(), |rung| vec![rung])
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

    pub(super) fn settings(&self) -> Settings {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get) as u32;
        // No one user of a shared daemon can take all of anything.
        let quota = |total: u32, per_user: Option<u16>| Quota {
            total,
            per_user: per_user.map_or(if self.is_shared() { total.div_ceil(2) } else { total }, u32::from),
        };
        let budget = self.memory_budget_mb.map(|megabytes| u64::from(megabytes.get()) * MB);
        Settings {
            quotas: Quotas {
                running: quota(
                    self.max_running.map_or(cores.max(8), |count| count.get().into()),
                    self.max_running_per_user.map(NonZeroU16::get),
                ),
                queued: quota(self.max_queued.unwrap_or(256).into(), self.max_queued_per_user),
                sessions: quota(self.max_sessions.unwrap_or(256).into(), self.max_sessions_per_user),
                memory_bytes: budget.or(jail::total_memory_bytes().map(|total| total / 4 * 3)).unwrap_or(u64::MAX),
            },
            waiting_workers: self.waiting_workers.map_or(4, |count| count.get().into()),
            session_idle_limit: Duration::from_secs(self.session_idle_seconds.map_or(3600, |count| count.get().into())),
        }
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
