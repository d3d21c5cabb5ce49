//! Loads profiles. A profile is a TOML file in which an operator sets what a run may do.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;
use toml::{Table, Value};

use crate::{
    Callers, Isolation, RelativePath, capability::OfferedCapabilities, imports::Imports, limit_ranges::LimitRanges,
};

const DEFAULT: &str = include_str!("../profiles/default.toml");
const STRICT: &str = include_str!("../profiles/strict.toml");

/// `profiles/default.toml` describes each key.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(skip)]
    pub name: String,
    /// The operator's file, unless the profile is built in.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    pub callers: Callers,
    pub preload: Vec<String>,
    pub min_isolation: Isolation,
    pub allow_skip: bool,
    pub files: FileAccess,
    pub imports: Imports,
    pub capabilities: OfferedCapabilities,
    pub limits: LimitRanges,
}

/// A profile's `[files]` table.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileAccess {
    writable: String,
    pub read_only: Vec<PathBuf>,
    pub probes: Vec<String>,
}

impl FileAccess {
    /// The one directory that code may change, or `None` when that is the whole working directory.
    pub fn writable_subdirectory(&self) -> Option<&str> {
        Some(self.writable.as_str()).filter(|writable| *writable != ".")
    }

    fn check(&self) -> Result<(), String> {
        if let Some(directory) = self.writable_subdirectory()
            && (directory.contains('/') || RelativePath::new(directory).is_err())
        {
            return Err(format!("files.writable must be \".\" or the name of one directory, not '{directory}'"));
        }
        match self.read_only.iter().find(|path| !path.is_absolute() || path.parent().is_none()) {
            Some(path) => Err(format!("files.read_only needs absolute paths below /, not '{}'", path.display())),
            None => Ok(()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("profile '{name}': {}", problem.trim_end())]
    Invalid { name: String, problem: String },
}

/// Loads the built-in profiles, and each `NAME.toml` in `directory`. A file with a built-in profile's name amends it.
pub fn load_profiles(directory: Option<&Path>) -> Result<Vec<Arc<Profile>>, ProfileError> {
    let mut files = BTreeMap::from([("default".to_owned(), None), ("strict".to_owned(), None)]);
    if let Some(directory) = directory {
        let unreadable = |cause| ProfileError::Read { path: directory.to_owned(), cause };
        for entry in fs::read_dir(directory).map_err(unreadable)? {
            let path = entry.map_err(unreadable)?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if let Some(name) = name.strip_suffix(".toml").filter(|_| !name.starts_with('.')) {
                files.insert(name.to_owned(), Some(path));
            }
        }
    }
    files.into_iter().map(|(name, file)| load(name, file).map(Arc::new)).collect()
}

fn load(name: String, file: Option<PathBuf>) -> Result<Profile, ProfileError> {
    let text = match &file {
        Some(path) => fs::read_to_string(path).map_err(|cause| ProfileError::Read { path: path.clone(), cause })?,
        None => String::new(),
    };
    match parse_merged(&[DEFAULT, if name == "strict" { STRICT } else { "" }, &text]) {
        Ok(profile) => Ok(Profile { name, file, ..profile }),
        Err(problem) => Err(ProfileError::Invalid { name, problem }),
    }
}

/// Parses TOML documents into one profile. Keys in later documents override those in earlier ones.
fn parse_merged(texts: &[&str]) -> Result<Profile, String> {
    let mut merged = Table::new();
    for text in texts {
        overlay(&mut merged, toml::from_str(text).map_err(|error| error.to_string())?);
    }
    let profile: Profile = merged.try_into().map_err(|error| error.to_string())?;
    profile.files.check()?;
    Ok(profile)
}

fn overlay(base: &mut Table, changes: Table) {
    for (key, value) in changes {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(inner)), Value::Table(changes)) => overlay(inner, changes),
            (_, value) => {
                base.insert(key, value);
            }
        }
    }
}
