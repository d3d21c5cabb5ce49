//! Saves artifacts. The jail chose their names, so nothing is replaced, no link is followed and nothing is executable.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    os::fd::AsFd,
    path::{self, Path, PathBuf},
};

use super::{ClientError, Places};
use crate::policy::{RelativePath, RunResult};

/// Where the user wants a run's files.
#[derive(Clone)]
pub enum Destination {
    /// A fresh directory in the state directory.
    Fresh,
    Directory(PathBuf),
    /// A directory for each run, named by its id, within this one.
    PerRun(PathBuf),
}

impl Destination {
    /// Finds out before the run whether its files would have nowhere to go.
    pub fn prepare(&self) -> Result<(), ClientError> {
        match self {
            Self::Fresh => Ok(()),
            Self::Directory(path) | Self::PerRun(path) => {
                fs::create_dir_all(path).map_err(|cause| unwritable(path, cause))
            }
        }
    }
}

pub struct Saver {
    run_id: RelativePath,
    wanted: Option<PathBuf>,
    current: Option<(PathBuf, File)>,
    saved: BTreeMap<RelativePath, PathBuf>,
    notices: Vec<String>,
}

impl Saver {
    pub fn new(destination: &Destination, run_id: &str) -> Result<Self, ClientError> {
        let run_id = RelativePath::new(run_id)?;
        let wanted = match destination {
            Destination::Fresh => None,
            Destination::Directory(path) => Some(path.clone()),
            Destination::PerRun(path) => Some(path.join(run_id.as_str())),
        };
        Ok(Self { run_id, wanted, current: None, saved: BTreeMap::new(), notices: Vec::new() })
    }

    /// Begins a file, or with an empty path continues the last one.
    pub fn write(&mut self, path: &str, content: &[u8]) -> Result<(), ClientError> {
        if !path.is_empty() {
            let name = RelativePath::new(path)?;
            let (path, file) = self.create(&name)?;
            self.saved.insert(name, path.clone());
            self.current = Some((path, file));
        }
        let (path, file) = self.current.as_mut().ok_or(ClientError::Lost)?;
        file.write_all(content).map_err(|cause| unwritable(path, cause))
    }

    pub fn finish(mut self, result: &mut RunResult) {
        self.current = None;
        for artifact in &mut result.artifacts {
            artifact.saved_to = self.saved.get(&artifact.path).map(|path| path.display().to_string());
        }
        result.notices.append(&mut self.notices);
    }

    fn create(&mut self, name: &RelativePath) -> Result<(PathBuf, File), ClientError> {
        if let Some(wanted) = &self.wanted {
            match create(wanted, name) {
                Ok(created) => return Ok(created),
                Err(error) => {
                    self.notices.push(format!("{error}; it was left as it is, and the new file saved elsewhere"))
                }
            }
        }
        create(&Places::find()?.state()?.join("runs").join(self.run_id.as_str()).join("outputs"), name)
    }
}

/// A run that breaks off leaves no file that looks whole and is not.
impl Drop for Saver {
    fn drop(&mut self) {
        if let Some((path, _)) = &self.current {
            let _ = fs::remove_file(path);
        }
    }
}

fn create(directory: &Path, name: &RelativePath) -> Result<(PathBuf, File), ClientError> {
    let path = path::absolute(directory.join(name.as_str())).map_err(|cause| unwritable(directory, cause))?;
    match fs::create_dir_all(directory).and_then(|()| name.create_in(File::open(directory)?.as_fd())) {
        Ok(file) => Ok((path, file)),
        Err(cause) => Err(unwritable(&path, cause)),
    }
}

fn unwritable(path: &Path, cause: io::Error) -> ClientError {
    ClientError::Output { path: path.to_owned(), cause }
}
