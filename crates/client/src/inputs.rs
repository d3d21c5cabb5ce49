//! The files that a run is given. They are only ever read.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anvil_policy::{BadInput, MB, RelativePath};
use anvil_protocol as v1;
use anvil_protocol::PIECE_BYTES;
use anvil_sheets::render::abbreviated_list;
use bytes::Bytes;
use walkdir::{DirEntry, WalkDir};

use crate::{
    ClientError,
    origins::{InputDirectory, Origins, resolved},
};

/// The most that is held in memory, as a session's and the console's inputs are.
pub const MAX_HELD_BYTES: u64 = 256 * MB;
/// What marks a directory as a virtual environment, of Python's or of conda's.
const ENVIRONMENT_MARKERS: [&str; 2] = ["pyvenv.cfg", "conda-meta"];

/// What becomes of the hidden entries and virtual environments in a directory input.
#[derive(Clone, Copy, PartialEq)]
pub enum Hidden {
    LeftOut,
    Included,
}

#[derive(Clone, PartialEq)]
enum Source {
    File(PathBuf),
    Held { content: Bytes, origin: Option<PathBuf> },
}

impl Source {
    fn size(&self) -> u64 {
        match self {
            Self::File(path) => path.metadata().map_or(0, |found| found.len()),
            Self::Held { content, .. } => content.len() as u64,
        }
    }
}

#[derive(Clone, Default)]
pub struct Inputs {
    files: BTreeMap<RelativePath, Source>,
    /// Links and other special files within a directory, which are not sent.
    skipped: Vec<PathBuf>,
    /// The hidden entries and virtual environments that are not sent, each with the name that it would have.
    left_out: BTreeMap<PathBuf, PathBuf>,
    pub(super) origins: Origins,
}

impl Inputs {
    /// Each file or directory goes in under its own name. `.` stands for what it holds.
    pub fn from_paths(paths: &[PathBuf], hidden: Hidden) -> Result<Self, ClientError> {
        let named = paths.iter().map(|path| (Path::new(path.file_name().unwrap_or_default()), path.as_path()));
        Self::from_named(named, hidden, Origins::here().start)
    }

    /// Each file or directory goes in under the name before it. `start` is where the run begins.
    pub fn from_named<'a>(
        paths: impl IntoIterator<Item = (&'a Path, &'a Path)>,
        hidden: Hidden,
        start: Option<PathBuf>,
    ) -> Result<Self, ClientError> {
        let mut inputs = Self { origins: Origins { start, ..Origins::default() }, ..Self::default() };
        let mut paths = Vec::from_iter(paths.into_iter().map(|(name, path)| (resolved(path), name, path)));
        // A directory comes before what lies in it.
        paths.sort();
        for (origin, name, path) in paths {
            let name = origin.and_then(|origin| inputs.claim_left_out(&origin)).unwrap_or(name.to_owned());
            let found = path.metadata().map_err(|cause| unusable(path, cause))?;
            if found.is_dir() {
                inputs.add_directory(&name, path, hidden)?;
            } else if found.is_file() {
                inputs.add_file(&name, path)?;
            } else {
                return Err(unusable(path, io::Error::other("it is neither a regular file nor a directory")));
            }
        }
        Ok(inputs)
    }

    /// For a path that a directory input has left out: the name that it has in that directory.
    fn claim_left_out(&mut self, origin: &Path) -> Option<PathBuf> {
        self.left_out.remove(origin).or_else(|| {
            origin.ancestors().find_map(|above| Some(self.left_out.get(above)?.join(origin.strip_prefix(above).ok()?)))
        })
    }

    pub fn from_contents(files: impl IntoIterator<Item = (String, impl Into<Bytes>)>) -> Result<Self, ClientError> {
        let mut inputs = Self { origins: Origins::here(), ..Self::default() };
        for (name, content) in files {
            inputs.add(&name, Source::Held { content: content.into(), origin: None })?;
        }
        Ok(inputs)
    }

    /// The files as they are now, in memory.
    pub fn snapshot(&self) -> Result<Self, ClientError> {
        let is_on_disk = |source: &&Source| matches!(source, Source::File(_));
        if self.files.values().filter(is_on_disk).map(Source::size).fold(0, u64::saturating_add) > MAX_HELD_BYTES {
            return Err(ClientError::TooLargeToHold);
        }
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
        self.origins.start = self.origins.start.take().or(others.origins.start);
        others.origins.directories.into_iter().for_each(|directory| self.origins.add(directory));
    }

    pub(super) fn size(&self) -> u64 {
        self.files.values().map(Source::size).fold(0, u64::saturating_add)
    }

    pub(super) fn has(&self, name: &RelativePath) -> bool {
        self.files.contains_key(name)
    }

    pub fn notices(&self) -> impl Iterator<Item = String> {
        let names = Vec::from_iter(self.left_out.values().map(|name| name.to_string_lossy()));
        let left_out = (!names.is_empty()).then(|| {
            let names = abbreviated_list(&names);
            format!("hidden entries and virtual environments were left out: {names}; name one, or add --hidden")
        });
        let skipped =
            self.skipped.iter().map(|path| format!("{} is no regular file, and was not sent", path.display()));
        left_out.into_iter().chain(skipped)
    }

    /// The file that an input is read from, with links resolved.
    pub(super) fn origin(&self, name: &str) -> Option<PathBuf> {
        match self.files.get(&RelativePath::new(name).ok()?)? {
            Source::File(path) => resolved(path),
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

    fn add_directory(&mut self, name: &Path, directory: &Path, hidden: Hidden) -> Result<(), ClientError> {
        let origin = directory.canonicalize().map_err(|cause| unusable(directory, cause))?;
        let mut entries = WalkDir::new(directory).min_depth(1).into_iter();
        while let Some(entry) = entries.next() {
            let entry = entry.map_err(|error| unusable(directory, error.into()))?;
            let below = entry.path().strip_prefix(directory).unwrap_or(entry.path());
            if hidden == Hidden::LeftOut && is_hidden(&entry) {
                self.left_out.insert(origin.join(below), name.join(below));
                if entry.file_type().is_dir() {
                    entries.skip_current_dir();
                }
            } else if entry.file_type().is_file() {
                self.add_file(&name.join(below), entry.path())?;
            } else if !entry.file_type().is_dir() {
                self.skipped.push(entry.into_path());
            }
        }
        if name.to_str().and(origin.to_str()).is_some() {
            self.origins.add(InputDirectory { name: name.to_owned(), origin });
        }
        Ok(())
    }

    fn add_file(&mut self, name: &Path, path: &Path) -> Result<(), ClientError> {
        let name = name.to_str().ok_or_else(|| unusable(path, io::Error::other("its name is not UTF-8")))?;
        self.add(name, Source::File(path.to_owned()))
    }

    fn add(&mut self, name: &str, source: Source) -> Result<(), ClientError> {
        let name = RelativePath::new(name)?;
        let is_same_file = |earlier: &Source| match (earlier, &source) {
            (Source::File(one), Source::File(other)) => resolved(one).is_some_and(|one| Some(one) == resolved(other)),
            _ => false,
        };
        match self.files.insert(name.clone(), source.clone()) {
            Some(earlier) if !is_same_file(&earlier) => Err(BadInput::DuplicateInput(name).into()),
            _ => Ok(()),
        }
    }
}

fn is_hidden(entry: &DirEntry) -> bool {
    let is_environment = || ENVIRONMENT_MARKERS.iter().any(|marker| entry.path().join(marker).exists());
    entry.file_name().as_encoded_bytes().starts_with(b".") || (entry.file_type().is_dir() && is_environment())
}

fn unusable(path: &Path, cause: io::Error) -> ClientError {
    ClientError::Input { path: path.to_owned(), cause }
}
