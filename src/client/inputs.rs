//! The files that a run is given. They are only ever read.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use super::ClientError;
use crate::{
    api::{PIECE_BYTES, v1},
    policy::{BadInput, RelativePath},
};

enum Source {
    File(PathBuf),
    Text(String),
}

#[derive(Default)]
pub struct Inputs {
    files: BTreeMap<RelativePath, Source>,
    /// Links and other special files within a directory, which are not sent.
    pub skipped: Vec<PathBuf>,
}

impl Inputs {
    /// Each file or directory goes in under its own name. `.` stands for what it holds.
    pub fn from_paths(paths: &[PathBuf]) -> Result<Self, ClientError> {
        let mut inputs = Self::default();
        for path in paths {
            let name = Path::new(path.file_name().unwrap_or_default());
            let found = path.metadata().map_err(|cause| unusable(path, cause))?;
            if found.is_dir() {
                inputs.add_directory(name, path)?;
            } else if found.is_file() {
                inputs.add_file(name, path)?;
            } else {
                return Err(unusable(path, io::Error::other("it is neither a regular file nor a directory")));
            }
        }
        Ok(inputs)
    }

    pub fn from_texts(texts: BTreeMap<String, String>) -> Result<Self, ClientError> {
        let mut inputs = Self::default();
        for (name, text) in texts {
            inputs.add(&name, Source::Text(text))?;
        }
        Ok(inputs)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &RelativePath> {
        self.files.keys()
    }

    /// Every file in pieces, read as they are asked for.
    pub(super) fn pieces(&self) -> impl Iterator<Item = Result<v1::File, ClientError>> {
        self.files.iter().flat_map(|(name, source)| {
            let (origin, mut reader): (&Path, io::Result<Box<dyn Read>>) = match source {
                Source::File(path) => (path, File::open(path).map(|file| Box::new(file) as _)),
                Source::Text(text) => (Path::new(name.as_str()), Ok(Box::new(text.as_bytes()))),
            };
            let mut path = name.to_string();
            std::iter::from_fn(move || {
                let mut piece = Vec::new();
                let read = reader.as_mut().map_err(|error| error.kind().into());
                match read.and_then(|reader| reader.take(PIECE_BYTES as u64).read_to_end(&mut piece)) {
                    Ok(0) if path.is_empty() => None,
                    Ok(_) => Some(Ok(v1::File { path: std::mem::take(&mut path), content: piece.into() })),
                    Err(cause) => Some(Err(unusable(origin, cause))),
                }
            })
        })
    }

    fn add_directory(&mut self, name: &Path, directory: &Path) -> Result<(), ClientError> {
        for entry in WalkDir::new(directory).min_depth(1) {
            let entry = entry.map_err(|error| unusable(directory, error.into()))?;
            if entry.file_type().is_file() {
                self.add_file(&name.join(entry.path().strip_prefix(directory).unwrap_or(entry.path())), entry.path())?;
            } else if !entry.file_type().is_dir() {
                self.skipped.push(entry.into_path());
            }
        }
        Ok(())
    }

    fn add_file(&mut self, name: &Path, path: &Path) -> Result<(), ClientError> {
        let name = name.to_str().ok_or_else(|| unusable(path, io::Error::other("its name is not UTF-8")))?;
        self.add(name, Source::File(path.to_owned()))
    }

    fn add(&mut self, name: &str, source: Source) -> Result<(), ClientError> {
        let name = RelativePath::new(name)?;
        match self.files.insert(name.clone(), source) {
            Some(_) => Err(BadInput::DuplicateInput(name).into()),
            None => Ok(()),
        }
    }
}

fn unusable(path: &Path, cause: io::Error) -> ClientError {
    ClientError::Input { path: path.to_owned(), cause }
}
