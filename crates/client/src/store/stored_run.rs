//! The user's runs, a private directory each: the code, the record, the originals and the outputs.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Seek},
    os::{
        fd::AsFd,
        unix::fs::{DirBuilderExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    time::SystemTime,
};

use anvil_policy::{BadInput, Fingerprint, RelativePath};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    ClientError, Places,
    journal::Journal,
    origins::resolved,
    record::{self, Record, StoredFile},
    target::Hindrance,
};

pub const ORIGINALS: &str = "originals";
/// Files that an apply replaced, though the run was not given them. Each is named by its hash.
const DISPLACED: &str = "displaced";
pub const OUTPUTS: &str = "outputs";
pub const CODE: &str = "code.py";
pub const RECORD: &str = "record.json";
pub const APPLIED: &str = "applied.json";

const LAST: &str = "last";

pub struct Store {
    pub(super) root: PathBuf,
}

/// One run's directory, which is not evicted while this is held.
pub struct Entry {
    pub path: PathBuf,
    directory: File,
}

pub struct StoredRun {
    pub entry: Entry,
    pub record: Record,
}

impl Store {
    pub fn open() -> Result<Self, ClientError> {
        Ok(Self { root: Places::find()?.state()?.join("runs") })
    }

    /// Newest first. One that is still running, or that broke off, has no record and no time.
    pub(super) fn entries(&self) -> Vec<(Option<SystemTime>, PathBuf)> {
        let paths = fs::read_dir(&self.root).into_iter().flatten().flatten();
        let paths = paths.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path());
        let mut entries: Vec<_> = paths.map(|path| (modified(&path.join(RECORD)), path)).collect();
        entries.sort_by(|one, other| other.cmp(one));
        entries
    }

    /// Newest first.
    pub fn runs(&self) -> impl Iterator<Item = Result<StoredRun, ClientError>> {
        self.entries().into_iter().filter(|(time, _)| time.is_some()).map(|(_, path)| StoredRun::open(path))
    }

    /// `id` is a run's id, the start of one, or `last`.
    pub(super) fn locate(&self, id: &str) -> Result<PathBuf, ClientError> {
        if !id.is_empty()
            && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
            && self.root.join(id).join(RECORD).exists()
        {
            return Ok(self.root.join(id));
        }
        let is_named = |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(id));
        let mut found =
            self.entries().into_iter().filter(|(time, path)| time.is_some() && (id == LAST || is_named(path)));
        match (found.next(), found.next()) {
            (Some(_), Some(_)) if id != LAST => Err(ClientError::AmbiguousRun(id.to_owned())),
            (Some((_, path)), _) if !id.is_empty() => Ok(path),
            _ => Err(ClientError::UnknownRun(id.to_owned())),
        }
    }

    pub fn find(&self, id: &str) -> Result<StoredRun, ClientError> {
        StoredRun::open(self.locate(id)?)
    }

    /// Here `last` is the last run of the current directory.
    pub fn find_to_apply(&self, id: &str) -> Result<StoredRun, ClientError> {
        let newest = self.find(id)?;
        let here = resolved(Path::new("."));
        let is_here = |run: &StoredRun| here.as_ref().is_some_and(|here| run.record.origins.belong_to(here));
        if id != LAST || is_here(&newest) {
            return Ok(newest);
        }
        let Record { run_id, origins, .. } = newest.record;
        let elsewhere = ClientError::LastRunElsewhere { run_id, start: origins.start.unwrap_or_default() };
        self.runs().flatten().find(is_here).ok_or(elsewhere)
    }

    /// Here `last` is the run that was applied last.
    pub fn find_to_undo(&self, id: &str) -> Result<StoredRun, ClientError> {
        if id != LAST {
            return self.find(id);
        }
        let applied = self.entries().into_iter().filter_map(|(_, path)| Some((modified(&path.join(APPLIED))?, path)));
        applied.max().map_or_else(|| self.find(id), |(_, path)| StoredRun::open(path))
    }
}

pub(super) fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|found| found.modified()).ok()
}

impl Entry {
    pub(super) fn create(path: PathBuf) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        Self::open(path)
    }

    fn open(path: PathBuf) -> io::Result<Self> {
        let directory = File::open(&path)?;
        // Where locks do not work, eviction spares the run all the same, being unable to lock it either.
        let _ = directory.lock_shared();
        Ok(Self { path, directory })
    }

    pub(super) fn create_file(&self, part: &str, name: Option<&RelativePath>) -> io::Result<File> {
        let file = match name {
            Some(name) => {
                fs::create_dir_all(self.path.join(part))?;
                anvil_jail::create_beneath(anvil_jail::open_subdirectory(self.directory.as_fd(), part)?.as_fd(), &name)?
            }
            None => File::create_new(self.path.join(part))?,
        };
        file.set_permissions(Permissions::from_mode(0o600)).map(|()| file)
    }

    pub(super) fn store(&self) -> Store {
        Store { root: self.path.parent().unwrap_or(&self.path).to_owned() }
    }

    pub fn file(&self, part: &str, name: &str) -> PathBuf {
        self.path.join(part).join(name)
    }
}

impl StoredRun {
    fn open(path: PathBuf) -> Result<Self, ClientError> {
        let entry = Entry::open(path.clone()).map_err(|cause| ClientError::Stored { path, cause })?;
        Ok(Self { record: Record::load(&entry.path.join(RECORD))?, entry })
    }

    pub fn code(&self) -> Result<String, ClientError> {
        let path = self.entry.path.join(CODE);
        fs::read_to_string(&path).map_err(|cause| ClientError::Stored { path, cause })
    }

    /// As `--json` printed it, but for the diffs.
    pub fn whole_result(&self) -> Result<Value, ClientError> {
        #[derive(Deserialize)]
        struct Whole {
            result: Value,
        }
        let path = self.entry.path.join(RECORD);
        record::read(&path).map(|Whole { result }| result).map_err(|cause| ClientError::Stored { path, cause })
    }

    /// Its entry in `anvil runs --json`.
    pub fn summary(&self) -> Result<Value, ClientError> {
        let record = &self.record;
        let [inputs, outputs] =
            [&record.inputs, &record.outputs].map(|files| Vec::from_iter(files.iter().map(|file| &file.name)));
        let journal = self.journal()?;
        let applied = Vec::from_iter(journal.done().map(|change| &change.target));
        Ok(json!({
            "run_id": record.run_id, "created": record.created, "script_name": record.script_name,
            "outcome": record.result.outcome, "inputs": inputs, "outputs": outputs, "applied": applied,
            "partly_applied": journal.is_partial(),
        }))
    }

    pub fn outputs(&self) -> PathBuf {
        self.entry.path.join(OUTPUTS)
    }

    /// The name under which one of the user's files went in.
    pub fn input_named(&self, path: &Path) -> Option<String> {
        let path = Some(path.canonicalize().ok()?);
        self.record.inputs.iter().find(|input| input.origin == path).map(|input| input.name.clone())
    }

    pub fn journal(&self) -> Result<Journal, ClientError> {
        Journal::load(&self.entry.path.join(APPLIED))
    }

    pub fn output(&self, name: &str) -> Result<&StoredFile, BadInput> {
        self.record.outputs.iter().find(|file| file.name == name).ok_or_else(|| BadInput::NoSuchOutput(name.to_owned()))
    }

    /// An output's bytes, if they are still those that the run wrote.
    pub fn open_output(&self, name: &str) -> Result<File, ClientError> {
        let path = self.entry.file(OUTPUTS, name);
        self.open_stored_output(self.output(name)?).map_err(|cause| ClientError::Stored { path, cause })
    }

    pub(super) fn open_stored_output(&self, output: &StoredFile) -> io::Result<File> {
        open_either(&self.entry.file(OUTPUTS, &output.name), output.delivered_to.as_deref(), output)
    }

    pub(super) fn open_original(&self, original: &StoredFile) -> io::Result<File> {
        open_either(&self.original_path(original), original.origin.as_deref(), original)
    }

    pub(super) fn original_path(&self, original: &StoredFile) -> PathBuf {
        let is_input = original.origin.is_some() || self.record.inputs.iter().any(|input| input.name == original.name);
        if is_input { self.entry.file(ORIGINALS, &original.name) } else { self.entry.file(DISPLACED, &original.sha256) }
    }
}

/// Where the store has no copy of a file, the user's own will do.
fn open_either(stored: &Path, users: Option<&Path>, file: &StoredFile) -> io::Result<File> {
    match (open_unchanged(stored, &file.sha256), users) {
        (Err(error), Some(users)) if !stored.exists() => open_unchanged(users, &file.sha256).map_err(|_| error),
        (opened, _) => opened,
    }
}

/// The user is told where outputs are, and may have edited one there.
pub(super) fn open_unchanged(path: &Path, sha256: &str) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other(Hindrance::Moved));
    }
    let mut file = File::open(path)?;
    if Fingerprint::of(&file)?.sha256() != sha256 {
        return Err(io::Error::other(Hindrance::Tampered));
    }
    file.rewind().map(|()| file)
}
