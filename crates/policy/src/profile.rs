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
    Callers, Isolation, RelativePath, Secrets, capability::OfferedCapabilities, config::describe_parse_error,
    imports::Imports, limit_ranges::LimitRanges,
};

const DEFAULT: &str = include_str!("../profiles/default.toml");
/// Each built-in profile, with what it changes in `DEFAULT`.
const BUILT_IN: [(&str, &str); 3] = [
    ("default", ""),
    ("strict", include_str!("../profiles/strict.toml")),
    ("workbench", include_str!("../profiles/workbench.toml")),
];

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
    pub processes: Processes,
    #[serde(default)]
    pub secrets: Secrets,
    pub limits: LimitRanges,
}

impl Profile {
    /// The built-in profiles that no operator can make allow processes.
    pub const WITHOUT_PROCESSES: [&str; 2] = ["default", "strict"];
}

/// A profile's `[processes]` table.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Processes {
    pub allow: bool,
    /// If processes are allowed, these are moved to `FileAccess::read_only` on loading.
    programs: Vec<PathBuf>,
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
            Some(path) => Err(format!(
                "files.read_only and processes.programs need absolute paths below /, not '{}'",
                path.display()
            )),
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
    let mut files = BTreeMap::from(BUILT_IN.map(|(name, _)| (name.to_owned(), None)));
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
    match parse(&name, &text) {
        Ok(profile) => Ok(Profile { name, file, ..profile }),
        Err(problem) => Err(ProfileError::Invalid { name, problem }),
    }
}

/// `text` is the operator's file. Its keys override those of the built-in profiles.
fn parse(name: &str, text: &str) -> Result<Profile, String> {
    let table = |text| toml::from_str::<Table>(text).map_err(|error| describe_parse_error(&error, text));
    let built_in = BUILT_IN.into_iter().find(|(known, _)| *known == name).unwrap_or_default().1;
    let (mut merged, own) = (table(DEFAULT)?, table(text)?);
    let lists_callers = own.contains_key("callers");
    overlay(&mut merged, table(built_in)?);
    overlay(&mut merged, own);
    let mut profile: Profile = merged.try_into().map_err(|error| error.to_string())?;
    if profile.processes.allow {
        if Profile::WITHOUT_PROCESSES.contains(&name) {
            return Err("it cannot allow processes; use 'workbench', or a profile of another name".to_owned());
        }
        if !lists_callers {
            profile.callers = Callers::operators();
        }
        profile.files.read_only.append(&mut profile.processes.programs);
    }
    profile.files.check()?;
    profile.secrets.check(&profile.files.read_only)?;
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
