//! Lists the stored runs, and finds one by its id.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{
    StoredRun,
    directory::{APPLIED, RECORD, modified_time},
};
use crate::{ClientError, UserDirs, origins::canonical_utf8};

/// The word that a user can give in place of a run's id.
const LAST: &str = "last";

/// The user's stored runs.
pub struct Store {
    pub(crate) root: PathBuf,
}

impl Store {
    pub fn open() -> Result<Self, ClientError> {
        Ok(Self { root: UserDirs::find()?.state()?.join("runs") })
    }

    /// The store that `run` is in.
    pub(crate) fn containing(run: &StoredRun) -> Self {
        let path = &run.directory.path;
        Self { root: path.parent().unwrap_or(path).to_owned() }
    }

    /// All run directories, newest first. Those without a record come last.
    pub(super) fn directories(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.root).into_iter().flatten().flatten();
        let directories = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let mut dated: Vec<_> =
            directories.map(|entry| entry.path()).map(|path| (modified_time(&path.join(RECORD)), path)).collect();
        dated.sort_by(|one, other| other.cmp(one));
        dated.into_iter().map(|(_, path)| path).collect()
    }

    /// The finished runs, newest first.
    pub fn runs(&self) -> impl Iterator<Item = Result<StoredRun, ClientError>> {
        self.directories().into_iter().filter(|path| has_record(path)).map(StoredRun::open)
    }

    /// The directory of the run that `id` means, as for `find`.
    pub(super) fn locate(&self, id: &str) -> Result<PathBuf, ClientError> {
        let unknown = || ClientError::UnknownRun(id.to_owned());
        // A complete id needs no listing. Checking its characters keeps the path inside the store.
        let is_well_formed = !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        if is_well_formed && has_record(&self.root.join(id)) {
            return Ok(self.root.join(id));
        }
        let has_prefix = |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(id));
        let mut matches =
            self.directories().into_iter().filter(|path| (id == LAST || has_prefix(path)) && has_record(path));
        let newest = matches.next().ok_or_else(unknown)?;
        if id != LAST && matches.next().is_some() {
            return Err(ClientError::AmbiguousRun(id.to_owned()));
        }
        if id.is_empty() { Err(unknown()) } else { Ok(newest) }
    }

    /// `id` is a run's id, a prefix of one, or `last` for the newest run.
    pub fn find(&self, id: &str) -> Result<StoredRun, ClientError> {
        StoredRun::open(self.locate(id)?)
    }

    /// Like `find`, but `last` is the newest run that began in the current directory or had it as an input.
    pub fn find_to_apply(&self, id: &str) -> Result<StoredRun, ClientError> {
        let run = self.find(id)?;
        let here = canonical_utf8(Path::new("."));
        let is_here = |run: &StoredRun| here.as_ref().is_some_and(|here| run.record.origins.belong_to(here));
        if id != LAST || is_here(&run) {
            return Ok(run);
        }
        let start = run.record.origins.start.unwrap_or_default();
        self.runs().flatten().find(is_here).ok_or(ClientError::LastRunElsewhere { run_id: run.record.run_id, start })
    }

    /// Like `find`, but `last` is the run that was applied most recently.
    pub fn find_to_undo(&self, id: &str) -> Result<StoredRun, ClientError> {
        if id != LAST {
            return self.find(id);
        }
        let applied =
            self.directories().into_iter().filter_map(|path| Some((modified_time(&path.join(APPLIED))?, path)));
        applied.max().map_or_else(|| self.find(id), |(_, path)| StoredRun::open(path))
    }
}

fn has_record(run: &Path) -> bool {
    run.join(RECORD).exists()
}
