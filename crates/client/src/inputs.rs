//! The files that a run is given. The client only ever reads them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Cursor, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anvil_inspector::FileSource;
use anvil_jail::JailUser;
use anvil_policy::{BadInput, MB, RelativePath};
use anvil_protocol as v1;
use anvil_sheets::{Preview, PreviewLimits, render::abbreviated_list};
use bytes::Bytes;
use serde_json::json;
use walkdir::WalkDir;

use crate::{
    ClientError, StoredRun,
    hidden_files::{HiddenFiles, HiddenFilter},
    origins::{InputDirectory, Origins, canonical_utf8},
};

/// The limit on inputs that are held in memory, as those of a session and of the console are.
pub const MAX_IN_MEMORY_BYTES: u64 = 256 * MB;

#[derive(Clone, PartialEq)]
enum InputSource {
    File(PathBuf),
    Memory { content: Bytes, origin: Option<PathBuf>, is_executable: bool },
}

impl InputSource {
    fn size(&self) -> u64 {
        match self {
            Self::File(path) => path.metadata().map_or(0, |metadata| metadata.len()),
            Self::Memory { content, .. } => content.len() as u64,
        }
    }

    fn is_executable(&self) -> bool {
        match self {
            Self::File(path) => path.metadata().is_ok_and(|metadata| metadata.mode() & 0o100 != 0),
            Self::Memory { is_executable, .. } => *is_executable,
        }
    }
}

/// The files for a run, by their names in the jail.
#[derive(Clone, Default)]
pub struct Inputs {
    files: BTreeMap<RelativePath, InputSource>,
    /// The directories that have no entry at all.
    pub(crate) empty_directories: Vec<String>,
    /// Links and other special files within a directory, which are not sent.
    skipped: Vec<PathBuf>,
    /// The hidden entries and virtual environments that are not sent, from each one's path to its name in the jail.
    left_out: BTreeMap<PathBuf, PathBuf>,
    pub(crate) origins: Origins,
}

impl Inputs {
    /// Each file or directory keeps its own name in the jail. For `.`, the directory's contents are sent.
    pub fn from_paths(paths: &[PathBuf], hidden: HiddenFiles) -> Result<Self, ClientError> {
        let named = paths.iter().map(|path| (Path::new(path.file_name().unwrap_or_default()), path.as_path()));
        Self::from_named(named, hidden, Origins::here().start)
    }

    /// Takes pairs of a name in the jail and the path of a file or directory. `start` is where the run begins.
    pub fn from_named<'a>(
        paths: impl IntoIterator<Item = (&'a Path, &'a Path)>,
        hidden: HiddenFiles,
        start: Option<PathBuf>,
    ) -> Result<Self, ClientError> {
        let mut inputs = Self { origins: Origins { start, ..Origins::default() }, ..Self::default() };
        let mut paths = Vec::from_iter(paths.into_iter().map(|(name, path)| (canonical_utf8(path), name, path)));
        // Sorting puts a directory before its contents, which `take_left_out_name` depends on.
        paths.sort();
        for (origin, name, path) in paths {
            let name = origin.and_then(|origin| inputs.take_left_out_name(&origin)).unwrap_or(name.to_owned());
            let metadata = path.metadata().map_err(|cause| input_error(path, cause))?;
            if metadata.is_dir() {
                inputs.add_directory(&name, path, hidden)?;
            } else if metadata.is_file() {
                inputs.add_file(&name, path)?;
            } else {
                return Err(input_error(path, io::Error::other("it is neither a regular file nor a directory")));
            }
        }
        Ok(inputs)
    }

    /// If a directory input left `origin` out, returns the name that it would have had there. So for the inputs
    /// `app app/.env`, the hidden file is sent as `app/.env` and not as `.env`.
    fn take_left_out_name(&mut self, origin: &Path) -> Option<PathBuf> {
        self.left_out.remove(origin).or_else(|| {
            origin.ancestors().find_map(|above| Some(self.left_out.get(above)?.join(origin.strip_prefix(above).ok()?)))
        })
    }

    /// Takes pairs of a name in the jail and the file's content.
    pub fn from_contents(files: impl IntoIterator<Item = (String, impl Into<Bytes>)>) -> Result<Self, ClientError> {
        let mut inputs = Self { origins: Origins::here(), ..Self::default() };
        for (name, content) in files {
            inputs.add(&name, InputSource::Memory { content: content.into(), origin: None, is_executable: false })?;
        }
        Ok(inputs)
    }

    /// The inputs of a stored run, as it was given them.
    pub fn of_run(run: &StoredRun) -> Result<Self, ClientError> {
        if run.record.inputs.iter().map(|input| input.size).fold(0, u64::saturating_add) > MAX_IN_MEMORY_BYTES {
            return Err(ClientError::TooLargeForMemory(MAX_IN_MEMORY_BYTES));
        }
        let mut inputs = Self { origins: run.record.origins.clone(), ..Self::default() };
        for input in &run.record.inputs {
            let mut content = Vec::new();
            let read = run.open_original(input).and_then(|mut file| file.read_to_end(&mut content));
            read.map_err(|cause| ClientError::Stored { path: run.original_path(input), cause })?;
            inputs.add(
                &input.name,
                InputSource::Memory { content: content.into(), origin: input.origin.clone(), is_executable: false },
            )?;
        }
        Ok(inputs)
    }

    /// The inputs that another client has given to a session.
    pub(crate) fn of_saved_session(session: &v1::SavedSession) -> Result<Self, ClientError> {
        let absolute = |path: &str| match Path::new(path) {
            path if path.is_absolute() => Ok(path.to_owned()),
            path => Err(input_error(path, io::Error::other("a saved session needs absolute paths"))),
        };
        let origins = Origins { start: Some(absolute(&session.start)?), ..Origins::default() };
        let mut inputs = Self { origins, ..Self::default() };
        for directory in &session.directories {
            inputs
                .origins
                .add(InputDirectory { name: directory.name.clone().into(), origin: absolute(&directory.origin)? });
        }
        for v1::SavedInput { file, origin } in &session.inputs {
            let v1::File { path, content, executable } = file.clone().unwrap_or_default();
            let origin = (!origin.is_empty()).then(|| absolute(origin)).transpose()?;
            inputs.add(&path, InputSource::Memory { content, origin, is_executable: executable })?;
        }
        Ok(inputs)
    }

    /// Each file's and directory's name in the jail and its path, as `anvil inputs` prints them.
    pub fn listing(&self) -> Result<serde_json::Value, ClientError> {
        let entry = |name: &RelativePath| match self.origin(name.as_str()) {
            Some(origin) => Ok(json!({"name": name.as_str(), "origin": origin})),
            None => Err(input_error(Path::new(name.as_str()), io::Error::other("its path is not UTF-8"))),
        };
        let files = self.names().map(entry).collect::<Result<Vec<_>, _>>()?;
        let notices = Vec::from_iter(self.notices_with("to send one, name it too"));
        Ok(json!({
            "files": files, "directories": self.origins.directories,
            "empty_directories": self.empty_directories, "notices": notices,
        }))
    }

    /// Reads all the files into memory, so that later changes on disk do not affect them.
    pub fn snapshot(&self) -> Result<Self, ClientError> {
        let is_on_disk = |source: &&InputSource| matches!(source, InputSource::File(_));
        if self.files.values().filter(is_on_disk).map(InputSource::size).fold(0, u64::saturating_add)
            > MAX_IN_MEMORY_BYTES
        {
            return Err(ClientError::TooLargeForMemory(MAX_IN_MEMORY_BYTES));
        }
        let mut snapshot = self.clone();
        // A file may have grown since its size was read.
        let mut remaining_bytes = MAX_IN_MEMORY_BYTES;
        for (name, source) in &mut snapshot.files {
            if let InputSource::File(path) = source {
                let mut content = Vec::new();
                let read = File::open(&path).and_then(|file| file.take(remaining_bytes + 1).read_to_end(&mut content));
                let size = read.map_err(|cause| input_error(path, cause))?;
                remaining_bytes = remaining_bytes
                    .checked_sub(size as u64)
                    .ok_or(ClientError::TooLargeForMemory(MAX_IN_MEMORY_BYTES))?;
                let (origin, is_executable) = (self.origin(name.as_str()), source.is_executable());
                *source = InputSource::Memory { content: content.into(), origin, is_executable };
            }
        }
        Ok(snapshot)
    }

    /// Previews the first `count` files, each in a confined inspector.
    pub async fn previews(&self, count: usize, limits: PreviewLimits) -> Result<Vec<Preview>, ClientError> {
        let user = JailUser::choose(None)?;
        let mut previews = Vec::new();
        for (name, source) in self.snapshot()?.files.into_iter().take(count) {
            let InputSource::Memory { content, .. } = source else { continue };
            // A preview needs no hash.
            let size_and_hash = (content.len() as u64, String::new());
            let file = FileSource::new(name.as_str(), size_and_hash, move || Ok(Cursor::new(content.clone())));
            previews.push(anvil_inspector::preview(user, &file, limits).await);
        }
        Ok(previews)
    }

    /// Keeps only the files that `others` lacks, or has with other content.
    pub(crate) fn without_unchanged(mut self, others: &Self) -> Self {
        self.files.retain(|name, source| others.files.get(name) != Some(source));
        self
    }

    pub(crate) fn without(mut self, names: &BTreeSet<String>) -> Self {
        self.files.retain(|name, _| !names.contains(name.as_str()));
        self
    }

    /// Adds the first `count` files of `others`, and all its origins.
    pub(crate) fn extend(&mut self, others: Self, count: usize) {
        self.files.extend(others.files.into_iter().take(count));
        self.origins.start = self.origins.start.take().or(others.origins.start);
        for directory in others.origins.directories {
            self.origins.add(directory);
        }
    }

    pub(crate) fn size(&self) -> u64 {
        self.files.values().map(InputSource::size).fold(0, u64::saturating_add)
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        RelativePath::new(name).is_ok_and(|name| self.files.contains_key(&name))
    }

    /// Lines that tell the user which files were not sent.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        self.notices_with("name one, or add --hidden")
    }

    /// `remedy` says how to send an entry that was left out.
    fn notices_with(&self, remedy: &str) -> impl Iterator<Item = String> {
        let names = Vec::from_iter(self.left_out.values().map(|name| name.to_string_lossy()));
        let left_out = (!names.is_empty()).then(|| {
            let names = abbreviated_list(&names);
            format!("hidden entries and virtual environments were left out: {names}; {remedy}")
        });
        let skipped =
            self.skipped.iter().map(|path| format!("{} is no regular file, and was not sent", path.display()));
        left_out.into_iter().chain(skipped)
    }

    /// The file that an input is read from, with links resolved.
    pub(crate) fn origin(&self, name: &str) -> Option<PathBuf> {
        match self.files.get(&RelativePath::new(name).ok()?)? {
            InputSource::File(path) => canonical_utf8(path),
            InputSource::Memory { origin, .. } => origin.clone(),
        }
    }

    /// The name in the jail of the user's file at `path`, if that is an input.
    pub fn name_of(&self, path: &Path) -> Option<String> {
        let path = path.canonicalize().ok()?;
        self.names().map(RelativePath::to_string).find(|name| self.origin(name).as_ref() == Some(&path))
    }

    pub fn names(&self) -> impl Iterator<Item = &RelativePath> {
        self.files.keys()
    }

    /// All files as stream pieces, read lazily. Only a file's first piece has its path.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = Result<v1::File, ClientError>> {
        self.files.iter().flat_map(|(name, source)| {
            let (origin, reader): (&Path, io::Result<Box<dyn Read>>) = match source {
                InputSource::File(path) => (path, File::open(path).map(|file| Box::new(file) as _)),
                InputSource::Memory { content, .. } => (Path::new(name.as_str()), Ok(Box::new(&content[..]))),
            };
            let (pieces, failure) = match reader {
                Ok(reader) => {
                    (Some(v1::File::read_pieces(name.to_string(), source.is_executable(), reader, u64::MAX)), None)
                }
                Err(cause) => (None, Some(Err(cause))),
            };
            pieces.into_iter().flatten().chain(failure).map(|piece| piece.map_err(|cause| input_error(origin, cause)))
        })
    }

    fn add_directory(&mut self, name: &Path, directory: &Path, hidden: HiddenFiles) -> Result<(), ClientError> {
        let origin = directory.canonicalize().map_err(|cause| input_error(directory, cause))?;
        let filter = HiddenFilter::new(hidden, directory);
        let mut entries = WalkDir::new(directory).min_depth(1).into_iter();
        while let Some(entry) = entries.next() {
            let entry = entry.map_err(|error| input_error(directory, error.into()))?;
            let below = entry.path().strip_prefix(directory).unwrap_or(entry.path());
            if filter.leaves_out(&entry, below) {
                self.left_out.insert(origin.join(below), name.join(below));
                if entry.file_type().is_dir() {
                    entries.skip_current_dir();
                }
            } else if entry.file_type().is_file() {
                self.add_file(&name.join(below), entry.path())?;
            } else if !entry.file_type().is_dir() {
                self.skipped.push(entry.into_path());
            } else {
                self.add_if_empty(&name.join(below), entry.path());
            }
        }
        self.add_if_empty(name, directory);
        // The store holds only UTF-8 paths.
        if name.to_str().is_some() && origin.to_str().is_some() {
            self.origins.add(InputDirectory { name: name.to_owned(), origin });
        }
        Ok(())
    }

    fn add_if_empty(&mut self, name: &Path, directory: &Path) {
        if directory.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            let name = name.to_str().and_then(|name| RelativePath::new(name).ok());
            self.empty_directories.extend(name.map(|name| name.to_string()));
        }
    }

    fn add_file(&mut self, name: &Path, path: &Path) -> Result<(), ClientError> {
        let name = name.to_str().ok_or_else(|| input_error(path, io::Error::other("its name is not UTF-8")))?;
        self.add(name, InputSource::File(path.to_owned()))
    }

    fn add(&mut self, name: &str, source: InputSource) -> Result<(), ClientError> {
        let name = RelativePath::new(name)?;
        let is_same_file = |earlier: &InputSource| match (earlier, &source) {
            (InputSource::File(one), InputSource::File(other)) => {
                canonical_utf8(one).is_some_and(|one| Some(one) == canonical_utf8(other))
            }
            _ => false,
        };
        match self.files.insert(name.clone(), source.clone()) {
            Some(earlier) if !is_same_file(&earlier) => Err(BadInput::DuplicateInput(name.to_string()).into()),
            _ => Ok(()),
        }
    }
}

fn input_error(path: &Path, cause: io::Error) -> ClientError {
    ClientError::Input { path: path.to_owned(), cause }
}
