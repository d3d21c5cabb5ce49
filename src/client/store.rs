//! The user's runs, a private directory each: the code, the record, the originals and the outputs.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::{
        fd::AsFd,
        unix::fs::{DirBuilderExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde_json::{Value, json};

use super::{
    ClientError, Places,
    record::{self, Applied, Record},
};
use crate::policy::RelativePath;

pub const ORIGINALS: &str = "originals";
pub const OUTPUTS: &str = "outputs";
pub const CODE: &str = "code.py";
pub const RECORD: &str = "record.json";
pub const APPLIED: &str = "applied.json";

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
            self.entries().into_iter().filter(|(time, path)| time.is_some() && (id == "last" || is_named(path)));
        match (found.next(), found.next()) {
            (Some(_), Some(_)) if id != "last" => Err(ClientError::AmbiguousRun(id.to_owned())),
            (Some((_, path)), _) if !id.is_empty() => Ok(path),
            _ => Err(ClientError::UnknownRun(id.to_owned())),
        }
    }

    pub fn find(&self, id: &str) -> Result<StoredRun, ClientError> {
        StoredRun::open(self.locate(id)?)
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
                name.create_in(crate::policy::open_subdirectory(self.directory.as_fd(), part)?.as_fd())?
            }
            None => File::create_new(self.path.join(part))?,
        };
        file.set_permissions(Permissions::from_mode(0o600)).map(|()| file)
    }

    pub fn file(&self, part: &str, name: &str) -> PathBuf {
        self.path.join(part).join(name)
    }
}

impl StoredRun {
    fn open(path: PathBuf) -> Result<Self, ClientError> {
        let entry = Entry::open(path.clone()).map_err(|cause| ClientError::Stored { path, cause })?;
        Ok(Self { record: record::load(&entry.path.join(RECORD))?, entry })
    }

    pub fn code(&self) -> Result<String, ClientError> {
        let path = self.entry.path.join(CODE);
        fs::read_to_string(&path).map_err(|cause| ClientError::Stored { path, cause })
    }

    /// Its entry in `anvil runs --json`.
    pub fn summary(&self) -> Result<Value, ClientError> {
        let record = &self.record;
        let [inputs, outputs] =
            [&record.inputs, &record.outputs].map(|files| Vec::from_iter(files.iter().map(|file| &file.name)));
        let applied = Vec::from_iter(self.applied()?.files.into_iter().map(|file| file.target));
        Ok(json!({
            "run_id": record.run_id, "created": record.created, "script_name": record.script_name,
            "outcome": record.result["outcome"], "inputs": inputs, "outputs": outputs, "applied": applied,
        }))
    }

    pub fn originals(&self) -> PathBuf {
        self.entry.path.join(ORIGINALS)
    }

    pub fn outputs(&self) -> PathBuf {
        self.entry.path.join(OUTPUTS)
    }

    /// The name under which one of the user's files went in.
    pub fn input_named(&self, path: &Path) -> Option<String> {
        let path = Some(path.canonicalize().ok()?);
        self.record.inputs.iter().find(|input| input.origin == path).map(|input| input.name.clone())
    }

    pub fn applied(&self) -> Result<Applied, ClientError> {
        let path = self.entry.path.join(APPLIED);
        if path.exists() { record::load(&path) } else { Ok(Applied::default()) }
    }
}
