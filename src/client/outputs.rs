//! Copies outputs to where the user wants them. The jail chose their names, so nothing is replaced, no link is
//! followed and nothing is executable.

use std::{
    fs::{self, File},
    io,
    os::fd::AsFd,
    path::{self, Path, PathBuf},
};

use super::{
    ClientError,
    store::{Entry, OUTPUTS},
};
use crate::{
    diff::extension,
    policy::{RelativePath, RunResult},
};

/// Tools run or obey such files when they come across them, as pytest does `conftest.py`. So they do hidden ones.
const ACTIVE_EXTENSIONS: &[&str] = &[
    "bash", "bat", "cfg", "cjs", "cmake", "cmd", "conf", "desktop", "dylib", "gradle", "ini", "js", "lock", "lua",
    "mjs", "mk", "nix", "php", "pl", "ps1", "pth", "py", "pyc", "pyi", "pyw", "rb", "rs", "service", "sh", "so",
    "toml", "ts", "yaml", "yml", "zsh",
];
const ACTIVE_NAMES: &[&str] = &[
    "agents.md",
    "claude.md",
    "cmakelists.txt",
    "dockerfile",
    "entry_points.txt",
    "gemfile",
    "gnumakefile",
    "justfile",
    "makefile",
    "package.json",
    "rakefile",
    "requirements.txt",
];

/// Where the user wants a run's files, besides the store.
#[derive(Clone)]
pub enum Destination {
    Store,
    Directory(PathBuf),
    /// A directory for each run, named by its id, within this one.
    PerRun(PathBuf),
}

impl Destination {
    /// Finds out before the run whether its files would have nowhere to go.
    pub fn prepare(&self) -> Result<(), ClientError> {
        match self {
            Self::Store => Ok(()),
            Self::Directory(path) | Self::PerRun(path) => {
                fs::create_dir_all(path).map_err(|cause| ClientError::Output { path: path.clone(), cause })
            }
        }
    }

    /// Says in `result` where each artifact is. True if none is in the store alone.
    pub(super) fn deliver(&self, entry: &Entry, result: &mut RunResult) -> bool {
        let directory = match self {
            Self::Store => None,
            Self::Directory(path) => Some(path.clone()),
            Self::PerRun(path) => Some(path.join(entry.path.file_name().unwrap_or_default())),
        };
        let is_in_use = directory.iter().flat_map(fs::read_dir).flatten().next().is_some();
        let mut is_all_delivered = true;
        for artifact in &mut result.artifacts {
            let (name, stored) = (&artifact.path, entry.file(OUTPUTS, artifact.path.as_str()));
            let delivered = directory.as_ref().and_then(|directory| {
                let place = directory.join(name.as_str());
                let copied = if is_in_use && is_active(name) {
                    Err(format!("{} was not created, since tools may run such a file unasked", place.display()))
                } else {
                    copy(&stored, directory, name)
                        .map_err(|cause| format!("cannot write to {}: {cause}", place.display()))
                };
                let noted =
                    copied.map_err(|why| result.notices.push(format!("{why}; the new file is saved elsewhere")));
                noted.ok().and_then(|()| path::absolute(place).ok())
            });
            is_all_delivered &= delivered.is_some();
            artifact.saved_to = Some(delivered.unwrap_or(stored).display().to_string());
        }
        is_all_delivered
    }
}

fn is_active(name: &RelativePath) -> bool {
    name.as_str().split('/').any(|part| part.starts_with('.'))
        || ACTIVE_EXTENSIONS.contains(&extension(name.as_str()).as_str())
        || ACTIVE_NAMES.contains(&name.split().1.to_lowercase().as_str())
}

fn copy(stored: &Path, directory: &Path, name: &RelativePath) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    let (mut source, directory) = (File::open(stored)?, File::open(directory)?);
    let mut copy = name.create_in(directory.as_fd())?;
    io::copy(&mut source, &mut copy).map(drop).inspect_err(|_| drop(name.remove_in(directory.as_fd())))
}
