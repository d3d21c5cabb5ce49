//! The files that a run is given. They are only ever read.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use bytes::Bytes;
use walkdir::WalkDir;

use super::ClientError;
use crate::{
    api::{PIECE_BYTES, v1},
    policy::{BadInput, MB, RelativePath},
};

/// The most that is held in memory, as a session's and the console's inputs are.
pub const MAX_HELD_BYTES: u64 = 256 * MB;

#[derive(Clone, PartialEq)]
enum Source {
    File(PathBuf),
    Held { content: Bytes, origin: Option<PathBuf> },
}

#[derive(Clone, Default)]
pub struct Inputs {
    files: BTreeMap<RelativePath, Source>,
    /// Links and other special files within a directory, which are not sent.
    skipped: Vec<PathBuf>,
}

impl Inputs {
    /// Each file or directory goes in under its own name. `.` stands for what it holds.
    pub fn from_paths(paths: &[PathBuf]) -> Result<Self, ClientError> {
        Self::from_named(paths.iter().map(|path| (Path::new(path.file_name().unwrap_or_default()), path.as_path())))
    }

    /// Each file or directory goes in under the name before it.
    pub fn from_named<'a>(paths: impl IntoIterator<Item = (&'a Path, &'a Path)>) -> Result<Self, ClientError> {
        let mut inputs = Self::default();
        for (name, path) in paths {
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

    pub fn from_contents(files: impl IntoIterator<Item = (String, impl Into<Bytes>)>) -> Result<Self, ClientError> {
        let mut inputs = Self::default();
        for (name, content) in files {
            inputs.add(&name, Source::Held { content: content.into(), origin: None })?;
        }
        Ok(inputs)
    }

    /// The files as they are now, in memory.
    pub fn snapshot(&self) -> Result<Self, ClientError> {
        let (mut held, mut room) = (self.clone(), MAX_HELD_BYTES);
        for (name, source) in &mut held.files {
            if let Source::File(path) = source {
                let mut content = Vec::new();
                let read = File::open(&path).and_then(|file| file.take(room + 1).read_to_end(&mut content));
                let size = read.map_err(|cause| unusable(path, cause))?;
                room = room.checked_sub(size as u64).ok_or(ClientError::TooLargeToHold)?;
                *source = Source::Held { content: content.into(), origin: self.origin(name.as_str()) };
            }
        }
        Ok(held)
    }

    /// Of those that are in memory.
    pub(super) fn contents(&self) -> impl Iterator<Item = (&RelativePath, Bytes)> {
        self.files.iter().filter_map(|(name, source)| match source {
            Source::Held { content, .. } => Some((name, content.clone())),
            Source::File(_) => None,
        })
    }

    pub(super) fn unlike(mut self, others: &Self) -> Self {
        self.files.retain(|name, source| others.files.get(name) != Some(source));
        self
    }

    pub(super) fn extend(&mut self, others: Self, count: usize) {
        self.files.extend(others.files.into_iter().take(count));
    }

    pub(super) fn has(&self, name: &RelativePath) -> bool {
        self.files.contains_key(name)
    }

    pub(super) fn notices(&self) -> impl Iterator<Item = String> {
        self.skipped.iter().map(|path| format!("{} is no regular file, and was not sent", path.display()))
    }

    /// The file that an input is read from, with links resolved.
    pub(super) fn origin(&self, name: &str) -> Option<PathBuf> {
        match self.files.get(&RelativePath::new(name).ok()?)? {
            Source::File(path) => path.canonicalize().ok().filter(|path| path.to_str().is_some()),
            Source::Held { origin, .. } => origin.clone(),
        }
    }

    /// The name under which one of the user's files goes in.
    pub fn name_of(&self, path: &Path) -> Option<String> {
        let path = path.canonicalize().ok()?;
        self.names().map(RelativePath::to_string).find(|name| self.origin(name).as_ref() == Some(&path))
    }

    pub fn names(&self) -> impl Iterator<Item = &RelativePath> {
        self.files.keys()
    }

    /// Every file in pieces, read as they are asked for.
    pub(super) fn pieces(&self) -> impl Iterator<Item = Result<v1::File, ClientError>> {
        self.files.iter().flat_map(|(name, source)| {
            let (origin, mut reader): (&Path, io::Result<Box<dyn Read>>) = match source {
                Source::File(path) => (path, File::open(path).map(|file| Box::new(file) as _)),
                Source::Held { content, .. } => (Path::new(name.as_str()), Ok(Box::new(&content[..]))),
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
